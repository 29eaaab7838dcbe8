"""What the user has allowed for good, kept by project and outside the repository."""

from pathlib import Path

from msgspec import Struct

from omp.agent.permissions import Grant
from omp.base import jsonio, paths
from omp.base.project import Project


class _Grants(Struct):
    allowed: list[Grant] = []


def load(project: Project) -> list[Grant]:
    return jsonio.read_state(_file(project), _Grants).allowed


def add(project: Project, new: tuple[Grant, ...]) -> None:
    with jsonio.changing_state(_file(project), _Grants) as grants:
        grants.allowed = sorted({*grants.allowed, *new})


def _file(project: Project) -> Path:
    return paths.home() / "approvals" / f"{project.key}.json"
