"""How a session is to be opened."""

import os
from pathlib import Path
from typing import Any

from msgspec import Struct

from omp.agent.tool import Tool
from omp.base.errors import OmpError


class Options(Struct, frozen=True, kw_only=True):
    cwd: Path
    added_folders: tuple[Path, ...] = ()
    """Real paths in which the agent may work as it does in the project."""
    model: str = ""
    resume: Path | None = None
    session_id: str = ""
    """For a new session that a front end already knows by an id."""
    save: bool = True
    max_turns: int | None = None
    max_seconds: float | None = None
    """Both limits are for one run."""
    plan: bool = False
    read_only: bool = False
    """For good, unlike plan mode."""
    mcp_servers: dict[str, Any] = {}
    """Servers that the front end brings along, in the `mcpServers` format."""
    tools: frozenset[str] | None = None
    """If given, the only tools on offer."""
    withheld_tools: frozenset[str] = frozenset()
    functions: tuple[Tool[Any], ...] = ()
    """The tools of a program that embeds omp."""
    output_schema: dict[str, Any] | None = None
    """The JSON Schema that each answer must fit."""
    prompts_approve: bool = True
    """Whether naming a file in a prompt approves reading it. A program may pass on a stranger's words."""
    instructions: str = ""
    """Added to the system prompt."""

    def allows(self, tool: str) -> bool:
        return tool not in self.withheld_tools and (self.tools is None or tool in self.tools)


def real_folder(name: str | os.PathLike[str]) -> Path:
    folder = Path(os.path.realpath(os.path.expanduser(name)))
    if not folder.is_dir():
        raise OmpError(f"{os.fspath(name)} is not a folder.")
    return folder
