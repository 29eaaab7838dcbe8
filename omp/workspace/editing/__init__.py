"""Documents, diffs, and changes to several files at once."""
