"""The Markdown files of a project's memory. What the user adds to them or deletes from them stays so."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from omp.base import storage
from omp.features.memory.local.store import Store
from omp.features.memory.traces import Trace, Traces, statement_traces
from omp.features.memory.wording import FENCE, has_words

SUMMARY = "memory_summary.md"
HANDBOOK = "MEMORY.md"
SESSIONS = "rollout_summaries"
SKILLS = "skills"
PROPOSED = "proposed_skills"
DIGEST = "digest"
"""Beside the generated files: a hash of the notes that they were made from."""


class Documents:
    def __init__(self, folder: Path, store: Store) -> None:
        self._folder = folder
        self._store = store

    def read(self, name: str) -> str:
        return read(self._folder / name)

    def generated(self, name: str) -> str:
        return str(self._store.value("SELECT text FROM generated WHERE name = ?", name) or "")

    def note_generated(self, name: str, text: str) -> None:
        self._store.execute("INSERT OR REPLACE INTO generated VALUES (?, ?)", (name, text))

    def users_part(self, name: str) -> str:
        """The lines that the user added or changed."""
        from difflib import SequenceMatcher

        current = self.read(name).split("\n")
        changes = SequenceMatcher(None, _lines(self.generated(name)), _lines(self.read(name)), False)
        added = (current[start:end] for kind, _, _, start, end in changes.get_opcodes() if kind != "equal")
        return "\n\n".join(filter(str.strip, ("\n".join(lines).strip("\n") for lines in added)))

    def merge(self, name: str, text: str) -> None:
        """Replace the generated part. The user's goes first, where no token budget cuts it off."""
        theirs = self.users_part(name)
        repeated = {line for line in theirs.split("\n") if has_words(line) and not line.startswith(FENCE)}
        text = self._struck(name).redact(text.strip())
        text = "\n".join(line for line in text.split("\n") if line not in repeated)
        self.write(name, f"{theirs}\n\n{text}".strip("\n"))
        self.note_generated(name, text)

    def amend(self, name: str, change: Callable[[str, bool], str | None]) -> bool:
        """`change` gets a line and whether it is the user's; `None` drops it. True if the file changed."""
        ours = set(_lines(self.generated(name)))
        text = self.read(name)
        changed = {line: change(line, line.rstrip() not in ours) for line in dict.fromkeys(text.split("\n"))}
        has_changed = any(new != line for line, new in changed.items())
        if has_changed:
            self.write(name, _changed(text, changed))
        deleted = {line: change(line, False) for line in ours - changed.keys()}
        self.note_generated(name, _changed(self.generated(name), deleted | changed))
        return has_changed

    def write(self, name: str, text: str) -> None:
        path = self._folder / name
        if text:
            storage.write_private(path, f"{text}\n".encode())
        else:
            path.unlink(missing_ok=True)
            with suppress(OSError):  # a skill's folder goes with it, unless it holds more
                path.parent.rmdir()

    def _struck(self, name: str) -> Traces:
        """The lines that the user has ever deleted. Deleting the whole file only asks for a new one."""
        key = f"struck from {name}."
        traces = msgspec.json.decode(self.generated(key) or "[]", type=list[Trace])
        if (self._folder / name).exists():
            deleted = set(_lines(self.generated(name))) - set(_lines(self.read(name)))
            traces += [
                trace for line in deleted if not line.startswith(FENCE) for trace in statement_traces(line)
            ]
            self.note_generated(key, msgspec.json.encode(traces).decode())
        return Traces(traces)


def names(folder: Path) -> list[str]:
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*.md"))


def read(path: Path) -> str:
    return storage.read_text(path).strip("\n") if path.exists() else ""


def remove_all(folder: Path) -> None:
    for name in (SUMMARY, HANDBOOK):
        (folder / name).unlink(missing_ok=True)
    for name in (SESSIONS, SKILLS, PROPOSED):
        with suppress(FileNotFoundError):
            shutil.rmtree(folder / name)


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.split("\n")]


def _changed(text: str, changes: dict[str, str | None]) -> str:
    lines = (changes.get(line, changes.get(line.rstrip(), line)) for line in text.split("\n"))
    return "\n".join(line for line in lines if line is not None).strip("\n")
