"""What people and executors do about a run: decisions, previews, undos and their delivery."""
