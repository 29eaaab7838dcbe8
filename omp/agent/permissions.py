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
    confinement: Confinement = Confinement.NONE
    """Where the command would run."""
    harmless: bool = False
    """It needs consent, yet changes nothing, so a read-only session may ask for it."""
    scope: str = ""
    """What "always" allows besides the tool's name, such as a host."""
