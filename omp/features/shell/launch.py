"""A command, and how it is to run."""

from pathlib import Path

from msgspec import Struct

UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "NO_COLOR": "1",
}


class Launch(Struct, frozen=True):
    command: str
    cwd: Path
    timeout: float | None = None
    confined: bool = False
    read_only: bool = False
    background: bool = False
