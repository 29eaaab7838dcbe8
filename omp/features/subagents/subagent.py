"""One subagent, from its place in the queue to its report."""

import asyncio
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, Protocol

from omp.agent.events import Progress
from omp.agent.extension import Extension
from omp.agent.group import Factory, Group
from omp.agent.host import Host
from omp.agent.inbox import Timing
from omp.agent.log.entries import CustomEntry
from omp.agent.options import Options
from omp.agent.tool import Output, Tool, ToolContext
from omp.base import paths, secrets
from omp.base.errors import OmpError, did_you_mean
from omp.base.reporting import explain
from omp.base.tasks import uninterrupted
from omp.base.text import clean, one_line, prompt_beside
from omp.base.wording import listed
from omp.features.subagents import definitions
from omp.features.subagents.limits import Limits
from omp.features.subagents.member import Member
from omp.features.subagents.message import SendMessage
from omp.features.subagents.relay import Relay
from omp.features.subagents.settings import MAX_DEPTH
from omp.features.subagents.task import Assignment, Kind, Task
from omp.features.subagents.worktree import Worktree
from omp.llm.messages import CustomMessage, View
from omp.llm.settings import ROLES
from omp.workspace import authorship
from omp.workspace.sources.claude.agents import INHERIT

ENTRY_TYPE = "subagent"
LISTED_PEERS = 20
LISTED_FILES = 100
State = Literal["queued", "running", "done", "failed", "unmerged", "cancelled"]


class Crew(Protocol):
    """What a subagent needs of its team."""

    root: Host
    kinds: dict[str, Kind]
    members: "dict[str, Subagent]"
    merging: asyncio.Lock
    unmerged: list[Path]

    async def run(
        self, parent: Host, depth: int, assignments: Sequence[Assignment], context: ToolContext
    ) -> Output: ...


class _Equipment(Group):
    def for_helper(self, host: Host) -> Extension:
        return _Equipment(host, self.helper_factories())


