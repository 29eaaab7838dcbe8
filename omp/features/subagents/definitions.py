"""The kinds of subagent: three bundled ones, and those in `agents/*.md`."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from msgspec import Struct

from omp.agent.tool import Tool
from omp.base import paths
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.workspace.sources import frontmatter
from omp.workspace.sources.claude import agents, tools
from omp.workspace.sources.frontmatter import Folder, as_list
from omp.workspace.sources.inventory import Inventory, Unused

DEFAULT = "worker"
OTHER_TOOLS = (".agents", ".claude", ".cursor")
_ALWAYS_THERE = ("ask", "message")


class Header(Struct, frozen=True):
    name: str = ""
    description: str = ""
    tools: str | list[str] | None = None
    disallowed_tools: str | list[str] = ""
    model: str = ""
    """A selector, a role such as `@smol`, or `inherit`."""
    read_only: bool = False
    permission_mode: str = ""
    skills: str | list[str] = ""
    hooks: Any = None
    mcp_servers: Any = None


class Kind(Struct, frozen=True):
    name: str
    description: str
    instructions: str = ""
    """Empty for a bundled kind, whose prompt is `NAME.md` in this folder."""
    tools: frozenset[str] | None = None
    """By omp's names or Claude Code's."""
    model: str = ""
    read_only: bool = False
    from_project: bool = False
    disallowed_tools: frozenset[str] = frozenset()
    caveat: str = ""

    @property
    def inherits_model(self) -> bool:
        return self.model == agents.INHERIT

    @property
    def is_restricted(self) -> bool:
        return self.tools is not None or self.read_only or bool(self.disallowed_tools)

    def allows(self, tool: Tool[Any]) -> bool:
        edits_files = tool.tier == "write" and tool.name != "write"
        if _names(self.disallowed_tools, tool) or (edits_files and "edit" in self.disallowed_tools):
            return False
        if self.tools is None:
            return not (self.read_only and tool.tier == "write")
        if tool.name == "ast_grep":  # a guard for `grep` covers it, but who lists `grep` has not asked for it
            return any(tools.is_named(pattern, (tool.name,)) for pattern in self.tools)
        return _names(self.tools, tool)

    def missing(self, available: Iterable[Tool[Any]]) -> list[str]:
        """The tools that it asks for and cannot have."""
        there = [tools.names_of(tool.name, tool.remote) for tool in available]
        there += (tools.names_of(name, None) for name in _ALWAYS_THERE)
        return sorted(
            name for name in self.tools or () if not any(tools.is_named(name, each) for each in there)
        )


BUNDLED = (
    Kind(DEFAULT, "the default; does any work"),
    Kind("scout", "read-only; finds and explains code", read_only=True),
    Kind("reviewer", "read-only; finds faults in a change", read_only=True),
)


def load(project: Project, warn: Callable[[str], None]) -> dict[str, Kind]:
    """The project's kinds hide the user's of the same name, and those hide the bundled ones."""
    return {kind.name: kind for kind in BUNDLED} | from_files(project, Inventory(warn))


def from_files(project: Project, inventory: Inventory) -> dict[str, Kind]:
    return inventory.collect(frontmatter.folders(project, "agents", *OTHER_TOOLS), _read)


def _names(patterns: Iterable[str], tool: Tool[Any]) -> bool:
    return any(tools.is_named(pattern, tools.names_of(tool.name, tool.remote)) for pattern in patterns)


def _read(folder: Folder, path: Path) -> Kind:
    header, body = frontmatter.read(path, Header)
    if header == Header() and (path.parent != folder.path or path.stem.lower() == "readme"):
        raise Unused("without front matter it is taken for documentation")
    name = "-".join((header.name or path.stem).lower().replace(":", " ").split())
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise OmpError(f"{path}: a name has up to 64 letters, digits, dots and dashes.")
    if not body:
        raise OmpError(f"{path}: it has no instructions. Write them below the front matter.")
    if isinstance(header.hooks, dict) and header.hooks.get("PreToolUse"):
        raise OmpError(f"{path}: omp runs no hooks from an agent's file, so this one would lack its guard.")
    if skills := as_list(header.skills):
        body = f"{body}\n\nBegin by loading these skills: {', '.join(skills)}."
    wanted = None if header.tools is None else _tool_names(header.tools)
    if wanted is not None and skills:
        wanted |= {"skill"}
    in_other_tool = folder.path.parent != paths.home() and folder.path.parent.name != ".omp"
    return Kind(
        name,
        header.description or body.partition("\n")[0].lstrip("# "),
        body,
        wanted,
        agents.model_of(header.model, in_other_tool=in_other_tool),
        read_only=header.read_only or header.permission_mode == "plan",
        from_project=folder.project is not None,
        disallowed_tools=_tool_names(header.disallowed_tools),
        caveat=_caveat(header),
    )


def _tool_names(listed: str | list[str]) -> frozenset[str]:
    """`Read Grep` is written as well as `Read, Grep`, and `All tools` for no limit."""
    names = [re.sub(r"(?s)\(.*\)", "", item).lower() for item in as_list(listed)]
    if names in (["all"], ["all tools"], ["inherit"]):
        return frozenset("*")
    return frozenset(word for name in names for word in name.split())


def _caveat(header: Header) -> str:
    unheeded = []
    if header.hooks:
        unheeded.append("`hooks`")
    if isinstance(header.mcp_servers, dict) or any(isinstance(s, dict) for s in _listed(header.mcp_servers)):
        unheeded.append("the servers that `mcpServers` defines")
    if any("(" in name.replace("(*)", "") for name in as_list(header.tools or "")):
        unheeded.append("the limits in brackets in `tools`")
    return f"it is loaded without {' and '.join(unheeded)}" if unheeded else ""


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
