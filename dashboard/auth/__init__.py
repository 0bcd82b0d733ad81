"""Signing in, who may see a page, and the headers that protect it."""
