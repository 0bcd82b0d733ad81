"""The way in for people: pages, and the API for reading and deciding."""
