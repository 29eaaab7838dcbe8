"""The system prompt and the project's instructions."""
