"""Rules from `rules/*.md`."""
