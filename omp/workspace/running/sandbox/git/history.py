"""Reading branches, tags, HEAD, the stash and any unfinished merge from files that a command has written."""

import os
import re
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from omp.workspace.running.sandbox.git.repository import files_below, opened

NOTES = ("ORIG_HEAD", "FETCH_HEAD", "AUTO_MERGE", "COMMIT_EDITMSG", "REBASE_HEAD", "SQUASH_MSG", "MERGE_MSG")
"""Git writes them in passing."""
STATE_FILES = (
    *("MERGE_HEAD", "MERGE_MODE", "MERGE_AUTOSTASH", "CHERRY_PICK_HEAD", "REVERT_HEAD"),
    *(f"BISECT_{name}" for name in ("START", "LOG", "NAMES", "TERMS", "RUN", "HEAD", "FIRST_PARENT")),
    *("BISECT_EXPECTED_REV", "BISECT_ANCESTORS_OK"),
)
STATE_FOLDERS = ("rebase-merge", "rebase-apply", "sequencer")
"""These two are there while a merge, a rebase or the like is unfinished."""
ENTRIES = ("HEAD", "refs", "packed-refs", "logs", "shallow", "config", *NOTES, *STATE_FILES, *STATE_FOLDERS)
STASH = "refs/stash"
MAX_BYTES = 256 << 20


class History(Struct, frozen=True):
    head: str
    """The name of a branch, or the id of a commit."""
    refs: dict[str, str]
    """Each with an id, or with `ref: ` and another's name."""
    stashes: list[tuple[str, str]]
    """Id and message, oldest first."""
    state: dict[str, str]
    """The content of the notes and of the files of unfinished work, by their paths."""
    shallow: str
    config: str

    @property
    def unfinished(self) -> dict[str, str]:
        return {name: text for name, text in self.state.items() if name not in NOTES}


def head_of(folder: Path) -> str:
    return _text(folder / "HEAD").strip().removeprefix("ref: ")


def read(own: Path, common: Path) -> History:
    packed = re.findall(r"(?m)^([0-9a-f]+) (refs/.+)$", _text(common / "packed-refs"))
    refs = {name: value for value, name in packed}
    for top in {own, common}:  # a linked work tree has refs of its own, for bisecting
        refs |= {name: text.strip() for name, text in _texts_below(top, "refs").items()}
    stashes = []
    if refs.pop(STASH, None):
        logs = files_below(common, "logs", "refs")
        log = "".join(_text(name, folder) for name, folder in logs if name == "stash")
        stashes = re.findall(r"(?m)^\w+ (\w+) [^\t\n]*\t?(.*)$", log)
    state = {name: _text(own / name) for name in (*NOTES, *STATE_FILES) if os.path.lexists(own / name)}
    for name in STATE_FOLDERS:
        state |= _texts_below(own, name)
    return History(head_of(own), refs, stashes, state, _text(common / "shallow"), _text(common / "config"))


def last_messages(own: Path, common: Path) -> dict[str, str]:
    """The last words in each reflog, by the name of its ref."""
    logs = _texts_below(common, "logs") | _texts_below(own, "logs")
    return {
        name.removeprefix("logs/"): log.rstrip().rpartition("\n")[2].partition("\t")[2]
        for name, log in logs.items()
    }


def _texts_below(top: Path, inner: str) -> dict[str, str]:
    files = files_below(top, inner)
    return {f"{inner}/{name}": _text(name, folder) for name, folder in files if not name.endswith(".lock")}


def _text(path: str | Path, folder: int | None = None) -> str:
    with suppress(OSError), opened(path, folder) as file:
        return os.fsdecode(file.read(min(os.fstat(file.fileno()).st_size, MAX_BYTES)))
    return ""
