"""Understanding a shell command well enough to know that it is harmless."""
