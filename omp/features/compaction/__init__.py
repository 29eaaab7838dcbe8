"""Keeping the context within the model's window."""
