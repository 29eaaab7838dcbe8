"""For `omp doctor`: which files are loaded from where, and why the others are not."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from omp.base import paths
from omp.base.project import Project
from omp.base.settings.layers import Settings
from omp.base.text import count
from omp.features.hooks.settings import CLAUDE_HOOKS, EXTENSIONS, HOOKS
from omp.features.mcp import config as mcp
from omp.features.rules import extension as rule_places
from omp.features.rules import loading as rules
from omp.features.skills import extension as skill_places
from omp.features.skills import library, templates
from omp.features.subagents import definitions
from omp.workspace.search.files import list_files
from omp.workspace.sources import guidance, unsupported
from omp.workspace.sources.claude import settings as claude_settings
from omp.workspace.sources.inventory import Inventory


class Line(NamedTuple):
    area: str
    text: str
    is_problem: bool = False


async def lines(settings: Settings, cwd: Path) -> list[Line]:
    project = settings.project
    files = [Path(name) for name in await list_files(project.root, "")] if project.git_dir else []
    found = list(_instructions(project, cwd, files))
    inventories = {noun: Inventory() for noun in ("rule", "skill", "command", "agent")}
    rules.load(settings, rule_places.usual_folders(project), inventories["rule"])
    for subfolder in _with_own_rules(files):
        rules.load(
            settings, rule_places.nested_folders(project, project.root / subfolder), inventories["rule"]
        )
    library.load(settings, skill_places.skill_folders(project), inventories["skill"])
    templates.load(skill_places.command_folders(project), set(), inventories["command"])
    definitions.from_files(project, inventories["agent"])
    for noun, inventory in inventories.items():
        found += _definitions(noun, inventory, project.root)
    return [*found, *_guards(settings, cwd), *_servers(project)]


def _instructions(project: Project, cwd: Path, files: list[Path]) -> Iterator[Line]:
    problems: list[str] = []
    loaded = guidance.texts(project, cwd, guidance.INSTRUCTIONS, problems.append)
    if loaded:
        yield Line("instructions", f"Loaded: {', '.join(paths.display(p, project.root) for p in loaded)}")
    deeper = [
        f
        for f in files
        if f.name in guidance.INSTRUCTIONS and not cwd.is_relative_to(project.root / f.parent)
    ]
    if later := [str(file) for file in deeper if project.root / file not in loaded]:
        yield Line("instructions", f"Loaded when work reaches their folder: {', '.join(sorted(later))}")
    for name in (*guidance.INSTRUCTIONS, *guidance.STAND_INS):
        path = project.root / name
        if path.is_file() and path not in loaded and not any(str(path) in problem for problem in problems):
            yield Line(
                "instructions", f"Not used: {name}, since it is empty, a copy, or AGENTS.md takes its place."
            )
    yield from (Line("instructions", problem, True) for problem in problems)


def _with_own_rules(files: list[Path]) -> list[str]:
    marks = [f"/{name}/" for name in rule_places.NESTED]
    return sorted({str(file).partition(mark)[0] for file in files for mark in marks if mark in str(file)})


def _definitions(noun: str, inventory: Inventory, root: Path) -> Iterator[Line]:
    area = f"{noun}s"
    for folder, group in groupby(inventory.entries, lambda entry: entry.folder):
        entries = list(group)
        if names := [entry.name for entry in entries if entry.state == "loaded"]:
            yield Line(area, f"{len(names):,} from {paths.display(folder, root)}: {', '.join(names)}")
        unused: dict[str, list[str]] = {}
        for entry in entries:
            place = paths.display(entry.path, root)
            if entry.state == "unused":
                unused.setdefault(entry.remark, []).append(place)
            elif entry.state == "skipped":
                yield Line(area, f"Skipped {entry.remark}", True)
            elif entry.remark:
                yield Line(area, f"{place}: {entry.remark}.", True)
        yield from (Line(area, f"Not used ({why}): {', '.join(places)}") for why, places in unused.items())


def _guards(settings: Settings, cwd: Path) -> Iterator[Line]:
    for source, hooks in settings.each(HOOKS):
        yield Line("guards", f"{count(len(hooks), 'hook')} from the {source}'s settings.")
    for source, names in settings.each(EXTENSIONS):
        if names:
            yield Line("guards", f"Extensions from the {source}'s settings: {', '.join(names)}")
    files = claude_settings.load(settings.project, cwd)
    for file in files:
        place = paths.display(file.path, settings.project.root)
        in_force = [
            count(len(file.rules[kind]), f"{kind} rule") for kind in ("deny", "ask") if file.rules[kind]
        ]
        needing_trust = [count(len(file.rules["allow"]), "allow rule")] if file.rules["allow"] else []
        runs_hooks = settings[CLAUDE_HOOKS] and not claude_settings.has_hooks_disabled(file, files)
        if file.hooks and runs_hooks:
            needing_trust.append(count(len(file.hooks), "hook"))
        elif file.hooks:
            yield Line("guards", f"The hooks of {place} are turned off.")
        if settings.trusted or not file.shared:
            in_force += needing_trust
        elif needing_trust:
            yield Line(
                "guards", f"{place}: {' and '.join(needing_trust)} will apply after `omp trust`.", True
            )
        if in_force:
            yield Line("guards", f"From {place}: {', '.join(in_force)}.")
        if file.unused:
            yield Line("guards", f"Not used in {place}: {', '.join(file.unused)}")
        if file.warning:
            yield Line("guards", file.warning, True)
    if notice := unsupported.notice(settings.project, unsupported.GUARDS | unsupported.OTHERS):
        yield Line("guards", notice, True)
    if notice := unsupported.notice_of_users_guards():
        yield Line("guards", notice, True)


def _servers(project: Project) -> Iterator[Line]:
    """Read, but not started."""
    configured = mcp.load(project)
    enabled = (server for server in configured.servers.values() if server.enabled)
    for source, servers in groupby(enabled, lambda server: server.source):
        if source:
            yield Line(
                "mcp", f"From {paths.display(source, project.root)}: {', '.join(s.name for s in servers)}"
            )
    yield from (Line("mcp", problem, True) for problem in configured.problems)
