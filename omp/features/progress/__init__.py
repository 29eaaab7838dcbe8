"""Ending a run that goes round in circles."""
