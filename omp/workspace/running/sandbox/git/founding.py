"""A repository that a command has made where git would heed it: at the project's `.git`, or a submodule's.

omp makes an empty one in the real place, and carries the command's work over as from any copy.
"""

import os
from pathlib import Path

from msgspec.structs import replace

from omp.workspace.running.sandbox import placeholders
from omp.workspace.running.sandbox.git import history
from omp.workspace.running.sandbox.git.copy import git_folders_below
from omp.workspace.running.sandbox.git.index import Index
from omp.workspace.running.sandbox.git.repository import NotKept, Repository, files_below
from omp.workspace.running.sandbox.git.transfer import Transfer


async def transfers(
    made: Path, repository: Repository, drafts: Path, allowed: frozenset[str]
) -> list[Transfer]:
    """`repository` does not exist yet. `drafts` is a folder that no command can reach."""
    head = history.head_of(made)
    if not head or os.path.lexists(made / "reftable"):
        raise NotKept("what it wrote in .git is no repository that omp can read")
    await _create(repository, head, await repository.settings(history.read(made, made).config))
    drafts.mkdir(parents=True)
    before = history.read(repository.own, repository.common)
    index = Index(repository, made / "index", drafts / "draft")
    transfer = Transfer(repository, replace(repository, own=made, common=made), before, index, allowed)
    hooks = (name for name, _ in files_below(made, "hooks") if not name.endswith(".sample"))
    transfer.problems += [f"hooks/{name} cannot be written in .git" for name in hooks]
    return [transfer, *await of_submodules(made, repository, drafts, allowed)]


async def of_submodules(
    copy: Path, parent: Repository, drafts: Path, allowed: frozenset[str]
) -> list[Transfer]:
    found = []
    for made in git_folders_below(copy / "modules"):
        place = made.relative_to(copy)
        real = parent.own / place
        if not os.path.lexists(real):
            found += await transfers(made, replace(parent, own=real, common=real), drafts / place, allowed)
    return found


async def _create(repository: Repository, head: str, settings: dict[str, list[str]]) -> None:
    real = repository.own
    if (real / "HEAD").exists():
        raise NotKept("something else made a repository meanwhile")
    work_tree = settings.get("core.worktree", [""])[-1]
    if not (real / work_tree).resolve().is_relative_to(repository.root if work_tree else real):
        raise NotKept(f"the work tree {work_tree} is outside the project")
    real.mkdir(parents=True, exist_ok=True)
    if placeholders.is_placeholder(real.stat()):
        real.chmod(repository.root.stat().st_mode & 0o777)
    options = [f"--object-format={name}" for name in settings.get("extensions.objectformat", ())]
    if head.startswith("refs/heads/"):
        options.append(f"--initial-branch={head.removeprefix('refs/heads/')}")
    await repository.run("init", "--quiet", *options)
    await repository.run(
        "config", *(("--", "core.worktree", work_tree) if work_tree else ("--unset", "core.worktree"))
    )
