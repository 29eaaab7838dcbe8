"""Who is asking: API keys and where they come from, cloud credentials, and the broker."""
