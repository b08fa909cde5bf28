"""Who may do what. Decides, and runs nothing."""
