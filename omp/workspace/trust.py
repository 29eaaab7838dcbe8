"""Whether a repository's files may run code or set endpoints, keys and approvals."""

import os
from pathlib import Path

from msgspec import Struct

from omp.base import jsonio, paths
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.workspace import entrypoints

MCP_FILES = (".omp/mcp.json", ".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json")
# The order is a part of each stored digest.
GUARDED = (
    ".omp/config.yml",
    ".omp/models.yml",
    MCP_FILES[0],
    ".omp/hooks",
    ".omp/extensions",
    *MCP_FILES[1:],
)


class _Trusted(Struct):
    projects: dict[str, str] = {}
    """A project's root, and the digest of its guarded files when the user trusted it."""


def guarded_files(project: Project) -> list[Path]:
    """The project's files that take effect only with trust."""
    found: list[Path] = []
    for name in GUARDED:
        path = project.root / name
        if name.startswith(".omp/") and project.config_dir is None:
            continue
        if path.is_dir():
            found += sorted(f for f in path.rglob("*") if f.is_file() and "__pycache__" not in f.parts)
        elif path.is_file():
            found.append(path)
    for folder in filter(None, (project.config_dir, paths.home())):
        found += entrypoints.of_config(folder / "config.yml", project.root)
    return list(dict.fromkeys(found))


def ignored_names(project: Project, withheld_settings: list[str]) -> list[str]:
    """What the project asks for and does not get, for want of trust."""
    files = [paths.display(path, project.root) for path in guarded_files(project)]
    if not files or is_trusted(project):
        return []
    return withheld_settings + [name for name in files if name != ".omp/config.yml"]


def ignored_notice(names: list[str]) -> str:
    return f"Ignored until you run `omp trust` in this project: {', '.join(names)}."


def is_trusted(project: Project) -> bool:
    stored = jsonio.read_state(store_file(), _Trusted).projects.get(str(project.root))
    return stored is not None and stored == _digest(project)


def set_trusted(project: Project, trusted: bool) -> None:
    with jsonio.changing_state(store_file(), _Trusted) as state:
        if trusted:
            state.projects[str(project.root)] = _digest(project)
        else:
            state.projects.pop(str(project.root), None)


def check_own_change(project: Project, path: Path) -> bool:
    """Before the user changes a project's file through omp: whether trust may then cover the result.

    Their own change needs no new approval, but must not approve other people's lines.
    """
    if not project.contains(path):
        raise OmpError(f"{path} leads outside the project. Remove the link first.")
    return is_trusted(project) or not guarded_files(project)


def store_file() -> Path:
    return paths.home() / "trust.json"


def _digest(project: Project) -> str:
    from hashlib import file_digest, sha256

    digest = sha256()
    for path in guarded_files(project):
        with path.open("rb") as file:
            digest.update(os.fsencode(path) + b"\0" + file_digest(file, "sha256").digest())
    return digest.hexdigest()
