"""Taking the agent's work back. Nothing runs until a tool is about to change something."""

from collections.abc import Iterable
from functools import cached_property, partial
from typing import TYPE_CHECKING

from omp.agent.command import Command
from omp.agent.events import Event, MessageAdded, Outcome
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.tool import ToolUse
from omp.base.errors import OmpError
from omp.base.reporting import explain
from omp.features.undo.settings import UNDO
from omp.llm.messages import ToolResult, UserMessage
from omp.llm.reply import Delta

if TYPE_CHECKING:
    from omp.features.undo.recorder import Recorder

_MERGE = "merge"


class Undo(Extension):
    def __init__(self, host: Host, root: "Undo | None" = None) -> None:
        super().__init__(host)
        self._root: Undo = root or self
        """What a subagent changes belongs to the user's prompt."""
        self._recording = self._new_prompt = self._warmed = self._broken = False

    def for_helper(self, host: Host) -> Extension:
        return Undo(host, self._root)

    @cached_property
    def _recorder(self) -> "Recorder":
        from omp.features.undo.recorder import Recorder

        return Recorder(self.host)

    def commands(self) -> Iterable[Command]:
        for name, usage, summary in (
            ("undo", "", "Take back the last prompt and what it changed"),
            ("redo", "", "Bring back what /undo or /rewind took"),
            ("rewind", "[N [files|conversation]]", "Go back to before an earlier prompt"),
            ("diff", "[last]", "Show what the agent has changed"),
        ):
            yield Command(
                name, summary, partial(self._run, name), usage, partial(_next_words, name), exclusive=True
            )

    def on_prompt(self, message: UserMessage) -> UserMessage:
        self._new_prompt = True
        return message

    async def before_request(self) -> None:
        if self._new_prompt:
            self._new_prompt = False
            await self._finish()

    def on_delta(self, delta: Delta) -> None:
        if not self._warmed and delta.kind == "tool":
            self._warmed = True
            if self.host.frontend.interactive and self._root is self and self._enabled:
                self.host.background(self._recorder.warm())

    async def before_tool(self, use: ToolUse) -> ToolUse:
        root = self._root
        # Once a step is open, counting a command as a change is cheaper than parsing it.
        may_only_read = use.tool.tier == "read" or not root._recording
        if not root._enabled or (may_only_read and use.tool.concurrent(use.arguments)):
            return use
        access = use.access
        opaque = access.tier == "exec" and not access.harmless
        if not (access.writes or opaque):
            return use
        # The merge of a work tree, or a formatter that the user has hooked in, names no files beforehand.
        unnamed = self._is_apart or self.host.changes_unnamed_files()
        try:
            await root._recorder.prepare(
                () if self._is_apart else access.writes, opaque=opaque, unnamed=unnamed
            )
        except (OmpError, OSError) as error:
            root._give_up(error)
            return use
        root._recording = True
        if not self._is_apart:
            root._recorder.activity.begin((self, use.call.id))
        return use

    def on_event(self, event: Event) -> None:
        result = event.message if isinstance(event, MessageAdded) else None
        if isinstance(result, ToolResult) and self._root._recording:
            self._root._recorder.activity.end((self, result.tool_call_id))
            self._root._recorder.activity.end((self, _MERGE))

    async def after_run(self, outcome: Outcome) -> None:
        await self._finish()

    async def close(self) -> None:
        root = self._root
        if self._is_apart and root._recording:
            root._recorder.activity.begin((root, _MERGE))
        await self._finish()

    @property
    def _is_apart(self) -> bool:
        """A subagent with a work tree of its own changes the user's only after it has closed."""
        return self.host.project.root != self._root.host.project.root

    @property
    def _enabled(self) -> bool:
        host = self.host
        has_future = host.log.path is not None or host.frontend.interactive
        return has_future and not self._broken and host.settings[UNDO]

    async def _finish(self) -> None:
        if self._recording:
            try:
                await self._recorder.finish()
            except (OmpError, OSError) as error:
                self._give_up(error)
            self._recording = self._recorder.step is not None

    def _give_up(self, error: Exception) -> None:
        self._broken = True
        self.host.warn(f"File changes cannot be undone from here on. {explain(error)}")

    async def _run(self, name: str, arguments: str) -> None:
        from omp.features.undo.commands import Commands

        await self._finish()
        if not self._enabled and name != "redo":
            self.host.warn("File changes are not being recorded (see the setting undo.enabled).")
        await getattr(Commands(self.host, self._recorder), name)(arguments)


def _next_words(command: str, before: str) -> Iterable[str]:
    if command == "rewind" and before.isdecimal():
        return ("files", "conversation", "both")
    return ("last",) if command == "diff" and not before else ()
