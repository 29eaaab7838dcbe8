"""The files in which people keep instructions, skills, rules and agents."""
