"""What agents send and are answered, and what a request may cost."""
