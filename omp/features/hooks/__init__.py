"""Code that users attach to a session."""
