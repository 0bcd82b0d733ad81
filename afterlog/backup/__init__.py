"""Backing up an install that keeps its data in SQLite, and putting it back. See docs/how-to/backup.md."""
