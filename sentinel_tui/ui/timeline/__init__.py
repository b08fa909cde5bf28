"""The timeline: every checkpoint of this tree, its diff, and the ways back."""
