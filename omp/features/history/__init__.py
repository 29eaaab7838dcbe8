"""Earlier sessions and branches: resuming, searching, importing and exporting."""
