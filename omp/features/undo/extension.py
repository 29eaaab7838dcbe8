"""Taking the agent's work back. Nothing runs until a tool is about to change something."""

import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from omp.agent.command import Command
from omp.agent.events import Event, MessageAdded, Outcome, RunStarted
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.permissions import Concern
from omp.agent.tool import Output, ToolUse
from omp.base.errors import OmpError
from omp.base.reporting import explain
from omp.features.undo.settings import UNDO
from omp.llm.messages import AssistantMessage, ToolResult, UserMessage

if TYPE_CHECKING:
    from omp.features.undo.reach import Call
    from omp.features.undo.recorder import Recorder

COMMANDS = (
    ("undo", "", "Take back the last prompt and what it changed"),
    ("redo", "", "Bring back what /undo or /rewind took"),
    ("rewind", "[N [files|conversation]]", "Go back to before an earlier prompt"),
    ("diff", "[last] [PATH]", "Show what the agent has changed"),
)


class Undo(Extension):
    def __init__(self, host: Host, parent: "Undo | None" = None) -> None:
        super().__init__(host)
        self._parent = parent
        self._root: Undo = parent._root if parent else self
        """What a subagent changes belongs to the user's prompt."""
        self._recorder: Recorder | None = None
        self._new_prompt = False
        self._may_merge = False
        self._keys: list[object] = []
        """Of this turn's calls."""
        self._judged: dict[str, tuple[Call | None, bool]] = {}
        """For each call that awaits approval: what it may change, and whether all that is covered."""
        self._warnings: set[str] = set()

    def for_helper(self, host: Host) -> Extension:
        return Undo(host, self)

    def commands(self) -> Iterable[Command]:
        for name, usage, summary in COMMANDS:
            yield Command(
                name, summary, partial(self._run, name), usage, partial(_next_words, name), exclusive=True
            )

    def changed_files(self) -> Iterable[Path]:
        if self._recorder is None:
            return ()
        from omp.features.undo import history

        changes = history.net_changes(history.load(self._recorder.store, self._recorder.step_ids))
        return [Path(os.fsdecode(change.name)) for change in changes if change.alters_a_file]

    def on_prompt(self, message: UserMessage) -> UserMessage:
        self._new_prompt = self._root is self
        return message

    async def before_request(self) -> None:
        if self._new_prompt:
            self._new_prompt = False
            if self._has_jobs:
                await self._follow_jobs(afresh=True)
            else:
                await self._finish()

    async def concerns(self, use: ToolUse) -> Iterable[Concern]:
        """Coverage and permission are one decision: a call asks for whatever cannot be secured."""
        call = self._call_of(use)
        concerns = []
        if call and use.access.tier != "read":
            concerns = await self._root._opened().cover(call)
        self._judged[use.call.id] = (call, not concerns)
        return concerns

    async def before_tool(self, use: ToolUse) -> ToolUse:
        if use.call.id not in self._judged:
            await self.concerns(use)
        call, was_covered = self._judged.pop(use.call.id)
        if call is None:
            return use
        recorder = self._root._opened()
        concerns = await recorder.cover(call)  # the user may have saved a file while they were asked
        if concerns and was_covered and use.access.tier != "read":
            raise OmpError(f"Not run, because {concerns[0].reason}. Send the call again.")
        if call.let_into:
            concerns = await recorder.cover_granted(call)
        if concerns and use.access.tier != "read":
            self._warn_once(f"Going ahead, though {concerns[0].reason}.")
        self._may_merge = True
        if not (self._is_apart and call.opaque and len(recorder.places()) == 1):
            await self._begin(use.call.id, call)
        return use

    async def after_tool(self, use: ToolUse, output: Output) -> Output:
        await self._settle([use.call.id])
        return output

    def on_event(self, event: Event) -> None:
        recorder = self._root._recorder
        if recorder is None:
            return
        if isinstance(event, MessageAdded) and isinstance(event.message, ToolResult):
            recorder.end((self, event.message.tool_call_id))
        elif isinstance(event, RunStarted) and self._root is self:
            recorder.step_ids.clear()

    async def after_turn(self, reply: AssistantMessage) -> None:
        self._judged.clear()
        await self._settle(self._keys.copy())

    async def after_run(self, outcome: Outcome) -> None:
        await self._settle(self._keys.copy())
        if self._root is self and not self.host.writes_in_background():
            await self._finish()

    async def close(self) -> None:
        if self._root is self:
            await self._finish()
        elif self._parent and self._may_merge and self.host.project.root != self._parent.host.project.root:
            await self._parent._begin(self, await self._root._opened().cover_merge())
            self._parent._may_merge = True
        elif self._parent:
            self._parent._may_merge |= self._may_merge

    @property
    def _is_apart(self) -> bool:
        """A subagent with a work tree of its own changes the user's only after it has closed."""
        return self.host.project.root != self._root.host.project.root

    def _opened(self) -> "Recorder":
        if self._recorder is None:
            from omp.features.undo.recorder import Recorder

            self._recorder = Recorder(self.host)
        return self._recorder

    def _call_of(self, use: ToolUse) -> "Call | None":
        """What a call may change; `None` for nothing."""
        if not self.host.settings[UNDO] or self.host.read_only:
            return None
        recorder = self._root._recorder
        # Once all files are secured, counting a command as a change is cheaper than parsing it.
        is_secured = use.access.command is not None and recorder is not None and recorder.covers_everything
        if not is_secured and use.tool.concurrent(use.arguments):
            return None
        from omp.features.undo import reach

        return reach.of(self.host, use, is_apart=self._is_apart)

    async def _begin(self, key: object, call: "Call") -> None:
        self._keys.append(key)
        async with self._warning_of_failure():
            await self._root._opened().begin((self, key), call)

    async def _settle(self, keys: list[object]) -> None:
        recorder = self._root._recorder
        begun = [key for key in keys if key in self._keys]
        if recorder and begun:
            for key in begun:
                self._keys.remove(key)
                recorder.end((self, key))
            async with self._warning_of_failure():
                await recorder.settle()

    @property
    def _has_jobs(self) -> bool:
        return self.host.settings[UNDO] and self.host.writes_in_background()

    async def _follow_jobs(self, *, afresh: bool = False) -> None:
        """A job of an earlier prompt goes on changing files."""
        if self._has_jobs:
            async with self._warning_of_failure():
                await self._opened().follow_jobs(afresh=afresh)

    async def _finish(self) -> None:
        if self._recorder:
            async with self._warning_of_failure():
                await self._recorder.finish()

    @asynccontextmanager
    async def _warning_of_failure(self) -> AsyncIterator[None]:
        try:
            yield
        except (OmpError, OSError) as error:
            self._warn_once(f"The record for /undo is incomplete: {explain(error)}")

    def _warn_once(self, text: str) -> None:
        root = self._root
        if text not in root._warnings:
            root._warnings.add(text)
            root.host.warn(text)

    async def _run(self, name: str, arguments: str) -> None:
        from omp.features.undo.commands import Commands

        async with self._warning_of_failure():
            await self._opened().settle()
        if not self.host.settings[UNDO] and name != "redo":
            self.host.warn("File changes are not being recorded (see the setting undo.enabled).")
        try:
            await getattr(Commands(self.host, self._opened()), name)(arguments)
        finally:
            await self._follow_jobs()


def _next_words(command: str, before: str) -> Iterable[str]:
    if command == "rewind" and before.isdecimal():
        return ("files", "conversation", "both")
    return ("last",) if command == "diff" and not before else ()
