"""A command for the sandbox, with what it has been granted, and what became of it."""

from pathlib import Path

from msgspec import Struct, field

from omp.workspace.running.sandbox.policy import Policy
from omp.workspace.running.sandbox.survey import Findings


class Extras(Struct, frozen=True):
    """What the user has granted by answering a question. Paths are real."""

    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()


class Order(Struct, frozen=True):
    command: str
    cwd: Path
    env: dict[str, str] = {}
    """Set on top of the user's variables."""
    read_only: bool = False
    readable: tuple[Path, ...] = ()
    """More folders that any tool may read, such as those of skills."""
    extras: Extras = Extras()
    git: dict[Path, frozenset[str]] = {}
    """The work trees in which it names git, each with the verbs by which it may change the history."""


class Trace(Struct):
    """Filled in as the command runs."""

    is_job: bool = False
    """No call waits for it any more."""
    policy: Policy | None = None
    found: Findings = field(default_factory=Findings)
    secrets: list[str] = []
    """The project's files that it could not read."""
    exposed: list[str] = []
    """Those that were saved while it ran, and could not be hidden from it."""
    unseen_changes: list[str] = []
    """The secret files that differ from git's index, which git could not see."""
    withheld_variables: list[str] = []
    not_kept: list[str] = []
    """Which of its changes to the repository were dropped, and why."""
    leaves_git_unfinished: bool = False
