"""Seals, exports and their verification, with no database. docs/reference/format.md specifies all three."""
