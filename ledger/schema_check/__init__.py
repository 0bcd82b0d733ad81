"""Checks results against the JSON Schemas that agents declare, within a limit on time and memory."""
