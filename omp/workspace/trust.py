"""Whether a repository's files may run code or set endpoints, keys and approvals."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from omp.base import jsonio, paths, storage
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.base.wording import listed
from omp.workspace.sources import claude

MAX_NAMED = 20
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
    configs = [folder / "config.yml" for folder in (project.config_dir, paths.home()) if folder]
    configs = [path for path in configs if _names_programs(path)]
    mcp_files = list(filter(os.path.isfile, (*map(project.root.joinpath, MCP_FILES), _users_mcp_file())))
    if configs or mcp_files:
        from omp.workspace import configured

        found += (file for path in configs for file in configured.of_config(path, project.root))
        found += (file for path in mcp_files for file in configured.of_mcp_file(path, project.root))
    if claude.settings_files(project):
        from omp.workspace.sources.claude import settings

        found += settings.guarded_files(project)
    return list(dict.fromkeys(found))


def check_start(
    project: Project, command: str | Sequence[str], folder: Path, copy: Path | None = None
) -> None:
    """Before omp starts a hook or a server, which no sandbox confines. The error follows the thing's name.

    `copy` is the root of the isolated subagent's work tree in which it starts.
    """
    from omp.workspace import authorship, entrypoints  # a start without hooks or servers needs neither

    root = copy or project.root
    scripts = entrypoints.trace(command, folder, root).files
    if scripts and not is_trusted(project):
        raise OmpError(
            f"runs project files that are not trusted as they are now: {_listed(scripts, root)}. "
            "The user can run `omp trust`."
        )
    if not authorship.has_record(project):
        return
    started = entrypoints.trace(command, folder, root, thorough=True).files
    if root != project.root:  # PATH still leads into the original
        started += entrypoints.trace(command, folder, project.root, thorough=True).files
    if written := authorship.written(project, started, copy=copy, since_trust=True):
        guarded = guarded_files(project) if is_trusted(project) else []
        if unseen := [path for path in written if path not in guarded]:
            raise OmpError(
                f"would run {_listed(unseen, root)}, which the agent wrote, outside the sandbox. "
                "The user can allow that with `omp trust`."
            )


def _names_programs(config: Path) -> bool:
    if not config.is_file():
        return False
    text = storage.read_bytes(config)
    return any(key in text for key in (b"hooks", b"extensions", b"lsp"))


def _listed(files: list[Path], root: Path) -> str:
    return listed([os.path.relpath(path, root) for path in files])


def _users_mcp_file() -> Path:
    own = paths.home() / "mcp.json"
    return own if own.exists() else paths.original_home() / "mcp.json"


def ignored_names(project: Project, withheld_settings: list[str]) -> list[str]:
    """What the project asks for and does not get, for want of trust."""
    if is_trusted(project):
        return []
    files = [paths.display(path, project.root) for path in guarded_files(project)]
    if not files:
        return []
    names = [name for name in files if name != ".omp/config.yml"]
    if len(names) > MAX_NAMED:
        names[MAX_NAMED:] = [f"{len(names) - MAX_NAMED:,} more files"]
    return withheld_settings + names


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
