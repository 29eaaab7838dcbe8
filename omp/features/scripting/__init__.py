"""What scripts and programs ask of a session: tools of their own, and answers of a given shape."""
