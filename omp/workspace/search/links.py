"""Listing files also through links, as far as those stay inside the project."""

import asyncio
import os
from itertools import islice
from pathlib import Path

from omp.base import executables, process
from omp.workspace import git
from omp.workspace.search import files, globs

MAX_LINKED_FOLDERS = 100
MAX_WALKED_FOLDERS = 5000  # outside a repository
LINK_MODE = "120000 "


async def list_files(folder: Path, glob: str, root: Path) -> list[str]:
    """Like `files.list_files`. ripgrep's own `--follow` would also walk whatever lies outside `root`."""
    found, links = await asyncio.gather(files.list_files(folder, glob), _links(folder))
    wanted = globs.matcher(glob or "*")
    waiting: list[tuple[str, tuple[Path, ...]]] = [(name, (folder,)) for name in sorted(links)]
    followed = 0
    while waiting:
        name, above = waiting.pop(0)
        target = Path(os.path.realpath(folder / name))
        if not target.is_relative_to(root) or ".git" in target.relative_to(root).parts:
            continue
        holder = Path(os.path.realpath((folder / name).parent))
        loops = any(place.is_relative_to(target) for place in (holder, *above))
        if os.path.isfile(target) and wanted(name):
            found.append(name)
        elif os.path.isdir(target) and not loops and followed < MAX_LINKED_FOLDERS:
            followed += 1
            inner, links = await asyncio.gather(files.list_files(target), _links(target))
            found += filter(wanted, (f"{name}/{each}" for each in inner))
            waiting += ((f"{name}/{each}", (*above, holder)) for each in sorted(links))
    return found


async def _links(folder: Path) -> set[str]:
    """Those below a folder that are not ignored."""
    if executables.find("git"):
        argv = [*git.GIT, "ls-files", "-z", "--stage", "--others", "--exclude-standard", "-t"]
        listed = await process.run(argv, folder)
        if listed.code == 0:
            return await asyncio.to_thread(_listed_links, folder, os.fsdecode(listed.stdout))
    return await asyncio.to_thread(_walked_links, folder)


def _listed_links(folder: Path, listed: str) -> set[str]:
    """Each record starts with a tag. That of a tracked file goes on with its mode."""
    names = set()
    for record in listed.split("\0"):
        if record.startswith("? "):
            names.add(record[2:])
        elif record.startswith(LINK_MODE, 2):
            names.add(record.partition("\t")[2])
    return {name for name in names if os.path.islink(f"{folder}/{name}")}


def _walked_links(folder: Path) -> set[str]:
    links = set()
    for parent, folders, names in islice(os.walk(folder), MAX_WALKED_FOLDERS):
        folders[:] = [name for name in folders if name != "node_modules" and not name.startswith(".")]
        paths = (os.path.join(parent, name) for name in folders + names)
        links |= {os.path.relpath(path, folder) for path in paths if os.path.islink(path)}
    return links
