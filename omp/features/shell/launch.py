"""A command, and how it is to run."""

from pathlib import Path

from msgspec import Struct

LAST_JOB = "job"
"""The type of the log's entry for each job's number."""
UNATTENDED = {
    "CI": "true",  # test runners then run once, and do not watch
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GH_PAGER": "cat",
    "MANPAGER": "cat",
    "PSQL_PAGER": "cat",
    "SYSTEMD_PAGER": "cat",
    "AWS_PAGER": "",
    "PYTHONUNBUFFERED": "1",  # or a program that is still running would seem to have said nothing
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
}
"""Without NO_COLOR: tests pass as they do in CI, and those of a program's colours would fail with it."""


class Launch(Struct, frozen=True):
    command: str
    cwd: Path
    timeout: float | None = None
    confined: bool = False
    read_only: bool = False
    background: bool = False
    """It starts as a job, and takes input."""
    terminal: bool = False
    needs: tuple[str, ...] = ()
    """Paths that the sandbox would hide or guard, and the model asks for."""
    reason: str = ""
