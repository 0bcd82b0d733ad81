"""Seals, exports and their verification, with no database. docs/format.md specifies all three."""
