"""How a session is to be opened."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

if TYPE_CHECKING:
    from omp.agent.host import Host


class Options(Struct, frozen=True, kw_only=True):
    cwd: Path
    flags: dict[str, Any] = {}
    """Settings from the command line, by key."""
    model: str = ""
    resume: Path | None = None
    session_id: str = ""
    """For a new session that a front end already knows by an id."""
    save: bool = True
    max_turns: int | None = None
    max_cost: float | None = None
    raw_sse: str | None = None
    plan: bool = False
    mcp_servers: dict[str, Any] = {}
    """Servers that the front end brings along, in the `mcpServers` format."""
    parent: "Host | None" = None
    """For a helper agent: the session whose settings, client and read-only state it shares."""
    tools: frozenset[str] | None = None
    """If given, the only tools on offer."""
    instructions: str = ""
    """Added to the system prompt."""
