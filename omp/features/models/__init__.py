"""Choosing a session's model, and seeing what it used."""
