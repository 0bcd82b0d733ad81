"""A small shop, and real agents that work for it through the client."""
