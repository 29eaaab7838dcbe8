"""The user's project and machine: editing, searching and running things, and whom to trust."""
