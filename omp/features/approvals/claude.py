"""The permission rules of Claude Code's settings, applied to omp's calls."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from omp.agent.host import Host
from omp.agent.permissions import Concern, Grant
from omp.agent.tool import ToolUse
from omp.base import paths
from omp.base.errors import OmpError
from omp.base.text import clean
from omp.workspace import trust
from omp.workspace.running.sandbox.confinement import Confinement
from omp.workspace.sources import claude, notices

if TYPE_CHECKING:
    from omp.workspace.sources.claude.permissions import Rule
    from omp.workspace.sources.claude.settings import SettingsFile
    from omp.workspace.sources.claude.tools import Call

_NEVER_GRANTED = {".git", ".omp", ".claude"}


class ClaudeRules:
    """`deny` and `ask`, which hold without trust and in every approval mode."""

    def __init__(self, host: Host, parent: "ClaudeRules | None") -> None:
        self._host = host
        self._rules: dict[tuple[str, Path, str], Rule] = parent._rules if parent else {}
        """All that the session has seen, so that a command cannot lift one by changing the file."""

    def report_faults(self) -> None:
        for file in self._take_in():
            if not file.warning:
                continue
            if file.lacks_guards or notices.is_news(f"{file.warning} {self._host.settings.trusted}"):
                self._host.warn(file.warning)

    async def concerns(self, use: ToolUse) -> Iterable[Concern]:
        self._take_in()
        if not self._rules:
            return ()
        folders = _folders(self._host)
        calls = _calls(self._host, use)
        read, changed = self._files_of(use, calls)
        swept = await self._files_swept(use)
        concerns = []
        for (behaviour, _, _), rule in self._rules.items():
            targets = changed
            if rule.about_reading:
                is_blind_edit = behaviour == "deny" and use.access.command is None
                targets = read + changed if is_blind_edit else read
            by_path = rule.about_paths and any(rule.covers_path(path, folders) for path in targets)
            place = paths.display(rule.origin, self._host.settings.project.root)
            subject = "this call"
            advice = ""
            if not by_path and not any(rule.covers(call, folders) for call in calls):
                found = rule.first_covered(swept, folders) if _guards_reading(rule) else None
                if found is None:
                    continue
                name = clean(paths.display(found, self._host.cwd))
                subject = f"reading {name}, which this command would show or copy"
                advice = " Name narrower folders, or exclude such files. The grep tool leaves them out."
            if behaviour == "deny":
                raise OmpError(f"Denied: `{rule.text}` in {place} forbids {subject}.{advice}")
            reason = f"the rule `{rule.text}` in {place} names {subject}"
            concerns.append(Concern(reason, remedy=f"change {place}", insists=True))
        return concerns

    async def _files_swept(self, use: ToolUse) -> list[str]:
        access = use.access
        if access.command is None or not any(map(_guards_reading, self._rules.values())):
            return []
        from omp.workspace.running.shell.sweeps import files_swept

        found = await files_swept(access.command, access.cwd or self._host.cwd)
        if access.confinement is not Confinement.SANDBOX:
            return found
        return [name for name in found if not _is_hidden(name)]

    def _take_in(self) -> "list[SettingsFile]":
        files = _files(self._host)
        for file in files:
            for behaviour in ("deny", "ask"):
                self._rules |= {(behaviour, file.path, rule.text): rule for rule in file.rules[behaviour]}
        return files

    def _files_of(self, use: ToolUse, calls: "list[Call]") -> tuple[list[Path], list[Path]]:
        """What the call reads and changes, by real paths and as it spells them."""
        access = use.access
        if access.command is not None and any(rule.about_paths for rule in self._rules.values()):
            from omp.workspace.running.shell.mentions import files_named

            return files_named(access.command, access.cwd or self._host.cwd)
        changed = list(access.writes)
        if changed:
            changed += (Path(call.input["file_path"]) for call in calls if "file_path" in call.input)
        return list(access.reads), changed


def grants(host: Host, use: ToolUse) -> Iterator[Grant]:
    """What `allow` rules, or a hook's consent, grant for this one call. A project's rules need trust."""
    files = [file for file in _files(host) if file.rules["allow"]]
    # Asked afresh, since a command may have written the file a moment ago.
    if any(file.shared for file in files) and not trust.is_trusted(host.settings.project):
        files = [file for file in files if not file.shared]
    rules = [rule for file in files for rule in file.rules["allow"]]
    access = use.access
    if access.command is not None:
        # To allow every command is not to give up the sandbox.
        leaves_sandbox = access.confinement is Confinement.LEFT
        if use.approved and not leaves_sandbox:
            yield ("exact command", access.command)
        for pattern in filter(None, (rule.command_pattern for rule in rules)):
            if pattern.strip("* ") or not leaves_sandbox:
                yield ("command", pattern)
    elif use.approved or (rules and _cover_call(rules, host, use)):
        yield ("tool", f"{use.tool.name} {access.scope}".rstrip())
    path_rules = [rule for rule in rules if rule.about_paths]
    yield from _path_grants("read", access.reads, path_rules, host)
    yield from _path_grants("write", access.writes, [r for r in path_rules if not r.about_reading], host)


def _is_hidden(path: str) -> bool:
    """By the sandbox itself."""
    return paths.has_secret_name(os.path.basename(path)) and paths.is_secret(path)


def _guards_reading(rule: "Rule") -> bool:
    return rule.about_paths and rule.about_reading


def _cover_call(rules: "list[Rule]", host: Host, use: ToolUse) -> bool:
    return all(any(rule.covers(call, _folders(host)) for rule in rules) for call in _calls(host, use))


def _path_grants(kind: str, targets: Iterable[Path], rules: "list[Rule]", host: Host) -> Iterator[Grant]:
    """`Edit(**)` is common, and was never meant for keys or for what controls git and the agent."""
    for path in targets:
        sensitive = paths.is_secret(path) or _NEVER_GRANTED.intersection(map(str.lower, path.parts))
        if not sensitive and any(rule.covers_path(path, _folders(host)) for rule in rules):
            yield (kind, clean(str(path)))


def _files(host: Host) -> "list[SettingsFile]":
    if not claude.settings_files(host.settings.project, host.cwd):
        return []
    from omp.workspace.sources.claude import settings

    return settings.load(host.settings.project, host.cwd)


def _folders(host: Host) -> tuple[Path, ...]:
    from omp.workspace.sources.claude.permissions import folders_of

    return folders_of(host.cwd, host.project, host.settings.project)


def _calls(host: Host, use: ToolUse) -> "list[Call]":
    from omp.workspace.sources.claude import tools

    arguments = msgspec.to_builtins(use.arguments)
    return tools.calls(use.tool.name, use.tool.remote, arguments, use.access.writes, host.cwd)
