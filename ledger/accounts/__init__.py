"""Projects, the people in them, and the keys and links that let someone in."""
