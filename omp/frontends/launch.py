"""How the command line asks a front end to begin."""

from typing import TYPE_CHECKING, Any

from msgspec import Struct

from omp.agent.options import Options

if TYPE_CHECKING:
    from omp.api.runtime import Runtime


class Launch(Struct, frozen=True):
    options: Options
    flags: dict[str, Any] = {}
    """Settings by key."""
    max_cost: float | None = None
    raw_sse: str | None = None

    def runtime(self) -> "Runtime":
        from omp.api.runtime import Runtime  # it brings every feature, and the prompt must not wait for that

        return Runtime(self.flags, max_cost=self.max_cost, raw_sse=self.raw_sse)
