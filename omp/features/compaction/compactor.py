"""One pass: summarise, and if that frees too little, rescue."""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Literal

from msgspec.structs import replace

from omp.agent.events import Progress
from omp.agent.host import Host
from omp.agent.log import context
from omp.agent.log.entries import Carried, CompactionEntry, Entry, MessageEntry, TouchedFiles
from omp.agent.log.markdown import section
from omp.agent.report import report_of
from omp.base import paths, storage
from omp.base.errors import OmpError
from omp.base.ids import now_ms
from omp.base.reporting import explain
from omp.base.text import BYTES_PER_TOKEN, compact_number, fair_share, shorten
from omp.features.compaction import cut, rescue, tokens
from omp.features.compaction.summarise import Summariser
from omp.features.compaction.tokens import Meter
from omp.llm.messages import Message, ToolResult, UserMessage

Occasion = Literal["request", "answer", "overflow", "command"]
REQUEST_FOLLOWS = "The user's latest request follows word for word. The summary says how far it has got."


class Pass:
    """The compaction entry is appended last, when its outcome is known: a line is never rewritten."""

    def __init__(self, host: Host, meter: Meter) -> None:
        self._host = host
        self._meter = meter
        self._ratio = meter.ratio
        self._before = meter.size()
        self._previous = host.log.latest(CompactionEntry) or CompactionEntry("", "", 0)
        self._archive = host.log.artifacts() / "removed"
        self._draft: CompactionEntry | None = None

    async def run(self, occasion: Occasion, focus: str) -> str:
        """Returns the warning of a dead end, or nothing."""
        host = self._host
        host.emit(Progress("compaction", "Compacting…"))
        try:
            self._draft = await self._summarise(focus)
        finally:
            host.emit(Progress("compaction", ""))
        if occasion == "command" and self._draft is None and self._before <= self._meter.threshold:
            host.inform("There is nothing to compact yet.")
            return ""
        warning = "" if self._needs_no_rescue(occasion) or self._rescue() else self._dead_end()
        if self._draft is None and warning:
            self._draft = self._uncut()
        if self._draft:
            host.record(
                replace(self._draft, tokens_before=self._before, tokens_after=self._size(), warning=warning)
            )
        return warning

    async def _summarise(self, focus: str) -> CompactionEntry | None:
        host = self._host
        budget = self._meter.budget(self._ratio)
        said = context.conversation(host.log.entries)
        chosen = cut.choose(said, budget.recent / self._ratio)
        if chosen is None:
            return None
        reminders = await host.before_cut()
        summariser = Summariser(host, self._meter, self._ratio)
        summary, method = await summariser.update(self._previous.summary, chosen.older, focus)
        room = self._meter.budget(self._ratio).summary * BYTES_PER_TOKEN
        files = _touched(self._previous.details, chosen.older, host, room // 4)
        share = fair_share(reminders, room)
        briefing = [
            *(shorten(text, share) for text in reminders),
            f"Files changed: {', '.join(files.modified_files)}" if files.modified_files else "",
            f"Files read: {', '.join(files.read_files)}" if files.read_files else "",
            self._save(chosen.older),
            REQUEST_FOLLOWS if chosen.requests else "",
        ]
        first_kept, carried = self._carry(chosen)
        text = "\n\n".join(filter(None, briefing))
        return CompactionEntry(
            summary, first_kept, 0, method=method, briefing=text, details=files, carried=carried
        )

    def _uncut(self) -> CompactionEntry:
        """An entry that leaves the context as it is, to hold a warning."""
        first_kept = self._host.log.entries[len(self._previous.carried)]
        return replace(self._previous, first_kept_entry_id=first_kept.id, method="none", warning="")

    def _carry(self, chosen: cut.Cut) -> tuple[str, tuple[Carried, ...]]:
        """The id of the first kept entry, and what stands for those before it."""
        entries = self._host.log.entries
        position = entries.index(chosen.first_kept)
        # A request that was carried here has no place of its own in the file, so it is carried again.
        first_in_file = max(position, len(self._previous.carried))
        requests = [MessageEntry(m, id=entry.id, timestamp=entry.timestamp) for entry, m in chosen.requests]
        requests += [entry for entry in entries[position:first_in_file] if isinstance(entry, MessageEntry)]
        return entries[first_in_file].id, (*context.state_of(entries[:first_in_file]), *requests)

    def _save(self, messages: Iterable[Message]) -> str:
        try:
            path = storage.make_private_dir(self._archive) / f"messages-{now_ms()}.md"
            path.touch(0o600)
            with path.open("a", encoding="utf-8") as file:
                file.writelines(map(section, messages))
        except OSError as error:
            self._host.warn(f"The model will not be able to look up the removed messages. {explain(error)}")
            return ""
        return f"For exact details, grep the removed messages in {self._archive}"

    def _window(self) -> list[Entry]:
        """The entries that would count if the pass ended now."""
        entries = self._host.log.entries
        return context.window([*entries, self._draft]) if self._draft else entries

    def _size(self) -> int:
        return self._meter.size_of(context.messages(self._window()), self._ratio)

    def _is_enough(self, passing: Iterable[Message] = ()) -> bool:
        """Leaving aside messages that the next pass will be free to remove."""
        size = self._size() - sum(map(tokens.of_message, passing)) * self._ratio
        return size <= self._meter.budget(self._ratio).target

    def _needs_no_rescue(self, occasion: Occasion) -> bool:
        latest_first = self._host.log.messages[::-1]
        if occasion == "overflow":  # a refused request cannot go out unchanged, whatever the measure says
            return self._draft is not None and self._is_enough()
        if occasion == "answer":
            return self._is_enough([m for m in latest_first if isinstance(m, UserMessage)][:1])
        # Results that the model has yet to see are worth a little of the headroom.
        unseen = takewhile(lambda message: isinstance(message, ToolResult), latest_first)
        return self._size() <= self._meter.threshold and self._is_enough(unseen)

    def _rescue(self) -> bool:
        for name, tier in rescue.TIERS.items():
            before = self._size()
            try:
                reduction, outcome = tier(context.conversation(self._window()), self._archive)
            except (OSError, OmpError, ValueError) as error:
                self._host.warn(f"Rescue by {name} failed, and removed nothing. {explain(error)}")
                continue
            if reduction.contents:
                self._host.record(reduction)
                freed = compact_number(before - self._size())
                self._host.inform(f"Rescue by {name} freed about {freed} tokens: {outcome}.")
                if self._is_enough():
                    return True
        return False

    def _dead_end(self) -> str:
        budget = self._meter.budget(self._ratio)
        if self._ratio > tokens.MAX_RATIO or self._is_enough():
            cause = "the provider still finds the context too large. Check the model's contextWindow"
        elif self._meter.fixed * self._ratio > budget.threshold / 2:
            cause = "the instructions and tools alone fill most of the window. Trim them (see /context)"
        else:
            cause = "the latest request is too large. Send a shorter one"
        sizes = f"{compact_number(self._size())} tokens remain in a window of {compact_number(budget.window)}"
        return f"Compaction cannot free enough ({sizes}): {cause}, or choose a model with a larger window."


def _touched(earlier: TouchedFiles, messages: Sequence[Message], host: Host, room: int) -> TouchedFiles:
    """The files that were changed and those that were only read, as many of the latest as fit."""
    read = list(earlier.read_files)
    modified = list(earlier.modified_files)
    for message in messages:
        if isinstance(message, ToolResult):
            report = report_of(message)
            read += (paths.display(host.cwd / path, host.cwd) for path in report.read_files)
            modified += (paths.display(host.cwd / path, host.cwd) for path in report.modified_files)
    changed = set(modified)
    return TouchedFiles(_latest([n for n in read if n not in changed], room // 2), _latest(modified, room))


def _latest(names: list[str], room: int) -> tuple[str, ...]:
    chosen = []
    for name in dict.fromkeys(reversed(names)):
        if (room := room - len(name) - 2) < 0:
            break
        chosen.append(name)
    return tuple(reversed(chosen))
