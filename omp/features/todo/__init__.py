"""The model's list of steps."""
