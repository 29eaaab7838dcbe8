"""The runtime and its sessions: what the front ends and Python programs both call."""
