"""The supervisor, its events and their journal: joins the other parts."""
