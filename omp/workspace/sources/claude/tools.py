"""Claude Code's names for tools and their arguments, which rules, hooks, agents and transcripts use."""

import os
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec import Struct

from omp.workspace.sources import patches

Json = dict[str, Any]

NAMES = {
    "bash": ("Bash",),
    "read": ("Read", "NotebookRead"),
    "write": ("Write",),
    "edit": ("Edit", "MultiEdit", "NotebookEdit"),
    "apply_patch": ("Edit", "MultiEdit", "NotebookEdit"),
    "glob": ("Glob", "LS"),
    "grep": ("Grep",),
    "ast_grep": ("Grep",),
    "fetch": ("WebFetch",),
    "web_search": ("WebSearch",),
    "task": ("Agent", "Task"),
    "skill": ("Skill",),
    "todo": ("TodoWrite", "TodoRead", "TaskCreate", "TaskUpdate", "TaskList", "TaskGet"),
    "job": ("TaskOutput", "TaskStop", "BashOutput", "KillShell", "KillBash"),
    "ask": ("AskUserQuestion",),
    "propose_plan": ("ExitPlanMode",),
    "find_tools": ("ToolSearch",),
    "message": ("SendMessage",),
    "lsp": ("LSP",),
    "mcp__resources": ("ReadMcpResourceTool", "ListMcpResourcesTool"),
}
"""For each of omp's tools, what Claude Code calls it now, and then its other and older names."""

EVERY_NAME = [name for ours, theirs in NAMES.items() for name in (ours, *theirs)]
WITHOUT_COUNTERPART = frozenset(
    {"powershell", "slashcommand", "enterplanmode", "enterworktree", "exitworktree", "monitor", "cd"}
    | {"croncreate", "crondelete", "cronlist", "schedulewakeup", "teamcreate", "teamdelete", "workflow"}
)
AGENT_TYPES = {"worker": "general-purpose", "scout": "Explore"}

_FIELDS = {
    "bash": {
        "background": "run_in_background",
        "reason": "description",
        "unconfined": "dangerouslyDisableSandbox",
    },
    "read": {"path": "file_path"},
    "write": {"path": "file_path"},
    "edit": {"path": "file_path"},
    "grep": {"ignore_case": "-i"},
    "skill": {"name": "skill"},
}


class Call(Struct, frozen=True):
    """A call as Claude Code would have made it."""

    names: tuple[str, ...]
    """Claude Code's first, and omp's last."""
    input: Json

    @property
    def stands_for_one_file(self) -> bool:
        """Whether omp's call is neither `edit` nor `write`, and may change other files too."""
        return self.names[0] in ("Edit", "Write") and self.names[-1] not in ("edit", "write")

    @property
    def stands_for_job_input(self) -> bool:
        return self.names == ("Bash", "job")


def calls(
    tool: str, remote: tuple[str, str] | None, arguments: Json, writes: tuple[Path, ...], cwd: Path
) -> list[Call]:
    """One call of omp's is several there if it starts several subagents or changes several files."""
    names = names_of(tool, remote)
    if tool == "task" and arguments["tasks"]:
        return [Call(names, _agent_input(assignment)) for assignment in arguments["tasks"]]
    if tool == "job" and arguments["action"] == "write":  # a job may run whatever is typed into it
        return [Call(names, arguments), Call(("Bash", tool), {"command": arguments["text"]})]
    if tool == "apply_patch":
        each_file = [_patch_call(section, cwd) for section in patches.sections(arguments["input"])]
        return each_file or [Call(names, arguments)]
    if writes and tool not in ("write", "edit"):
        change = {
            "old_string": arguments.get("pattern") or arguments.get("symbol", ""),
            "new_string": arguments.get("rewrite") or arguments.get("new_name", ""),
        }
        return [Call((*NAMES["edit"], *names), {"file_path": str(path), **change}) for path in writes]
    fields = _FIELDS.get(tool, {})
    given = {fields.get(key, key): value for key, value in arguments.items() if value is not None}
    for key in ("file_path", "path"):
        if tool in NAMES and isinstance(given.get(key), str):
            given[key] = _absolute(given[key], cwd)
    if tool == "bash" and "timeout" in given:
        given["timeout"] *= 1000
    if tool == "edit":
        given = _as_one_edit(given)
    return [Call(names, given)]


def own_arguments(tool: str, given: Mapping[str, Any]) -> Json:
    """Claude Code's input fields as the arguments of omp's tool."""
    fields = {theirs: ours for ours, theirs in _FIELDS.get(tool, {}).items()}
    arguments = {fields.get(key, key): value for key, value in given.items()}
    if tool == "bash" and isinstance(arguments.get("timeout"), int | float):
        arguments["timeout"] /= 1000
    return arguments


def names_of(tool: str, remote: tuple[str, str] | None) -> tuple[str, ...]:
    if remote:
        return (re.sub(r"[^A-Za-z0-9_-]", "_", "__".join(("mcp", *remote))), tool)
    return (*NAMES.get(tool, ()), tool)


def is_named(pattern: str, names: tuple[str, ...]) -> bool:
    """Whether a name or a glob, in any letter case, is one of a tool's. `mcp__github` means all of its."""
    globs = [pattern.lower()]
    if pattern.startswith("mcp__") and pattern.count("__") == 1:
        globs.append(f"{pattern.lower()}__*")
    return any(fnmatchcase(name.lower(), glob) for name in names for glob in globs)


def _patch_call(section: patches.Section, cwd: Path) -> Call:
    path = _absolute(section.path, cwd)
    new = "\n".join(section.new)
    if section.creates:
        return Call(("Write", "apply_patch"), {"file_path": path, "content": f"{new}\n"})
    change = {"file_path": path, "old_string": "\n".join(section.old), "new_string": new}
    return Call(names_of("apply_patch", None), change)


def _absolute(path: str, cwd: Path) -> str:
    return os.path.normpath(cwd / os.path.expanduser(path))


def _agent_input(assignment: Json) -> Json:
    agent = assignment["agent"].strip().lower() or "worker"
    given = {
        "prompt": assignment["task"],
        "description": assignment["task"][:60],
        "subagent_type": AGENT_TYPES.get(agent, agent),
    }
    if assignment["isolated"]:
        given["isolation"] = "worktree"
    return given


def _as_one_edit(given: Json) -> Json:
    """A script that reads only `new_string` must still see all the new text."""
    edits = given.pop("edits", [])
    if not edits:
        return given
    changes = [given, *edits]
    old = [change["old_string"] for change in changes if "old_string" in change]
    new = [change["new_string"] for change in changes if "new_string" in change]
    new += (line for edit in edits for line in edit.get("lines", ()))
    return given | {"old_string": "\n".join(old), "new_string": "\n".join(new), "edits": edits}
