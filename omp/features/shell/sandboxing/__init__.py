"""The session's side of the sandbox: its questions, and what model and user are told."""
