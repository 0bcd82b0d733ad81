"""Sealing, exporting, verifying, erasing and replaying the record."""