class Subagent:
    def __init__(self, team: Crew, parent: Host, depth: int, number: int, assignment: Assignment) -> None:
        self.team = team
        self.parent = parent
        self.depth = depth
        self.assignment = assignment
        self._number = number
        self._kind = team.kinds[assignment.kind]
        self.name = f"{self._kind.name}-{number}"
        self.state: State = "queued"
        self.host: Host | None = None
        """Set while its session is open."""
        self.news = asyncio.Event()
        """Set when a message for it arrives, or another subagent ends."""
        self._early_mail: list[CustomMessage] = []
        self._relay = Relay(parent, self.name, assignment.task)
        self._read_only = self._kind.read_only or parent.read_only  # for good, whatever the parent does later
        self._remarks: list[str] = []
        self._lent: list[Path] = []
        self._transcript: Path | None = None

    @property
    def active(self) -> bool:
        """Whether it will read a message that is sent now."""
        return self.host.running if self.host else self.state == "queued"

    @property
    def report(self) -> str:
        return "\n\n".join([*self._relay.answers(), *self._remarks]) or "(no report)"

    def deliver(self, message: CustomMessage) -> None:
        if self.host:
            self.host.inbox.push(message, Timing.STEER)  # an aside would be lost behind its last reply
        else:
            self._early_mail.append(message)
        self.news.set()

    async def run(self, slots: asyncio.Semaphore) -> None:
        try:
            async with slots:
                self._relay.show("starting")
                if self.assignment.isolated and not self._read_only:
                    await self._work_apart()
                else:
                    await self._work(self.parent.cwd)
        except asyncio.CancelledError:
            if self.state in ("queued", "running"):
                self.state = "cancelled"
            raise
        except Exception as error:  # the other subagents go on
            self._fail(explain(error))
        finally:
            self._sign_off()

    async def _work(self, cwd: Path) -> None:
        parent = self.parent
        options = Options(
            cwd=cwd,
            read_only=self._read_only,
            max_turns=parent.options.max_turns,
            model=await self._model_selector(),
            tools=self._tools(),
            instructions=self._instructions(cwd),
        )
        session = await parent.open_helper(options, self._relay, self._equip)
        try:
            self.host = host = session.host
            self.state = "running"
            self._transcript = host.log.path
            session.send(self.assignment.task)
            for message in self._early_mail:
                self.deliver(message)
            if await session.wait() == "done":
                self.state = "done"
            else:
                self._fail(self._relay.error)
        finally:
            self.host = None
            await uninterrupted(session.close())

    def _equip(self, host: Host) -> Extension:
        tools: list[Tool[Any]] = [SendMessage(host, self, self.team.members)]
        if self.depth < host.settings[MAX_DEPTH]:
            tools.append(Task(host, self.team.kinds, partial(self.team.run, host, self.depth + 1)))
        members: list[Factory] = [partial(Member, tools=tools)]
        if self._kind.allowed_calls or self._kind.forbidden_calls:
            members.append(partial(Limits, kind=self._kind))
        return _Equipment(host, members)

    async def _work_apart(self) -> None:
        worktree = Worktree(self.parent.project, self.name)
        try:
            async with self.team.merging:
                await worktree.create()
        except BaseException:
            await uninterrupted(worktree.remove())
            await uninterrupted(worktree.drop_store())
            raise
        try:
            self._lent = worktree.lent
            await self._work(worktree.counterpart(self.parent.cwd))
        finally:
            await uninterrupted(self._bring_back(worktree))

    async def _bring_back(self, worktree: Worktree) -> None:
        """Only finished work is merged. Any other is kept, and both user and model learn where."""
        try:
            await worktree.collect(self._relay.written)
            await worktree.remove()
            if worktree.patched or worktree.ignored:
                await self._merge(worktree)
            else:
                self._remarks.append("[It changed no file.]")
        except (OmpError, OSError) as error:
            if self.state == "done":
                self.state = "unmerged"
            why = explain(error).rstrip(".")
            kept = [path for path in (worktree.patch, worktree.aside, worktree.path) if path.exists()]
            self.team.unmerged += kept
            self._remarks.append(
                f"[Not merged: {why}. All its changes are in {listed(list(map(str, kept)))}]"
            )
            if worktree.advice:
                self._remarks.append(worktree.advice)
            places = listed(list(map(paths.display, kept)))
            self.parent.warn(f"{self.name} was not merged: {why}. Its work is in {places}")
        finally:
            await worktree.drop_store()

    async def _merge(self, worktree: Worktree) -> None:
        if self.state != "done":
            raise OmpError("it did not finish")
        if self.parent.read_only:
            raise OmpError("the session is read-only")
        async with self.team.merging:
            with authorship.writing(self.parent.settings.project):
                kept = await worktree.merge()
        patched = [f"{name} (deleted)" if name in worktree.deleted else name for name in worktree.patched]
        if merged := patched + sorted(set(worktree.ignored).difference(kept)):
            self._remarks.append(f"[Merged into the working tree: {clean(listed(merged, LISTED_FILES))}]")
        if kept:
            self.team.unmerged.append(worktree.aside)
            news = f"also made {clean(listed(kept))}, which the project has already. Its version is in"
            self._remarks.append(f"[It {news} {worktree.aside}]")
            self.parent.warn(f"{self.name} {news} {paths.display(worktree.aside)}")

    def _fail(self, reason: str) -> None:
        self.state = "failed"
        self._remarks.append(f"[Failed: {reason}]")
        self.parent.warn(f"{self.name} failed: {reason}")

    def _sign_off(self) -> None:
        self.parent.emit(Progress(self.name, ""))
        for other in self.team.members.values():
            other.news.set()
        task = one_line(secrets.mask(self.assignment.task), 200)
        transcript = paths.display(self._transcript) if self._transcript else ""
        record = {"number": self._number, "state": self.state, "task": task, "transcript": transcript}
        line = View(f"{self.name} {self.state} · {self._relay.effort} · {one_line(task, 60)}", style="line")
        self.team.root.record(CustomEntry(ENTRY_TYPE, record, line, key=self.name))

    async def _model_selector(self) -> str:
        """Empty for the parent's model."""
        if self._kind.model == INHERIT:
            return ""
        parent = self.parent
        wanted = self._kind.model.strip()
        if self._kind.from_project and wanted and not wanted.startswith("@") and not parent.settings.trusted:
            parent.warn(f"{self.name}: its `model` is ignored until you run `omp trust` in this project.")
            wanted = ""
        if wanted and not wanted.startswith("@"):
            return wanted
        role = wanted[1:].lower() or "task"
        if role not in ROLES:
            raise OmpError(f"There is no model role `{role}`.{did_you_mean(role, ROLES)}")
        return parent.settings[ROLES[role]]

    def _tools(self) -> frozenset[str] | None:
        """Never more than the parent has."""
        kind = self._kind
        if kind.tools is None and not kind.read_only and not kind.disallowed_tools:
            return self.parent.options.tools
        available = self.parent.tools()
        if missing := definitions.missing_tools(kind, available.values()):
            self.parent.warn(
                f"{self.name} goes without these tools, which are not here: {', '.join(missing)}."
            )
        given = {name for name, tool in available.items() if definitions.allows(kind, tool)}
        if any(available[name].deferred for name in given):
            given.add("find_tools")
        return frozenset(given | {"message"})

    def _instructions(self, cwd: Path) -> str:
        peers = [
            f"- {other.name}: {one_line(other.assignment.task, 80)}"
            for other in self.team.members.values()
            if other is not self and other.parent is self.parent and other.active
        ]
        sections = [
            prompt_beside(__file__, "subagent").format(name=self.name),
            self._kind.instructions or prompt_beside(__file__, self._kind.name),
        ]
        if self._read_only:
            sections.append("You are read-only: what would change the project is refused, or fails.")
        if cwd != self.parent.cwd:
            sections.append(prompt_beside(__file__, "isolated").format(original=self.parent.project.root))
        if self._lent:
            sections.append(
                prompt_beside(__file__, "packages").format(folders=listed(list(map(str, self._lent))))
            )
        if peers:
            sections.append("\n".join(["Working beside you:", *peers[:LISTED_PEERS]]))
        return secrets.mask("\n\n".join(sections))
