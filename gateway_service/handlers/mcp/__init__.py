"""MCP servers as sources. Only `settings` is imported until one is configured: the SDK is slow to load."""
