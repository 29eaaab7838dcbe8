"""What a run leaves for the program that asked for it."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from omp.agent.events import Outcome
from omp.base.errors import OmpError
from omp.llm.messages import Usage


class Result(Struct, frozen=True, kw_only=True):
    text: str
    """The model's last reply; if a command asked for none, that command's output."""
    data: Any = None
    """With an output schema: that reply, validated and decoded."""
    outcome: Outcome
    usage: Usage
    """Of this run, with its subagents and background calls."""
    changed_files: tuple[Path, ...]
    warnings: tuple[str, ...]
    """What the user of a terminal would have been warned of, such as a denied call."""
    session_id: str


class RunFailed(OmpError):
    """The work is unfinished. `result` says what was spent and changed until then."""

    def __init__(self, message: str, result: Result) -> None:
        super().__init__(message)
        self.result = result
