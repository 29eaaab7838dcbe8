"""What the user has allowed for good, kept by project and outside the repository."""

import os
from pathlib import Path

from msgspec import Struct

from omp.agent.permissions import Grant
from omp.base import jsonio, paths
from omp.base.project import Project
from omp.base.text import clean

CODE = "code"
"""To run one file outside the sandbox, with the content that it has."""
ANY_CODE = "any code"
"""For a command to run whatever the agent writes."""


class _Grants(Struct):
    allowed: list[Grant] = []


def load(project: Project) -> list[Grant]:
    return jsonio.read_state(_file(project), _Grants).allowed


def add(project: Project, new: tuple[Grant, ...]) -> None:
    with jsonio.changing_state(_file(project), _Grants) as grants:
        replaced = set(map(_code_file, new)) - {None}
        grants.allowed = sorted({*new, *(old for old in grants.allowed if _code_file(old) not in replaced)})


def remove(project: Project, old: tuple[Grant, ...]) -> None:
    with jsonio.changing_state(_file(project), _Grants) as grants:
        grants.allowed = [grant for grant in grants.allowed if grant not in old]


def for_code(path: Path, root: Path) -> Grant:
    """The grant to run a file outside the sandbox, as it is now."""
    from hashlib import file_digest

    with path.open("rb") as file:
        return CODE, clean(f"{os.path.relpath(path, root)} {file_digest(file, 'sha256').hexdigest()}")


def _code_file(grant: Grant) -> str | None:
    kind, value = grant
    return value.rpartition(" ")[0] if kind == CODE else None


def _file(project: Project) -> Path:
    return paths.home() / "approvals" / f"{project.key}.json"
