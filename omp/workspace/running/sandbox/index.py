"""A copy of git's index in which hidden files count as unchanged.

Otherwise `git status` would call each committed secret file modified, and `git diff` would print it.
"""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from omp.base import process
from omp.base.project import Project
from omp.workspace.git import GIT
from omp.workspace.running.sandbox import mounts
from omp.workspace.running.sandbox.project import identity


class Index:
    def __init__(self, place: Project, scratch: Path) -> None:
        self._root = place.root
        self._scratch = scratch
        self._original = f"{place.git_dir}/index"
        self._made_for: object = None
        self._copy = ""

    async def overlooking(self, hidden: list[str]) -> list[mounts.Mount]:
        if not hidden:
            return []
        wanted = (hidden, identity(self._original))
        if wanted != self._made_for:
            await self._make_copy(hidden)
            self._made_for = wanted
        return [mounts.read_only(self._copy, self._original)] if self._copy else []

    async def _make_copy(self, hidden: list[str]) -> None:
        if self._copy:
            shutil.rmtree(os.path.dirname(self._copy))  # a job that has it mounted keeps it
        self._copy = ""
        with suppress(FileNotFoundError):
            self._copy = shutil.copy2(self._original, tempfile.mkdtemp(dir=self._scratch))
            await process.run(
                [*GIT, "update-index", "--no-split-index", "--assume-unchanged", "-z", "--stdin"],
                self._root,
                env=os.environ | {"GIT_INDEX_FILE": self._copy},
                stdin=os.fsencode("\0".join(hidden)),
            )
