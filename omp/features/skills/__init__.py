"""Skills and Markdown slash commands."""
