"""The session's model: `/model`, `/thinking`, `/usage` and `/debug sse`."""

import time
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from omp.agent.command import Command, one_of
from omp.agent.extension import Extension
from omp.agent.frontend import Option, Question
from omp.agent.host import Host
from omp.base.errors import OmpError
from omp.llm.failures import ModelError
from omp.llm.learned import REPAIR_RECORD, Repair
from omp.llm.messages import AssistantMessage
from omp.llm.providers import MORE_WINDOW, SMALL_WINDOW
from omp.llm.settings import ROLES, THINKING

RETIREMENT_NOTICE_DAYS = 30


class Settling(Extension):
    """Keeps the session's model as it turns out to be: repaired, with its real window, or as its fallback."""

    async def start(self) -> None:
        log = self.host.log
        for record in log.records(REPAIR_RECORD):
            with suppress(msgspec.ValidationError, KeyError, TypeError):  # it would be learned again
                repair = msgspec.convert(record.data["repair"], Repair)
                self.host.client.restore(repair, record.data["model"], log.id)

    async def before_request(self) -> None:
        self.host.adjust_model(await self.host.client.catalog.settled(self.host.model))

    async def after_turn(self, reply: AssistantMessage) -> None:
        self._keep_fallback()

    async def on_error(self, error: ModelError) -> bool:
        self._keep_fallback()
        return False

    def _keep_fallback(self) -> None:
        """The log keeps the user's choice, so a resumed session tries that again."""
        if fallback := self.host.client.fallback_taken(self.host.log.id):
            self.host.adjust_model(fallback)


class Models(Settling):
    _warned_of_window = False
    _warned_of_retirement = ""
    _discovering = False

    def for_helper(self, host: Host) -> Extension:
        return Settling(host)

    async def start(self) -> None:
        await super().start()
        host = self.host
        catalog = host.client.catalog
        while catalog.problems:
            host.warn(catalog.problems.pop(0))
        if catalog.announcement:
            host.inform(catalog.announcement)
            catalog.announcement = ""
        # The flag outranks a level that a role or the resumed session names.
        if host.settings.source(THINKING) == "flag" and host.model.thinking != host.settings[THINKING]:
            host.set_thinking(host.settings[THINKING])

    async def ready(self) -> None:
        """Learn the keys before a prompt is logged, so that they are masked in it."""
        await self.host.client.catalog.credentials.consult_broker_for(self.host.model)

    async def before_request(self) -> None:
        await super().before_request()
        model = self.host.model
        cramped = (
            model.truncates_silently and not model.window_is_guess and model.context_window < SMALL_WINDOW
        )
        if cramped and not self._warned_of_window:
            self._warned_of_window = True
            self.host.warn(
                f"Ollama gives {model.id} a window of only {model.context_window:,} tokens. {MORE_WINDOW}"
            )
        if model.retires and model.selector != self._warned_of_retirement:
            self._warned_of_retirement = model.selector
            soon = time.gmtime(time.time() + RETIREMENT_NOTICE_DAYS * 86_400)
            if model.retires <= time.strftime("%Y-%m-%d", soon):
                self.host.warn(f"The last day of {model.selector} is {model.retires}. Choose another model.")

    def commands(self) -> Iterable[Command]:
        yield Command("model", "Switch this session's model", self._switch, "[SELECTOR]", self._selectors)
        yield Command(
            "thinking", "Set how hard the model reasons", self._think, "[LEVEL]", one_of(*THINKING.choices)
        )
        yield Command("usage", "Show tokens, cache hits and cost", self._usage)
        yield Command("debug", "Show the latest wire frames", self._debug, "sse [COUNT]", one_of("sse"))

    def _selectors(self, before: str = "") -> list[str]:
        catalog = self.host.client.catalog
        if not self._discovering:  # local servers' models join the candidates a moment later
            self._discovering = True
            self.host.background(catalog.discover())
        models = catalog.models
        return [] if before else [*(model.selector for model in models), *(f"@{role}" for role in ROLES)]

    async def _switch(self, selector: str) -> None:
        host = self.host
        if selector := selector or await self._pick():
            await host.set_model(selector)
        host.inform(f"The model is {host.model.label}.")

    async def _pick(self) -> str:
        from omp.llm.overview import describe, shortlist

        catalog = self.host.client.catalog
        if not self.host.frontend.interactive:
            return ""
        await catalog.discover()
        options = tuple(Option(model.selector, describe(model)) for model in shortlist(catalog))
        title = f"Switch from {self.host.model.label} to"
        answer = await self.host.ask(Question(title, options, free_text="another model"))
        if answer is None:
            return ""
        return answer.key or answer.text

    async def _think(self, level: str) -> None:
        host = self.host
        if level := level.strip().lower():
            if level not in THINKING.choices:
                raise OmpError(f"There is no level `{level}`. Use one of {', '.join(THINKING.choices)}.")
            host.set_thinking(level)
        host.inform(f"The thinking level of {host.model.selector} is {host.model.thinking}.")

    async def _usage(self, _: str) -> None:
        from omp.features.models.reports import usage_report

        self.host.show(usage_report(self.host))

    async def _debug(self, arguments: str) -> None:
        from omp.features.models.reports import frames_report

        self.host.show(frames_report(self.host.client.wiretap, arguments))
