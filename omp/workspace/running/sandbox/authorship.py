"""Secret files and repositories that sandboxed commands have made. They need no guarding from their maker."""

import os
import re

from omp.base import secretfiles
from omp.workspace.running.sandbox.survey import Findings, identity

MAY_MAKE_REPOSITORY = r"\b(clone|init|new|create|cp)\b"
CLOCK_SLACK_NS = 20 * 10**6  # a file's time comes from a coarser clock


class Authorship:
    """Any change from outside, such as the user's filling in a key, makes a thing the user's again."""

    def __init__(self) -> None:
        self._states: dict[str, object] = {}
        self._earlier: set[str] = set()
        """Secret files of earlier runs. They stay readable, but /undo could not answer for changes."""

    def sift(self, found: Findings) -> tuple[Findings, list[str]]:
        """What is left to guard, and the secret files among it that may be read."""
        self._states = {path: state for path, state in self._states.items() if _state(path) == state}
        if not self._states:
            return found, []
        free = self._free
        controls = [path for path in found.controls if path not in free]
        private = [path for path in found.private if path not in free]
        readable = sorted(self._earlier & self._states.keys())
        return Findings(controls, private, found.committed - free), readable

    def owns(self, path: str) -> bool:
        return path not in self._earlier and self._states.get(path) == _state(path)

    def is_concerned(self, command: str) -> bool:
        """Whether the project is worth another look after this command."""
        return bool(self._free or re.search(MAY_MAKE_REPOSITORY, command) or secret_names_in(command))

    def learn(self, command: str, before: Findings, after: Findings, started_ns: int) -> None:
        """`before` is all that was found when the command started. It must name a secret file to own it."""
        names = secret_names_in(command)
        free = self._free
        new = set(after.private).difference(before.private) | free
        made = [path for path in after.private if path in new and os.path.basename(path) in names]
        for path in after.controls:
            is_new = path not in before.controls and re.search(MAY_MAKE_REPOSITORY, command)
            # A repository that was only moved here has an older configuration.
            _, configured_ns = identity(f"{path}/config") or (0, 0)
            is_fresh = is_new and configured_ns >= started_ns - CLOCK_SLACK_NS
            if path.endswith("/.git") and (path in free or is_fresh):
                made.append(path)
        self._states |= {path: _state(path) for path in made}
        self._earlier.difference_update(made)

    @property
    def _free(self) -> set[str]:
        return self._states.keys() - self._earlier

    def end_run(self) -> None:
        self._states = {path: state for path, state in self._states.items() if not path.endswith("/.git")}
        self._earlier = set(self._states)


def secret_names_in(command: str) -> set[str]:
    return set(secretfiles.secret_names(re.findall(r"[\w.@+-]+", command)))


def _state(path: str) -> object:
    """Whatever git does in a repository, it makes a lock in one of these."""
    inner = ("refs/heads", "refs/tags", "logs/HEAD") if path.endswith("/.git") else ()
    return [identity(path), *(identity(f"{path}/{name}") for name in inner)]
