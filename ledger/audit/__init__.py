"""Checking the record against itself."""
