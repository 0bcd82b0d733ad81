"""The database under the write path: locks, SQL, triggers, and signs of life."""
