"""Running programs: what a command would do, child processes, and the sandbox."""
