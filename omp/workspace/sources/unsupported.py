"""Files in which other agents keep guards and settings that omp does not apply."""

import os

from omp.base import paths
from omp.base.project import Project
from omp.workspace.sources.places import home_of

_HOOKS = "omp runs its own hooks and Claude Code's"
_RULES = "put such rules in `bash.deny` or .claude/settings.json"
_SETTINGS = "settings go in .omp/config.yml, and MCP servers in .mcp.json"
GUARDS = {
    ".cursor/hooks.json": _HOOKS,
    ".codex/hooks.json": _HOOKS,
    ".github/hooks": _HOOKS,
    ".omp/hooks/pre": _HOOKS,
    ".omp/hooks/post": _HOOKS,
    ".cursor/cli.json": _RULES,
    ".codex/rules": _RULES,
    ".cursorignore": "deny `Read(PATH)` in .claude/settings.json instead",
}
OTHERS = {
    ".codex/agents": "an agent is a Markdown file here",
    ".codex/config.toml": _SETTINGS,
    ".gemini/settings.json": _SETTINGS,
    ".omp/settings.json": _SETTINGS,
    ".github/agents": "agents go in .omp/agents",
    ".github/prompts": "commands go in .omp/commands",
    ".windsurf/rules": "rules go in .omp/rules",
    ".windsurfrules": "instructions go in AGENTS.md",
    ".clinerules": "instructions go in AGENTS.md",
}
_USERS_GUARDS = {
    ".cursor": {"hooks.json": _HOOKS},
    ".codex": {"hooks.json": _HOOKS, "rules": _RULES},
}


def notice(project: Project, reasons: dict[str, str]) -> str:
    """One line that names those which the project has; empty if it has none."""
    root = str(project.root)
    found = [f"{name} ({why})" for name, why in reasons.items() if os.path.exists(f"{root}/{name}")]
    return f"Not in force here: {'; '.join(found)}." if found else ""


def notice_of_users_guards() -> str:
    places = {home_of(tool) / name: why for tool, own in _USERS_GUARDS.items() for name, why in own.items()}
    found = [f"{paths.display(path)} ({why})" for path, why in places.items() if os.path.exists(path)]
    return f"Not in force in omp: {'; '.join(found)}." if found else ""
