"""What one call is: its declaration, its arguments and its result."""
