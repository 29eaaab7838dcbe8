"""How far each stage has read this project's sessions."""

import os
from typing import Literal

from msgspec import Struct

from omp.base.project import Project
from omp.features.memory.local.store import Store
from omp.features.memory.settings import BACKENDS

Stage = Literal["index", "extract"]
REMEMBERED_WHILE = ("", *BACKENDS)
"""Sessions from before memory was chosen count; what was said after it was switched off does not."""


class Reading(Struct, frozen=True):
    size: int = -1
    through: str = ""
    """The time of the last turn that was taken."""
    failures: int = 0


def session_sizes(project: Project) -> dict[str, int]:
    """By file name. Looking costs a `stat` each, and none of the agent's imports."""
    sizes = {}
    try:
        for file in os.scandir(project.state("sessions")):
            if file.name.endswith(".jsonl") and file.is_file():
                sizes[file.name] = file.stat().st_size
    except FileNotFoundError:
        pass
    return sizes


def source_of(session: str) -> str:
    """The end of the id, which `omp sessions show` takes."""
    return f"session {session.removesuffix('.jsonl')[-12:]}"


def load(store: Store, stage: Stage) -> dict[str, Reading]:
    rows = store.execute("SELECT session, size, through, failures FROM readings WHERE stage = ?", (stage,))
    return {session: Reading(*rest) for session, *rest in rows}


def unread(known: dict[str, Reading], sizes: dict[str, int]) -> list[str]:
    """The sessions that have grown since, oldest first."""
    return sorted(name for name, size in sizes.items() if name not in known or known[name].size != size)


def save(store: Store, stage: Stage, session: str, reading: Reading) -> None:
    values = (stage, session, reading.size, reading.through, reading.failures)
    store.execute("INSERT OR REPLACE INTO readings VALUES (?, ?, ?, ?, ?)", values)
