"""Listing files also through links, as far as those stay inside the project."""

import asyncio
import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from omp.base import executables, process
from omp.workspace import git
from omp.workspace.search import files, globs

MAX_LINKED_FOLDERS = 100
MAX_WALKED_FOLDERS = 5000  # outside a repository
# In git's listing, each record starts with a tag. That of a tracked file goes on with its mode.
TRACKED_LINK = r"\0. 120000 [^\t]*\t([^\0]*)"
UNTRACKED = r"\0\? ([^\0]*)"


class Tree:
    """ripgrep names no links, so finding them takes a second listing. Keep this while no file changes."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._links: dict[Path, list[str]] = {}

    async def list_files(self, folder: Path, glob: str) -> list[str]:
        """Like `files.list_files`. ripgrep's own `--follow` would also walk what lies outside the root."""
        found, links = await asyncio.gather(files.list_files(folder, glob), self._links_below(folder))
        wanted = globs.matcher(glob or "*")
        waiting: list[tuple[str, tuple[Path, ...]]] = [(name, (folder,)) for name in links]
        followed = 0
        for name, above in waiting:  # it grows meanwhile
            target = Path(os.path.realpath(folder / name))
            if not target.is_relative_to(self._root) or ".git" in target.relative_to(self._root).parts:
                continue
            holder = Path(os.path.realpath((folder / name).parent))
            loops = any(place.is_relative_to(target) for place in (holder, *above))
            if os.path.isfile(target) and wanted(name):
                found.append(name)
            elif os.path.isdir(target) and not loops and followed < MAX_LINKED_FOLDERS:
                followed += 1
                inner, links = await asyncio.gather(files.list_files(target), self._links_below(target))
                found += filter(wanted, (f"{name}/{each}" for each in inner))
                waiting += ((f"{name}/{each}", (*above, holder)) for each in links)
        return found

    async def _links_below(self, folder: Path) -> list[str]:
        if folder not in self._links:
            self._links[folder] = sorted(await _unignored_links(folder))
        return self._links[folder]


async def _unignored_links(folder: Path) -> set[str]:
    if executables.find("git"):
        argv = [*git.GIT, "ls-files", "-z", "--stage", "--others", "--exclude-standard", "-t"]
        listed = await process.run(argv, folder)
        if listed.code == 0:
            return await asyncio.to_thread(_listed_links, folder, "\0" + os.fsdecode(listed.stdout))
    return await asyncio.to_thread(_walked_links, folder)


def _listed_links(folder: Path, listed: str) -> set[str]:
    """A folder's listing tells its links, which spares asking about each file."""
    names = {*re.findall(TRACKED_LINK, listed), *re.findall(UNTRACKED, listed)}
    links = set()
    for prefix in {name[: name.rfind("/") + 1] for name in names}:
        with suppress(OSError), os.scandir(f"{folder}/{prefix}") as entries:
            links.update([prefix + entry.name for entry in entries if entry.is_symlink()])
    return links & names


def _walked_links(folder: Path) -> set[str]:
    links = set()
    for parent, folders, names in islice(os.walk(folder), MAX_WALKED_FOLDERS):
        folders[:] = [name for name in folders if name != "node_modules" and not name.startswith(".")]
        paths = (os.path.join(parent, name) for name in folders + names)
        links |= {os.path.relpath(path, folder) for path in paths if os.path.islink(path)}
    return links
