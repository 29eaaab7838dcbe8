"""The terms in which a call is judged."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from omp.workspace.running.sandbox.confinement import Confinement

Tier = Literal["read", "write", "exec"]
Mode = Literal["default", "plan"]
"""In `plan`, nothing may be changed."""


class Access(Struct, frozen=True):
    """What one call would do. It is worked out once: approval judges it, and the tool then keeps to it."""

    tier: Tier
    reads: tuple[Path, ...] = ()
    writes: tuple[Path, ...] = ()
    """Both with links resolved."""
    command: str | None = None
    cwd: Path | None = None
    """Where the command starts, if not in the session's folder."""
    confinement: Confinement = Confinement.NONE
    """Where the command would run."""
    purpose: str = ""
    """The model's reason for the call, which a question shows."""
    harmless: bool = False
    """It needs consent, yet changes nothing, so a read-only session may ask for it."""
    scope: str = ""
    """What "always" allows besides the tool's name, such as a host."""


Grant = tuple[str, str]
"""A kind, such as `command`, `read`, `write` or `tool`, and what is allowed: a pattern, a path or a name."""


class Concern(Struct, frozen=True):
    """Why a call must ask."""

    reason: str
    """In words that follow "Allow this?", such as `it would write ~/x, which is outside the project`."""
    grants: tuple[Grant, ...] = ()
    """What an answer of "always" would allow. Once all are granted, the concern is settled."""
    remedy: str = "pass `--approval-mode yolo`"
    insists: bool = False
    """It asks in every approval mode, as a rule of the user's own does."""
