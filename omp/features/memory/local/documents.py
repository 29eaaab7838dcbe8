"""The Markdown files of a project's memory. Whatever the user wrote in them is kept."""

import shutil
from contextlib import suppress
from pathlib import Path

from omp.base import storage
from omp.features.memory.local.store import Store

SUMMARY = "memory_summary.md"
HANDBOOK = "MEMORY.md"
SESSIONS = "rollout_summaries"
SKILLS = "skills"


class Documents:
    def __init__(self, folder: Path, store: Store) -> None:
        self._folder = folder
        self._store = store

    def read(self, name: str) -> str:
        return read(self._folder / name)

    def generated(self, name: str) -> str:
        return str(self._store.value("SELECT text FROM generated WHERE name = ?", name) or "")

    def generated_names(self, folder: str = "") -> list[str]:
        rows = self._store.execute("SELECT name FROM generated WHERE name GLOB ?", (f"{folder}*.md",))
        return [name for (name,) in rows]

    def users_part(self, name: str) -> str:
        """The lines that the user added or changed."""
        from difflib import SequenceMatcher

        ours = self.generated(name).split("\n")
        current = self.read(name).split("\n")
        changes = SequenceMatcher(
            None, [*map(str.rstrip, ours)], [*map(str.rstrip, current)], False
        ).get_opcodes()
        added = (
            "\n".join(current[start:end]).strip("\n") for kind, _, _, start, end in changes if kind != "equal"
        )
        return "\n\n".join(filter(str.strip, added))

    def merge(self, name: str, text: str) -> None:
        """Replace the generated part. The user's goes first, where no token budget cuts it off."""
        theirs = self.users_part(name)
        repeated = {line for line in theirs.split("\n") if any(map(str.isalnum, line)) and line[:3] != "```"}
        text = "\n".join(line for line in text.strip().split("\n") if line not in repeated)
        self._write(name, text, f"{theirs}\n\n{text}".strip("\n"))

    def replace(self, name: str, text: str) -> None:
        """For a file that only makes sense whole: once the user has changed it, it is theirs."""
        if self.read(name) in ("", self.generated(name)):
            self._write(name, text.strip(), text.strip())

    def erase(self, text: str) -> None:
        """Take a forgotten text out of the generated lines."""
        for name in self.generated_names():
            lines = self.generated(name).split("\n")
            kept = [line for line in lines if text.rstrip(".") not in line]
            if kept != lines:
                (self.replace if name.startswith(SKILLS) else self.merge)(name, "\n".join(kept))

    def _write(self, name: str, generated: str, whole: str) -> None:
        path = self._folder / name
        if whole:
            storage.write_private(path, f"{whole}\n".encode())
        else:
            path.unlink(missing_ok=True)
            with suppress(OSError):  # a skill's folder goes with it, unless it holds more
                path.parent.rmdir()
        self._store.execute("INSERT OR REPLACE INTO generated VALUES (?, ?)", (name, generated))


def read(path: Path) -> str:
    return storage.read_text(path).strip("\n") if path.exists() else ""


def remove_all(folder: Path) -> None:
    for name in (SUMMARY, HANDBOOK):
        (folder / name).unlink(missing_ok=True)
    for name in (SESSIONS, SKILLS):
        with suppress(FileNotFoundError):
            shutil.rmtree(folder / name)
