"""Tools, resources and prompts from MCP servers."""
