"""The kinds of subagent that `agents/*.md` define, and the tools that each gets."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import Struct

from omp.agent.tool import Tool
from omp.base import paths
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.features.subagents.task import OTHER_TOOLS, Kind
from omp.workspace.sources import frontmatter
from omp.workspace.sources.claude import agents, tools
from omp.workspace.sources.frontmatter import as_list
from omp.workspace.sources.inventory import Inventory, Unused
from omp.workspace.sources.places import Folder, folders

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


def from_files(project: Project, inventory: Inventory) -> dict[str, Kind]:
    return inventory.collect(folders(project, "agents", *OTHER_TOOLS), _read)


def allows(kind: Kind, tool: Tool[Any]) -> bool:
    edits_files = tool.tier == "write" and tool.name != "write"
    if _names(kind.disallowed_tools, tool) or (edits_files and "edit" in kind.disallowed_tools):
        return False
    if kind.tools is None:
        return not (kind.read_only and tool.tier == "write")
    if tool.name == "ast_grep":  # a guard for `grep` covers it, but who lists `grep` has not asked for it
        return any(tools.is_named(pattern, (tool.name,)) for pattern in kind.tools)
    return _names(kind.tools, tool)


def missing_tools(kind: Kind, available: Iterable[Tool[Any]]) -> list[str]:
    """Those that it asks for and cannot have."""
    there = [tools.names_of(tool.name, tool.remote) for tool in available]
    there += (tools.names_of(name, None) for name in _ALWAYS_THERE)
    return sorted(name for name in kind.tools or () if not any(tools.is_named(name, each) for each in there))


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
    wanted, allowed_calls = _tool_names(header.tools or "")
    wanted |= {call.partition("(")[0].lower() for call in allowed_calls}
    if skills:
        wanted |= {"skill"}
    disallowed, forbidden_calls = _tool_names(header.disallowed_tools)
    in_other_tool = folder.path.parent != paths.home() and folder.path.parent.name != ".omp"
    return Kind(
        name,
        header.description or body.partition("\n")[0].lstrip("# "),
        body,
        None if header.tools is None else wanted,
        agents.model_of(header.model, in_other_tool=in_other_tool),
        read_only=header.read_only or header.permission_mode == "plan",
        from_project=folder.project is not None,
        disallowed_tools=disallowed,
        allowed_calls=allowed_calls,
        forbidden_calls=forbidden_calls,
        caveat=_caveat(header),
    )


def _tool_names(listed: str | list[str]) -> tuple[frozenset[str], tuple[str, ...]]:
    """The plain names, and the entries with a limit in brackets, one for each limit.

    `Read Grep` is written as well as `Read, Grep`, and `All tools` for no limit.
    """
    text = ", ".join(as_list(listed))
    if text.lower() in ("all", "all tools", "inherit"):
        return frozenset("*"), ()
    entries = re.findall(r"([^\s,()]+)(?: ?\(((?:[^()]|\([^()]*\))*)\))?", text)
    plain = frozenset(name.lower() for name, limits in entries if limits.strip() in ("", "*"))
    limited = (entry for entry in entries if entry[0].lower() not in plain)
    return plain, tuple(f"{name}({limit})" for name, limits in limited for limit in as_list(limits))


def _caveat(header: Header) -> str:
    unheeded = []
    if header.hooks:
        unheeded.append("`hooks`")
    if isinstance(header.mcp_servers, dict) or any(isinstance(s, dict) for s in _listed(header.mcp_servers)):
        unheeded.append("the servers that `mcpServers` defines")
    return f"it is loaded without {' and '.join(unheeded)}" if unheeded else ""


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
