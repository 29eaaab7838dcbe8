"""Puts each rule before the model at the moment when it applies."""

import os
from collections.abc import Iterable
from pathlib import Path

from omp.agent.events import Event, ReplyDiscarded
from omp.agent.extension import Extension, Restart
from omp.agent.host import Host
from omp.agent.inbox import Timing
from omp.agent.log.entries import CustomEntry, ModelUsage, message_in
from omp.agent.tool import Output, ToolUse
from omp.base import paths, secrets
from omp.base.text import clean, one_line, prompt_beside
from omp.features.rules.rule import Rule
from omp.features.rules.scanner import Match, Scanner
from omp.features.rules.settings import REPEAT_GAP, REPEAT_MODE
from omp.llm.messages import AssistantMessage, CustomMessage, View, note
from omp.llm.reply import Delta

INJECTION = "ttsr-injection"


class Enforcer(Extension):
    def __init__(self, host: Host, rules: dict[str, Rule]) -> None:
        super().__init__(host)
        self._rules = rules
        self._prompt = self._standing_rules()
        self._scanner = Scanner(self._locate, self._give_up)
        self._armed: list[Rule] = []

    def add(self, rules: dict[str, Rule]) -> None:
        """Take in rules that need no place in the system prompt."""
        self._rules = rules | self._rules

    def readable(self) -> Iterable[Path]:
        root = self.host.settings.project.root
        return [rule.path for rule in self._with("request") if not rule.path.is_relative_to(root)]

    def prompt(self) -> str:
        return self._prompt

    async def before_request(self) -> None:
        gap = self.host.settings[REPEAT_GAP] if self.host.settings[REPEAT_MODE] == "after-gap" else None
        rules = self._with("stream")
        ages = self._ages() if rules else {}
        self._armed = [rule for rule in rules if rule.name not in ages or (gap and ages[rule.name] >= gap)]
        self._scanner.reset(self._armed)

    def on_event(self, event: Event) -> None:
        if isinstance(event, ReplyDiscarded):  # a retry starts the stream again
            self._scanner.reset(self._armed)

    def on_delta(self, delta: Delta) -> None:
        if _interrupts(matches := self._scanner.feed(delta)):
            self._inject(matches + self._scanner.everything(whole=False), "interrupted", Timing.ASIDE)
            raise Restart

    def on_reply(self, reply: AssistantMessage) -> None:
        matches = self._scanner.everything(whole=True)
        if _interrupts(matches):
            self.host.record(ModelUsage(self.host.model.selector, "discarded reply", reply.usage))
            self._inject(matches, "interrupted", Timing.ASIDE)
            raise Restart
        if matches:
            self._inject(matches, "reminder", Timing.ASIDE if reply.calls else Timing.FOLLOW_UP)

    async def after_tool(self, use: ToolUse, output: Output) -> Output:
        if rules := self._with("file"):
            touched = [self._locate(path) for path in (*output.touched.read, *output.touched.changed)]
            if due := [rule for rule in rules if any(map(rule.concerns, touched))]:
                ages = self._ages()
                self._inject(
                    [Match(rule, "tool") for rule in due if rule.name not in ages], "file", Timing.ASIDE
                )
        return output

    async def before_cut(self) -> str:
        """A rule that has fired may not fire again, so it must outlive a compaction."""
        if fired := [name for name in self._ages() if name in self._rules]:
            self.host.record(CustomEntry(INJECTION, fired))
        return "\n".join(self._rules[name].text for name in fired)

    def _with(self, trigger: str) -> list[Rule]:
        return [rule for rule in self._rules.values() if rule.trigger == trigger]

    def _standing_rules(self) -> str:
        sections = [rule.text for rule in self._with("always")]
        if listed := self._with("request"):
            sections.append("Read a rule before work that it concerns:")
            sections += (
                f"- {paths.display(rule.path, self.host.cwd)}: {one_line(rule.description, 200)}"
                for rule in listed
            )
        return secrets.mask(clean("\n".join(sections)))

    def _ages(self) -> dict[str, int]:
        """For each rule that has fired, the replies since. Read from the log, so resume and undo agree."""
        ages: dict[str, int] = {}
        replies = 0
        waiting = [item.message for item in self.host.inbox.items]
        for item in (*waiting, *(message_in(entry) or entry for entry in reversed(self.host.log.entries))):
            if isinstance(item, AssistantMessage):
                replies += 1
            elif isinstance(item, CustomMessage | CustomEntry) and item.custom_type == INJECTION:
                names = item.data if isinstance(item, CustomEntry) else item.details.get("rules", ())
                ages = dict.fromkeys(names, replies) | ages
        return ages

    def _inject(self, matches: list[Match], occasion: str, timing: Timing) -> None:
        rules = list(dict.fromkeys(match.rule for match in matches))
        if not rules:
            return
        names = [rule.name for rule in rules]
        text = "\n".join([prompt_beside(__file__, occasion), *(rule.text for rule in rules)])
        verb = "Interrupted by" if occasion == "interrupted" else "Applied"
        noun = "rule" if len(names) == 1 else "rules"
        view = View(f"{verb} {noun}: {', '.join(names)}", style="line")
        self.host.inbox.push(note(INJECTION, text, view, rules=names), timing)

    def _locate(self, path: str | Path) -> str:
        return os.path.normpath(self.host.cwd / path).removeprefix(f"{self.host.project.root}/")

    def _give_up(self, rule: Rule) -> None:
        self.host.warn(
            f"{rule.path}: the condition takes too long, so it is off for this session. Simplify it."
        )


def _interrupts(matches: list[Match]) -> bool:
    return any(match.kind in match.rule.interrupts for match in matches)
