"""Confining commands: what they may reach, and the back end that enforces it."""
