"""The advisor: a second, read-only model that reviews the work in the background."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from omp.agent.command import Command, one_of
from omp.agent.events import Event, Outcome, Rewound
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.base.errors import OmpError
from omp.features.advisor.settings import ADVISOR_ENABLED
from omp.llm.messages import AssistantMessage

if TYPE_CHECKING:
    from omp.features.advisor.watch import Watch


class Advisor(Extension):
    """Follows the setting, and loads the advisor only once that is on."""

    _watch: "Watch | None" = None

    def for_helper(self, host: Host) -> Extension | None:
        return None

    def commands(self) -> Iterable[Command]:
        yield Command(
            "advisor", "Have a second model review the work", self._switch, "[on|off]", one_of("on", "off")
        )

    def status(self) -> str:
        return self._watch.status() if self._watch else ""

    async def start(self) -> None:
        await self._follow_setting()

    async def before_request(self) -> None:
        await self._follow_setting()
        if self._watch:
            await self._watch.before_request()

    def on_event(self, event: Event) -> None:
        if self._watch and isinstance(event, Rewound):  # what it is reviewing has been taken back
            self.host.background(self.close())
        elif self._watch:
            self._watch.on_event(event)

    async def after_turn(self, reply: AssistantMessage) -> None:
        if self._watch:
            self._watch.after_turn(reply)

    async def after_run(self, outcome: Outcome) -> None:
        if self._watch and outcome == "done" and not self.host.frontend.interactive:
            await self._watch.finish()

    async def before_cut(self) -> str:
        if self._watch:
            self._watch.start_afresh()
        return ""

    async def close(self) -> None:
        watch = self._watch
        self._watch = None
        if watch:
            await watch.close()

    async def _follow_setting(self) -> None:
        host = self.host
        if not host.settings[ADVISOR_ENABLED]:
            await self.close()
        elif not self._watch and await self._has_model():
            from omp.features.advisor.watch import Watch

            self._watch = Watch(host)

    async def _has_model(self) -> bool:
        """A flag that cannot be honoured is an error. An old setting must not stop the chat."""
        host = self.host
        try:
            await host.client.catalog.for_role("advisor", host.model)
        except OmpError as error:
            if host.settings.source(ADVISOR_ENABLED) == "flag":
                raise
            host.warn(f"The advisor is off. {error}")
            host.settings.override(ADVISOR_ENABLED, False)
            return False
        return True

    async def _switch(self, word: str) -> None:
        host = self.host
        word = word.strip().lower()
        if word not in ("", "on", "off"):
            raise OmpError("Use /advisor on or /advisor off.")
        halted = self._watch and self._watch.halted
        enabled = word == "on" if word else bool(halted) or not self._watch
        if enabled:
            model = await host.client.catalog.for_role("advisor", host.model)
        if halted:
            await self.close()
        host.settings.override(ADVISOR_ENABLED, enabled)
        await self._follow_setting()
        host.inform(f"The advisor is on, with {model.selector}." if enabled else "The advisor is off.")
