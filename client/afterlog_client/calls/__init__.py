"""What one call is: its declaration, its values and its id."""
