"""Plan mode."""

STATE = "plan_mode"
"""The type of the log's entries that hold its state."""
