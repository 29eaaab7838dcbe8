"""What the user has allowed: for a session, or for good, kept by project and outside the repository."""

import os
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from omp.agent.frontend import Answer, Option
from omp.agent.permissions import Grant
from omp.base import jsonio, paths
from omp.base.project import Project
from omp.base.text import clean

CODE = "code"
"""To run one file outside the sandbox, with the content that it has."""
ANY_CODE = "any code"
"""For a command to run whatever the agent writes."""
YES = ("once", "always", "session")
"""The keys of the options that allow a thing."""


class _Saved(Struct):
    allowed: list[Grant] = []


class Grants:
    """A session and its helpers share one."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.for_session: set[Grant] = set()

    def all(self) -> list[Grant]:
        return [*jsonio.read_state(self._file(), _Saved).allowed, *sorted(self.for_session)]

    def of_kind(self, *kinds: str) -> list[str]:
        return [value for kind, value in self.all() if kind in kinds]

    def keep(self, answer: Answer, wanted: Collection[Grant]) -> None:
        """For as long as the answer says."""
        if answer.key == "session":
            self.for_session.update(wanted)
        elif answer.key == "always":
            self.save(wanted)

    def save(self, new: Collection[Grant]) -> None:
        with jsonio.changing_state(self._file(), _Saved) as saved:
            replaced = set(map(_code_file, new)) - {None}
            saved.allowed = sorted({*new, *(old for old in saved.allowed if _code_file(old) not in replaced)})

    def revoke(self, old: Grant) -> None:
        self.for_session.discard(old)
        with jsonio.changing_state(self._file(), _Saved) as saved:
            saved.allowed = [grant for grant in saved.allowed if grant != old]

    def _file(self) -> Path:
        return paths.home() / "approvals" / f"{self._project.key}.json"


def options(lasting: str) -> tuple[Option, ...]:
    """The answers to "Allow this?". `lasting` names what can be granted beyond this once, if anything."""
    found = [Option("once", "Yes", "y")]
    if lasting:
        found.append(Option("always", f"Always allow {lasting} in this project", "a"))
        found.append(Option("session", "Allow that for this session only", "s"))
    return (*found, Option("no", "No", "n"))


def for_code(path: Path, root: Path) -> Grant:
    """The grant to run a file outside the sandbox, as it is now."""
    from hashlib import file_digest

    with path.open("rb") as file:
        return CODE, clean(f"{os.path.relpath(path, root)} {file_digest(file, 'sha256').hexdigest()}")


def _code_file(grant: Grant) -> str | None:
    kind, value = grant
    return value.rpartition(" ")[0] if kind == CODE else None
