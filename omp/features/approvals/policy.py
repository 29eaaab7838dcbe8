"""Whether a call passes, asks or is refused."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from omp.agent.host import Host
from omp.agent.permissions import Concern, Grant
from omp.agent.settings import APPROVAL_MODE
from omp.agent.tool import ToolUse
from omp.base.errors import OmpError
from omp.base.settings.setting import Setting
from omp.base.text import count
from omp.features.approvals import claude
from omp.features.approvals.granted import Granted
from omp.features.approvals.places import Places
from omp.features.approvals.settings import APPROVAL, BASH_ALLOW, BASH_ALLOW_AGENT_CODE, BASH_ASK, BASH_DENY
from omp.workspace.running.sandbox.confinement import Confinement
from omp.workspace.running.shell import patterns

_STANDS_IN_FOR = {"apply_patch": "edit"}


class Policy:
    """The judgement of one call."""

    def __init__(self, host: Host, use: ToolUse, for_session: Iterable[Grant]) -> None:
        self._for_session = for_session
        self._host = host
        self._use = use
        self._access = use.access
        self._mode = host.settings[APPROVAL_MODE]

    def judge(self, raised: Iterable[Concern]) -> list[Concern]:
        """Every reason to ask, with those that extensions `raised`. A call that may never run raises."""
        name = self._use.tool.name
        rules = self._host.settings[APPROVAL]
        rule = rules.get(name) or rules.get(_STANDS_IN_FOR.get(name, name))
        if rule == "deny":
            raise OmpError(f"Denied: {APPROVAL.key} forbids {name}.")
        if self._is_named_by(BASH_DENY):
            raise OmpError(f"Denied: {BASH_DENY.key} forbids this command.")
        if self._host.read_only and not self._changes_nothing():
            raise OmpError("Denied: this session is read-only for now, and that call could change something.")
        concerns = []
        if rule == "prompt":
            concerns.append(_by_rule(APPROVAL.key, f"asks for {name}"))
        if self._is_named_by(BASH_ASK):
            concerns.append(_by_rule(BASH_ASK.key, "names this command"))
        unsettled = [concern for concern in raised if not self._is_settled(concern)]
        if rule == "allow" or self._mode == "yolo":
            return concerns + [concern for concern in unsettled if concern.insists]
        return list(dict.fromkeys([*concerns, *unsettled, *self._own_concerns()]))

    def _own_concerns(self) -> Iterator[Concern]:
        access = self._access
        always_ask = self._mode == "always-ask"
        if access.reads or access.writes:
            places = Places(self._host, self._granted)
            yield from places.reading(access.reads)
            yield from places.writing(access.writes)
        if access.command is not None:
            if always_ask or access.confinement is not Confinement.SANDBOX:
                yield from self._of_command(always_ask=always_ask)
        elif access.tier == "exec" or (access.tier == "write" and always_ask):
            grant = ("tool", f"{self._use.tool.name} {access.scope}".rstrip())
            if grant not in self._granted:
                yield Concern(f"it would {self._deed()}", (grant,))

    def _of_command(self, *, always_ask: bool) -> Iterator[Concern]:
        # The shell's grammar is slow to load.
        from omp.features.approvals.agent_code import AgentCode
        from omp.features.approvals.commands import CommandPolicy

        host = self._host
        access = self._access
        yield from CommandPolicy(host, access, self._granted).concerns(always_ask=always_ask)
        if access.confinement is not Confinement.SANDBOX:
            yield from AgentCode(
                host, access, self._patterns(BASH_ALLOW_AGENT_CODE), self._granted
            ).concerns()

    def _deed(self) -> str:
        access = self._access
        name = self._use.tool.name
        if access.writes:
            return f"change {count(len(access.writes), 'file')}"
        if access.scope:
            return f"let {name} reach {access.scope}"
        if access.harmless:
            return f"call {name}"
        return f"call {name}, whose effects no sandbox confines"

    def _is_settled(self, concern: Concern) -> bool:
        return bool(concern.grants) and all(grant in self._granted for grant in concern.grants)

    def _changes_nothing(self) -> bool:
        access = self._access
        if access.command is None:
            return access.tier == "read" or access.harmless
        if access.confinement is Confinement.SANDBOX:
            return True
        from omp.workspace.running.shell.effects import is_read_only

        return is_read_only(access.command, access.cwd or self._host.cwd)

    def _is_named_by(self, setting: Setting[list[str]]) -> bool:
        command = self._access.command
        return command is not None and patterns.names(self._patterns(setting), command)

    def _patterns(self, setting: Setting[list[str]]) -> list[str]:
        """These lists add up, so a project's does not lift the user's."""
        return [pattern for _, listed in self._host.settings.each(setting) for pattern in listed]

    @cached_property
    def _granted(self) -> Granted:
        host = self._host
        return Granted(
            [*host.grants.all(), *claude.grants(host, self._use), *self._for_session],
            self._patterns(BASH_ALLOW) + self._patterns(BASH_ALLOW_AGENT_CODE),
        )


def _by_rule(setting: str, verdict: str) -> Concern:
    return Concern(f"your setting {setting} {verdict}", remedy=f"change {setting}", insists=True)
