"""A session on screen, and the tabs that hold several."""
