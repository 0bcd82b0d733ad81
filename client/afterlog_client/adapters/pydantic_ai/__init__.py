"""The adapter for Pydantic AI. It uses only hooks of a capability, and a wrapper toolset."""
