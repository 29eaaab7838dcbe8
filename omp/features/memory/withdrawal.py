"""Taking out of the model's context what memory put there. The session file only ever grows."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from omp.agent.host import Host
from omp.agent.log import context
from omp.agent.log.entries import CompactionEntry, Entry, Reduction
from omp.agent.log.log import Log
from omp.features.memory.marks import NEWS_NOTE, RECALL_NOTE, RULES_NOTE
from omp.llm.messages import Message, Text, is_note, text_of

if TYPE_CHECKING:
    from omp.features.memory.traces import Traces

WITHDRAWN = "(Recalled memories, since withdrawn.)"
_RECALLED_BLOCK = r"(?s)<memories>\n(?:.*</memories>|.*?(?=\n\n|$))"  # a compaction may have cut it short
_ORIGIN = r"^\[[\w-]+\] (?:[\w-]+ )?\([^\n)]*\)"


def withdraw_all(host: Host) -> None:
    """What another backend gave unasked."""
    _reduce(host, lambda _, message: WITHDRAWN if _is_note(message) else None)
    _amend_briefing(host, lambda _, briefing: re.sub(_RECALLED_BLOCK, "", briefing))


def withdraw_rule_notes(host: Host) -> None:
    _reduce(host, lambda _, message: WITHDRAWN if is_note(message, RULES_NOTE) else None)


def withdraw_forgotten(host: Host, traces: "Traces", cleared: str) -> None:
    def redacted(entry: Entry, text: str) -> str:
        if entry.timestamp <= cleared:
            return WITHDRAWN
        # An item's origin is no part of its first sentence.
        apart = re.sub(rf"(?m)({_ORIGIN}) ", "\\1\n", text)
        rest = traces.redact(apart, entry.timestamp)
        emptied = rf"(?m){_ORIGIN}(?:\n(?=\[|</memories>)|\Z)"
        return text if rest == apart else re.sub(emptied, "", rest)

    def in_message(entry: Entry, message: Message) -> str | None:
        is_recalled = "recalled" in getattr(message, "details", {})
        return redacted(entry, text_of(message.content)) if is_recalled else None

    if traces or cleared:
        _reduce(host, in_message)
        _amend_briefing(host, lambda cut, text: re.sub(_RECALLED_BLOCK, lambda m: redacted(cut, m[0]), text))


def current_text(log: Log, entry: Entry) -> str:
    """As reductions have left it."""
    return next(
        (text_of(said.content) for each, said in context.conversation(log.entries) if each is entry), ""
    )


def _is_note(message: Message) -> bool:
    return any(is_note(message, kind) for kind in (RECALL_NOTE, RULES_NOTE, NEWS_NOTE))


def _reduce(host: Host, new_text: Callable[[Entry, Message], str | None]) -> None:
    contents = {}
    for entry, message in context.conversation(host.log.entries):
        text = new_text(entry, message)
        if text is not None and text != text_of(message.content):
            contents[entry.id] = (Text(text or WITHDRAWN),)
    if contents:
        host.record(Reduction("elide", dict(contents)))


def _amend_briefing(host: Host, amend: Callable[[Entry, str], str]) -> None:
    cut = host.log.latest(CompactionEntry)
    if cut and (briefing := amend(cut, cut.briefing)) != cut.briefing:
        host.log.append(
            replace(cut, briefing=briefing, first_kept_entry_id=cut.first_kept_entry_id or cut.id)
        )
