"""The files that a search has counted, and how a word leads to one."""

import os
from collections.abc import Iterable
from pathlib import Path

from omp.workspace.entrypoints import files
from omp.workspace.entrypoints.words import UNKNOWN

MAX_FOLDERS = 8

Folders = list[Path]
"""Each place where a command may be by now, the latest first."""


class Found:
    def __init__(self, root: Path, *, only_relative: bool) -> None:
        self._root = root
        self._only_relative = only_relative
        self.files: dict[str, Path] = {}
        """As they were first named, under their plain paths."""

    def entered(self, word: str, folders: Folders) -> Folders:
        inner = filter(os.path.isdir, self.named(word, folders))
        return list(dict.fromkeys([*inner, *folders]))[:MAX_FOLDERS]

    def named(self, word: str, folders: Folders) -> Iterable[Path]:
        """A variable at the start of a path mostly names the project, or the script's own folder."""
        if word.startswith(("/", "~")) and self._only_relative:
            return ()
        if word.startswith(f"{UNKNOWN}/"):
            word = word[2:]
            folders = [*folders, self._root]
        return files.named(word.replace(UNKNOWN, "*"), folders) if word.strip(UNKNOWN) else ()

    def all_named(self, words: Iterable[str], folders: Folders) -> list[Path]:
        return [path for word in words for path in self.named(word, folders)]

    def add_named(self, words: Iterable[str], folders: Folders) -> None:
        for path in self.all_named(words, folders):
            self.add(path)

    def add(self, path: Path) -> bool:
        if not os.path.isfile(path) or not files.is_within(path, self._root):
            return False
        self.files.setdefault(os.path.normpath(path), path)
        return True
