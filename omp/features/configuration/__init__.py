"""Settings during a chat."""
