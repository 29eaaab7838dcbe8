"""Diagrams drawn as text."""
