"""A second, read-only model that reviews the work."""
