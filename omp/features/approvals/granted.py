"""What the user has allowed, and what follows from that."""

import os
from collections.abc import Iterable
from pathlib import Path

from omp.agent.permissions import Grant
from omp.base import paths
from omp.workspace.running.shell.patterns import matches

READ = "read"
SANDBOX_READ = "sandbox read"


class Granted:
    def __init__(self, grants: Iterable[Grant], patterns: Iterable[str]) -> None:
        """`patterns` are the commands that the settings allow."""
        self._grants = set(grants)
        self._patterns = [*patterns, *(value for kind, value in self._grants if kind == "command")]

    def __contains__(self, grant: Grant) -> bool:
        kind, value = grant
        if grant in self._grants:
            return True
        if kind == "sandboxed git":  # what may run outside the sandbox may run inside
            return self.allows_command(value)
        if not is_plain_reading(grant):
            return False
        # What the model may read with one tool, it may read with another.
        if os.path.isfile(value) and (READ, value) in self._grants:
            return True
        places = (value, *map(str, Path(value).parents))
        return kind == READ and any((SANDBOX_READ, place) in self._grants for place in places)

    def allows_command(self, line: str) -> bool:
        return any(matches(pattern, line) for pattern in self._patterns)


def is_plain_reading(grant: Grant) -> bool:
    """Of a file or a folder that is no secret. To "read" a socket is to talk to a program."""
    kind, path = grant
    if kind not in (READ, SANDBOX_READ) or Path(path).is_relative_to(paths.home().resolve()):
        return False
    return (os.path.isfile(path) or os.path.isdir(path)) and not paths.is_secret(path)
