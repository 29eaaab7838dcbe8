"""The first stage of summarising: a model takes notes on a session, and says which old ones it overrules."""

import asyncio
from collections.abc import Iterator
from heapq import nlargest

from msgspec import Struct

from omp.base.text import one_line, prompt_beside
from omp.features.memory import anchors, intake, standing, superseding, transcript
from omp.features.memory.backend import BadAnswer, Erasure, SideModel
from omp.features.memory.forgotten import Forgotten
from omp.features.memory.item import Item
from omp.features.memory.local import asking, erasing, readings, replies, sessions
from omp.features.memory.local.documents import SESSIONS, Documents
from omp.features.memory.local.glance import glance
from omp.features.memory.local.library import Library
from omp.features.memory.local.readings import Reading
from omp.features.memory.local.replies import Extraction
from omp.features.memory.local.store import Store
from omp.features.memory.relevance import Cue
from omp.features.memory.traces import Traces, seconds, statement_traces
from omp.features.memory.transcript import Turn
from omp.features.memory.wording import sounds_standing, stems

KNOWN_NOTES = 60


class _Notes(Struct):
    items: list[Item] = []
    overruled: dict[str, list[Item]] = {}
    """By the text of the fact that takes their place."""


class Extractor:
    def __init__(self, library: Library, model: SideModel) -> None:
        self._library = library
        self._model = model
        self._folder = library.folders["project"]
        self._forgotten = Forgotten(library.project)
        self.news: list[str] = []
        """What the user must be told."""

    async def extract(self, session: str, before: Reading) -> None:
        path = self._library.project.state("sessions") / session
        size = path.stat().st_size
        traces = self._forgotten.traces()
        turns = await asyncio.to_thread(sessions.read_turns, path, before.through, traces, with_tools=True)
        through = max((turn.timestamp for turn in turns), default=before.through)
        source = f"notes on {readings.source_of(session)}"
        try:
            notes = await self._take_notes(turns, source, through) if turns else _Notes()
        except BadAnswer:
            with self._library.open() as store:
                readings.save(store, "extract", session, Reading(-1, before.through, before.failures + 1))
            raise
        await asyncio.to_thread(self._keep, notes, turns, session, Reading(size, through))

    async def _take_notes(self, turns: list[Turn], source: str, through: str) -> _Notes:
        notes = _Notes()
        room = await self._model.room()
        for part in _parts(transcript.as_lines(turns), room):
            said = set(stems(part))
            known = await asyncio.to_thread(self._known, said, through, room // 8)
            extraction = await self._ask(f'<session date="{through[:10]}">\n{part}\n</session>', known)
            facts = list(extraction.facts)
            for old in known:
                now = "" if old.kind == "rule" else extraction.outdated.get(old.id, "")  # the user's to end
                if said.intersection(stems(now)) - set(stems(old.text)):  # or the model has made it up
                    facts.append(now)
                    notes.overruled.setdefault(now, []).append(old)
            held = {item.text for item in known}
            new = (fact for fact in dict.fromkeys(facts) if fact not in held)
            notes.items += [Item(fact, source, through, kind="fact") for fact in new]
            if extraction.summary:
                notes.items.append(Item(extraction.summary, source, through, kind="summary"))
            notes.items += _rules(extraction, turns, source)
        return notes

    def _known(self, said: set[str], through: str, room: int) -> list[Item]:
        """The rules, and the earlier notes that a session most likely bears on."""
        with self._library.open() as store:
            earlier = [item for item in store.latest_facts() if item.time <= seconds(through)]
        chosen = []
        likely = nlargest(KNOWN_NOTES, earlier, lambda each: _share(stems(each.text), said))
        for item in [*self._library.rules(), *likely]:
            if len(item.text) < room:
                chosen.append(item)
                room -= len(item.text)
        return chosen

    async def _ask(self, question: str, known: list[Item]) -> Extraction:
        more = ""
        if known:
            listed = "\n".join(f"[{item.id}] {asking.as_line(item.text)}" for item in known)
            question += f"\n<known>\n{listed}\n</known>"
            more = prompt_beside(__file__, "extract_known")
        return await asking.ask(self._model, "extract", question, replies.extraction, more)

    def _keep(self, notes: _Notes, turns: list[Turn], session: str, reading: Reading) -> None:
        for turn in turns:
            if turn.role == "user":
                self._forgotten.renew(turn.text, turn.timestamp)
        source = readings.source_of(session)
        in_force = {rule.text for rule in self._library.rules()}
        found = [item for item in self._forgotten.traces().sift(notes.items) if item.text not in in_force]
        found = anchors.anchored(self._library.project, intake.admit(found))
        with self._library.open() as store:
            said = list(store.select("WHERE source = ?", source).values())
            found = [anchors.inherited(item, said) for item in found]
            with store.transaction():
                store.add(found)
                readings.save(store, "extract", session, reading)
                if found:
                    name = f"{SESSIONS}/{session.removesuffix('.jsonl')}.md"
                    Documents(self._folder, store).merge(name, _session_page(store, f"notes on {source}"))
            for item in found:
                if item.kind == "fact":
                    for old in notes.overruled.get(item.text) or _plainly_overruled(store, item):
                        self._retire(store, old, item)
                elif item.kind == "rule":
                    told = f"New rule, in your words: {one_line(item.text, 200)}"
                    self.news.append(f"{told}\n`omp memory forget {item.id}` takes it back.")

    def _retire(self, store: Store, old: Item, new: Item) -> None:
        traces = statement_traces(old.text, new.text)
        self._forgotten.add(traces, "project")
        erasing.erase(
            store, self._folder, Erasure("project", [old], Traces(traces), old.text, new, keep=True)
        )
        if old.is_deliberate:
            told = f"Memory replaced “{one_line(old.text)}” with “{one_line(new.text)}”"
            self.news.append(f"{told}\nIf the first still holds, retain it again.")


def _plainly_overruled(store: Store, new: Item) -> list[Item]:
    if not superseding.may_supersede(new.text):
        return []
    earlier = [item for item in glance([store], Cue(new.text)) if item.time < new.time]
    return superseding.superseded(new.text, earlier)


def _share(words: list[str], said: set[str]) -> float:
    return sum(word in said for word in words) / (len(words) or 1)


def _parts(lines: list[str], room: int) -> Iterator[str]:
    part: list[str] = []
    size = 0
    for line in lines:
        if part and size + len(line) > room:
            yield "\n".join(part)
            part = []
            size = 0
        part.append(line)
        size += len(line) + 1
    yield "\n".join(part)


def _rules(extraction: Extraction, turns: list[Turn], source: str) -> list[Item]:
    """The model only points at them. The words are taken from the user's turns."""
    rules = {}
    for turn in turns:
        for quotation in extraction.rules if turn.role == "user" else ():
            if sounds_standing(rule := standing.own_words(quotation, [turn.text])):
                rules[rule] = Item(rule, source, turn.timestamp, kind="rule")
    return list(rules.values())


def _session_page(store: Store, source: str) -> str:
    items = store.select("WHERE source = ? ORDER BY key", source).values()
    summaries = "\n\n".join(item.text for item in items if item.kind == "summary")
    facts = "\n".join(f"- {item.text}" for item in items if item.kind == "fact")
    return "\n\n".join(filter(None, (f"# {source.capitalize()}", summaries, facts)))
