"""Tools that are loaded on demand."""
