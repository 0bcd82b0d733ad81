"""The outside world of the demo: a service with a database of its own, which knows nothing of Afterlog."""
