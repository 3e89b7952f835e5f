"""A project on disk: its files, its git history and its DVC cache."""
