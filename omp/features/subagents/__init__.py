"""Agents that the model starts to work for it."""
