"""A write in one round trip to PostgreSQL: decide from memory, and let the statement that commits check every guess."""
