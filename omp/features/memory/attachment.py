"""One backend at work in one session: its tools, its part of the prompt, and what it does unasked."""

import asyncio

from omp.agent.host import Host
from omp.agent.log.entries import CustomEntry, Entry, records
from omp.base.errors import OmpError
from omp.base.reporting import explain
from omp.base.text import count, prompt_beside
from omp.features.memory import intake, standing, withdrawal
from omp.features.memory.backend import Services, open_backend
from omp.features.memory.item import Item, framed
from omp.features.memory.keeper import Keeper
from omp.features.memory.marks import (
    BACKEND_MARK,
    BRIEFING_MARK,
    NEWS_NOTE,
    RULES_MARK,
    RULES_NOTE,
    recall_notes,
)
from omp.features.memory.moments import Moments
from omp.features.memory.recaller import Recaller
from omp.features.memory.relevance import is_told_in
from omp.features.memory.sidemodel import SessionModel
from omp.features.memory.tools import Forget, Recall, Reflect, Retain
from omp.features.memory.wording import has_words
from omp.llm.messages import View, is_note, note, text_of


class Attachment:
    def __init__(self, host: Host, *, is_switch: bool, follows_conversation: bool) -> None:
        self._host = host
        self._warned: set[str] = set()
        self._follows_conversation = follows_conversation
        services = Services(host.settings, SessionModel(host), self._report, host.frontend.interactive)
        self.keeper = keeper = Keeper(open_backend(services))
        self.backend = keeper.backend
        self.tools = (
            Retain(keeper, host, hears_user=follows_conversation),
            Recall(keeper),
            Reflect(keeper),
            Forget(keeper, host),
        )
        self._guidance = prompt_beside(__file__, "guidance")
        self._moments = Moments(host.log, host.project.root)
        self._recaller = Recaller(host, keeper, self._moments, self._warn_once)
        # A resumed session keeps its prompt, and so the provider's cache.
        own = [] if is_switch else _since_switch(host.log.entries)
        briefings = records(own, BRIEFING_MARK)
        self._briefing: str | None = briefings[-1].data if briefings else None
        self._briefed_at = briefings[-1].timestamp if briefings else ""
        self._may_have_news = bool(briefings)
        rules = records(own, RULES_MARK)
        self._rules: dict[str, str] | None = rules[-1].data if rules else None
        """The line in the prompt for each rule's id."""
        self._rules_are_due = True
        self._forgetting: object = None
        self.save_conversation()
        self._work = host.background(self._work_beside()) if follows_conversation else None

    def prompt(self) -> str:
        guidance = self._guidance if self._host.options.allows("recall") else ""
        briefing = framed(self._briefing) if self._briefing else ""
        rules = standing.section((self._rules or {}).values())
        return "\n".join(filter(None, (guidance, briefing, rules)))

    def renew_briefing(self) -> None:
        self._may_have_news = False
        briefing = self._current_briefing()
        if briefing != self._briefing:
            self._briefing = briefing
            self._briefed_at = self._host.record(CustomEntry(BRIEFING_MARK, briefing)).timestamp

    async def before_request(self) -> None:
        if self._briefing is None:
            self.renew_briefing()
        self._withdraw_forgotten()
        if self._may_have_news:
            self._tell_news()
        due = self._moments.take()
        if any(moment.prompt for moment in due):
            self.save_conversation()
            self._rules_are_due = True
        await self.save_fixes(run_ended=False)
        if not (self._follows_conversation and self.backend.recalls_unasked):
            due = []
        if self._rules_are_due:
            await asyncio.gather(self._follow_rules(), self._recaller.look_up(due))
        else:
            await self._recaller.look_up(due)
        if self._recaller.searches:
            self._recaller.deliver(self._lines_told())

    def save_conversation(self, *, flush: bool = False) -> None:
        if self._follows_conversation and self._host.log.path:
            try:
                self.backend.follow(self._host.log, flush=flush)
            except (OmpError, OSError) as error:
                self._warn_once(f"Memory cannot save this conversation: {explain(error)}")

    async def save_fixes(self, *, run_ended: bool) -> None:
        fixes = self._moments.fixes(run_ended=run_ended)
        if fixes and self._follows_conversation and self._host.log.path and self.backend.retains_unasked:
            try:
                await self.backend.retain(self.keeper.forgotten.traces().sift(intake.admit(fixes)), "project")
            except (OmpError, OSError) as error:
                self._warn_once(explain(error))

    def before_cut(self) -> str:
        """The provider's cache is lost anyway, so what was told in passing moves to the prompt."""
        self.save_conversation(flush=True)
        if any(is_note(each, NEWS_NOTE) for each in self._host.log.messages):
            self.renew_briefing()
        if self._rules is not None:
            self._set_rules(self._rules | self._rules_told())
        notes = list(recall_notes(self._host.log.entries))
        last = withdrawal.current_text(self._host.log, notes[-1]) if notes else ""
        return last if last.startswith("<memories>") else ""

    async def close(self) -> None:
        self.save_conversation(flush=True)
        if tasks := [task for task in (*self._recaller.searches, self._work) if task and task.cancel()]:
            await asyncio.wait(tasks)
        await self.backend.close()

    async def _work_beside(self) -> None:
        self._announce_reviews()
        await self.backend.work()
        self._may_have_news = True
        self._announce_reviews()

    def _current_briefing(self) -> str:
        try:
            return self.backend.briefing()
        except (OmpError, OSError) as error:
            self._warn_once(explain(error))
            return ""

    def _tell_news(self) -> None:
        """The last session is summarised while this one runs. A message keeps the provider's cache."""
        self._may_have_news = False
        told = self._lines_told()
        lines = [
            line for line in self._current_briefing().split("\n") if has_words(line) and line not in told
        ]
        if news := [line for line in lines if not is_told_in(Item(line, "", ""), told)]:
            text = framed("\n".join([prompt_beside(__file__, "news"), *news]))
            view = View(f"Memory's summary gained {count(len(news), 'line')}", style="line")
            self._host.record(note(NEWS_NOTE, text, view, recalled=[line.lstrip("-*# ") for line in news]))

    def _lines_told(self) -> list[str]:
        """The summary and the rules, as the model has them."""
        notes = (
            each for each in self._host.log.messages if is_note(each, RULES_NOTE) or is_note(each, NEWS_NOTE)
        )
        texts = [
            self._briefing or "",
            *(self._rules or {}).values(),
            *(text_of(each.content) for each in notes),
        ]
        return "\n".join(texts).split("\n")

    def _announce_reviews(self) -> None:
        _, waiting = self.keeper.shared.rules()
        if waiting:
            amount = count(len(waiting), "rule")
            self._warn_once(f"This repository shares {amount}, not in force until you accept: /memory review")
        if self._host.frontend.interactive and (skills := self.backend.proposed_skills()):
            self._warn_once(f"Memory proposes {count(len(skills), 'skill')}. See /memory review.")

    async def _follow_rules(self) -> None:
        """A new rule comes in a message, which keeps the provider's cache. A lost one leaves the prompt."""
        self._rules_are_due = False
        try:
            rules = await self.keeper.rules()
        except (OmpError, OSError) as error:
            self._warn_once(explain(error))
            return
        told = self._rules_told()
        known = (self._rules or {}) | told
        by_id = {rule.id: rule for rule in rules}
        if self._rules is None or known.keys() - by_id.keys():
            if told.keys() - by_id.keys():
                withdrawal.withdraw_rule_notes(self._host)
            self._set_rules({rule.id: standing.line_for(rule) for rule in await self.keeper.served(rules)})
        elif new := [rule for rule in rules if rule.id not in known]:
            lines = {rule.id: standing.line_for(rule) for rule in await self.keeper.served(new)}
            self._host.record(note(RULES_NOTE, standing.section(lines.values()), rules=lines))

    def _rules_told(self) -> dict[str, str]:
        notes = [each for each in self._host.log.messages if is_note(each, RULES_NOTE)]
        standing_notes = (each for each in notes if text_of(each.content).startswith(standing.HEADING))
        return {name: line for each in standing_notes for name, line in each.details["rules"].items()}

    def _set_rules(self, lines: dict[str, str]) -> None:
        if lines != self._rules:
            self._rules = lines
            self._host.record(CustomEntry(RULES_MARK, lines))

    def _withdraw_forgotten(self) -> None:
        """Here or in another process, now or before this session was resumed."""
        forgotten = self.keeper.forgotten
        if (version := forgotten.version()) == self._forgetting:
            return
        self._forgetting = version
        self._rules_are_due = True
        try:
            traces = forgotten.traces()
        except OmpError as error:
            self._warn_once(str(error))
            return
        withdrawal.withdraw_forgotten(self._host, traces, forgotten.cleared())
        if forgotten.changed() >= self._briefed_at:
            self.renew_briefing()

    def _report(self, trouble: str) -> None:
        if not self._recaller.is_unresponsive:  # or the user has heard of this outage already
            self._warn_once(trouble)

    def _warn_once(self, text: str) -> None:
        """A warning's first line is its cause; the same cause is not told twice."""
        if (cause := text.partition("\n")[0]) not in self._warned:
            self._warned.add(cause)
            self._host.warn(text)


def _since_switch(entries: list[Entry]) -> list[Entry]:
    for index in reversed(range(len(entries))):
        if isinstance(entry := entries[index], CustomEntry) and entry.custom_type == BACKEND_MARK:
            return entries[index:]
    return entries
