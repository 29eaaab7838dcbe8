"""Keeps the context within the model's window: when to compact, and the commands that show it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from omp.agent.command import Command
from omp.agent.events import Event, Rewound
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.log.entries import CompactionEntry
from omp.base.errors import OmpError
from omp.base.text import compact_number
from omp.features.compaction.settings import COMPACTION
from omp.features.compaction.tokens import SMALLEST_WINDOW, Meter
from omp.llm.failures import ModelError
from omp.llm.messages import AssistantMessage, UserMessage

if TYPE_CHECKING:
    from omp.features.compaction.compactor import Occasion


class Compaction(Extension):
    _expects_more_prompts = True

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._meter = Meter(host)
        self._overflows = 0
        """In a row."""
        self._paused = self._at_dead_end()
        """After a dead end, a request that may fit the window is sent rather than compacted again."""

    async def start(self) -> None:
        self._meter.restore_window()

    def for_helper(self, host: Host) -> Extension:
        return _HelperCompaction(host)

    def commands(self) -> Iterable[Command]:
        yield Command("compact", "Summarise the older messages now", self._by_hand, "[FOCUS]", exclusive=True)
        yield Command("compaction", "Show the latest compaction and its summary", self._show_compaction)
        yield Command("context", "Show what fills the model's window", self._show_context)

    def on_prompt(self, message: UserMessage) -> UserMessage:
        self._meter.refresh()
        self._overflows = 0
        return message

    async def before_request(self) -> None:
        if self._is_due():
            await self._compact("request")

    async def after_turn(self, reply: AssistantMessage) -> None:
        self._overflows = 0
        meter = self._meter
        if self._paused and meter.reported and meter.size() <= meter.threshold:
            self._paused = False
        if not reply.calls and self._expects_more_prompts and self._is_due():
            await self._compact("answer")

    async def on_error(self, error: ModelError) -> bool:
        if error.kind != "overflow" or not self.host.settings[COMPACTION]:
            return False
        # One refusal of a small request may be a fluke; a second shows how small the window really is.
        self._meter.rejected(error, max(self._meter.size(), 0 if self._overflows else SMALLEST_WINDOW))
        self._overflows += 1
        window = compact_number(self._meter.window)
        self.host.inform(
            f"The provider refused the request as too long; compacting for a window of {window}."
        )
        await self._compact("overflow")
        return True

    def on_event(self, event: Event) -> None:
        if isinstance(event, Rewound):
            self._paused = self._at_dead_end()

    def _at_dead_end(self) -> bool:
        last = self.host.log.latest(CompactionEntry)
        return bool(last and last.warning)

    def _is_due(self) -> bool:
        meter = self._meter
        is_full = meter.estimate > meter.window if self._paused else meter.size() > meter.threshold
        return is_full and self.host.settings[COMPACTION]

    async def _by_hand(self, focus: str) -> None:
        await self._compact("command", focus.strip())

    async def _compact(self, occasion: "Occasion", focus: str = "") -> None:
        from omp.features.compaction.compactor import Pass

        self._meter.refresh()
        warning = await Pass(self.host, self._meter).run(occasion, focus)
        self._paused = bool(warning)
        if warning:
            raise self._stop(warning)

    def _stop(self, warning: str) -> OmpError:
        """The user has just seen the warning, on the divider."""
        return OmpError("Stopped: the context is too large.")

    async def _show_compaction(self, _: str) -> None:
        from omp.features.compaction.views import compaction_view

        self.host.show(compaction_view(self.host.log.latest(CompactionEntry)))

    async def _show_context(self, _: str) -> None:
        from omp.features.compaction.views import context_view

        self._meter.refresh()
        self.host.show(context_view(self.host, self._meter))


class _HelperCompaction(Compaction):
    _expects_more_prompts = False

    def _stop(self, warning: str) -> OmpError:
        """Its parent sees no divider."""
        return OmpError(warning)
