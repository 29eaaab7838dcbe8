"""Noticing the files that the model saw whole through a command, as with `cat` or a here-document."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from omp.base import paths
from omp.features.files.seen import Seen, stamp_of

MAX_NAMES = 50
EXAMINED_CHARS = 4000
_WORD = r"""'([^'\n]+)'|"([^"\n]+)"|((?:\\ |[^\s'"<>|&;()=])+)"""


def note_files_shown(seen: Seen, command: str, cwd: Path, output: str) -> None:
    """It goes by the text alone, so it needs no list of the programs that show files."""
    shown = f"{command}\n{output}\n".replace("\r\n", "\n")
    for path in dict.fromkeys(islice(_named_paths(command, cwd), MAX_NAMES)):
        with suppress(OSError):
            if path.is_file() and 0 < path.stat().st_size <= 4 * len(shown):
                data = path.read_bytes()
                text = data.decode("utf-8-sig", "replace")
                if _has_every_line(shown, text):
                    is_own_text = _has_every_line(f"{command}\n", text)
                    seen.note_in_passing(path, stamp_of(data), is_own_text=is_own_text)


def _named_paths(command: str, cwd: Path) -> Iterator[Path]:
    words = ["".join(groups).replace("\\ ", " ") for groups in re.findall(_WORD, command[:EXAMINED_CHARS])]
    for before, word in zip(["", *words], words, strict=False):
        if word.startswith("-") or len(word) > 1000:
            continue
        if before == "cd":
            cwd = paths.resolve(word, cwd)
        matches = glob.iglob(word, root_dir=cwd) if re.fullmatch(r"[^*]*\*[^*/]*", word) else ()
        for name in chain([word], matches):
            if os.path.isfile(os.path.join(cwd, os.path.expanduser(name))):  # most words are no files
                yield paths.resolve(name, cwd)


def _has_every_line(shown: str, text: str) -> bool:
    """In order, and each up to its end. A line number may stand before it."""
    lines = text.replace("\r\n", "\n").rstrip("\n").split("\n")
    position = 0
    for line in lines:
        position = shown.find(f"{line}\n", position)
        if position < 0:
            return False
        position += len(line) + 1
    return True
