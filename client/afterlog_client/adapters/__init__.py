"""Adapters for agent frameworks. Each framework is imported only by its own module."""
