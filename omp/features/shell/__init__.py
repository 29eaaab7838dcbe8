"""Commands and background jobs."""
