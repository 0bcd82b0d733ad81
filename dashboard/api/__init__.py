"""The API's routes for people and their scripts: reading, and deciding."""
