"""`afterlog-mcp`: a proxy that guards the tools of any MCP server."""
