"""What the model sees, as a pure function of a branch."""

from collections.abc import Sequence

from msgspec.structs import replace

from omp.agent.log import usage
from omp.agent.log.entries import (
    Carried,
    CompactionEntry,
    CustomEntry,
    Entry,
    ModelChange,
    Reduction,
    message_in,
)
from omp.llm.messages import SUMMARY, AssistantMessage, CustomMessage, Message, Usage, note


def last_compaction(entries: Sequence[Entry]) -> CompactionEntry | None:
    return next((entry for entry in reversed(entries) if isinstance(entry, CompactionEntry)), None)


def first_kept(branch: Sequence[Entry], compaction: CompactionEntry) -> int | None:
    wanted = compaction.first_kept_entry_id or compaction.id
    return next((index for index in reversed(range(len(branch))) if branch[index].id == wanted), None)


def window(branch: Sequence[Entry]) -> list[Entry]:
    """The entries that still count: what the last compaction carried, and all from its cut onwards."""
    compaction = last_compaction(branch)
    if compaction is None:
        return list(branch)
    start = first_kept(branch, compaction)
    if start is None:  # that record is damaged: go on from the first one that was written after it
        start = next((i for i, e in enumerate(branch) if e.parent_id == compaction.first_kept_entry_id), None)
    return [*compaction.carried, *branch[branch.index(compaction) if start is None else start :]]


def messages(entries: Sequence[Entry]) -> list[Message]:
    """The context that a window gives."""
    compaction = last_compaction(entries)
    said = [message for _, message in conversation(entries)]
    return [summary_message(compaction), *said] if compaction else said


def conversation(entries: Sequence[Entry]) -> list[tuple[Entry, Message]]:
    """Each entry that holds a message, with that message as reductions have left it."""
    edits = [index for index, entry in enumerate(entries) if isinstance(entry, CompactionEntry | Reduction)]
    contents = {
        entry_id: content
        for entry in entries
        if isinstance(entry, Reduction)
        for entry_id, content in entry.contents.items()
    }
    pairs = []
    for index, entry in enumerate(entries):
        if message := message_in(entry):
            if entry.id in contents:
                message = replace(message, content=contents[entry.id])
            if edits and index < edits[-1] and isinstance(message, AssistantMessage):
                message = replace(message, usage=Usage())  # it counted a context that is gone
            pairs.append((entry, message))
    return pairs


def summary_message(compaction: CompactionEntry) -> CustomMessage:
    parts = [
        compaction.summary and f"Earlier messages were replaced by this summary:\n{compaction.summary}",
        compaction.briefing,
        compaction.warning and f"Warning: {compaction.warning}",
    ]
    text = "\n\n".join(filter(None, parts))
    message = note(SUMMARY, f"<summary>\n{text}\n</summary>", tokens=compaction.tokens_after or 0)
    return replace(message, timestamp=0)


def state_of(entries: Sequence[Entry]) -> list[Carried]:
    """The few records that say all that extensions and the accounts need to know of these entries."""
    latest: dict[tuple[str, ...], Carried] = {}
    for entry in entries:
        if isinstance(entry, ModelChange):
            latest[()] = entry
        elif isinstance(entry, CustomEntry):
            latest.pop((entry.custom_type, entry.key), None)  # so that they stay in order
            latest[entry.custom_type, entry.key] = replace(entry, view=None)
    return [*usage.totals(entries).values(), *latest.values()]


def cleared(entries: Sequence[Entry], briefing: str) -> CompactionEntry:
    """The entry that empties the context, but for a briefing."""
    return CompactionEntry("", "", 0, method="clear", briefing=briefing, carried=tuple(state_of(entries)))
