"""The limits in brackets among a kind's tools, as in `Bash(git diff:*)` or `Edit(docs/**)`."""

from contextlib import suppress

import msgspec

from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.tool import ToolUse
from omp.base.errors import OmpError
from omp.base.wording import listed
from omp.features.subagents.task import Kind
from omp.workspace.running.shell import effects, patterns
from omp.workspace.running.shell.parse import parse
from omp.workspace.sources.claude import tools
from omp.workspace.sources.claude.permissions import Rule, folders_of


class Limits(Extension):
    """They bind the subagents of a subagent too."""

    def __init__(self, host: Host, kind: Kind) -> None:
        super().__init__(host)
        self._kind = kind

    def for_helper(self, host: Host) -> Extension | None:
        return Limits(host, self._kind)

    async def before_tool(self, use: ToolUse) -> ToolUse:
        host = self.host
        arguments = msgspec.to_builtins(use.arguments)
        for call in tools.calls(use.tool.name, use.tool.remote, arguments, use.access.writes, host.cwd):
            self._check(call)
        return use

    def _check(self, call: tools.Call) -> None:
        kind = self._kind
        host = self.host
        folders = folders_of(host.cwd, host.project, host.settings.project)
        for text in _about(call, kind.forbidden_calls):
            rules = self._rules([text], restricts=True)
            if not rules or rules[0].covers(call, folders):  # one that cannot be read forbids the whole tool
                raise OmpError(f"Denied: the agent {kind.name} may not use {text}.")
        if texts := _about(call, kind.allowed_calls):
            rules = self._rules(texts, restricts=False)
            if call.names[0] == "Bash":
                is_allowed = self._allows_command(rules, call.input["command"])
            else:
                is_allowed = any(rule.covers(call, folders) for rule in rules)
            if not is_allowed:
                raise OmpError(
                    f"Denied: the agent {kind.name} may use this tool only as {listed(texts, 30)}."
                )

    def _allows_command(self, rules: list[Rule], command: str) -> bool:
        script = parse(command)
        allowed = [rule.command_pattern or "" for rule in rules]
        for part in script.parts:
            only_reads = effects.is_cd(part) or effects.files_read(part, self.host.cwd) is not None
            if not only_reads and (part.altered or not any(patterns.matches(p, part.line) for p in allowed)):
                return False
        return script.understood and not script.writes

    def _rules(self, texts: list[str], *, restricts: bool) -> list[Rule]:
        root = self.host.settings.project.root
        rules = []
        for text in texts:
            with suppress(OmpError):
                rules.append(Rule(text, root, root, restricts=restricts))
        return rules


def _about(call: tools.Call, limits: tuple[str, ...]) -> list[str]:
    return [text for text in limits if tools.is_named(text.partition("(")[0], call.names)]
