"""Summarising: facts are extracted from each finished session, then consolidated into the documents."""

import asyncio
import re
from collections.abc import Callable, Iterator
from hashlib import sha256
from typing import TypeVar

from omp.base import locks
from omp.base.text import count, prompt_beside
from omp.features.memory import anchors, intake, standing, superseding, transcript
from omp.features.memory.backend import BadAnswer, Erasure, Report, SideModel
from omp.features.memory.forgotten import Forgotten
from omp.features.memory.item import BY_AGENT, BY_USER, Item, stale_remark
from omp.features.memory.local import erasing, readings, replies, sessions, skills
from omp.features.memory.local.documents import HANDBOOK, PROPOSED, SESSIONS, SKILLS, SUMMARY, Documents
from omp.features.memory.local.glance import glance
from omp.features.memory.local.library import Library
from omp.features.memory.local.readings import Reading
from omp.features.memory.local.replies import Consolidation, Extraction, Skill
from omp.features.memory.local.store import Store
from omp.features.memory.relevance import Cue
from omp.features.memory.scrub import scrub
from omp.features.memory.traces import Traces, statement_traces
from omp.features.memory.transcript import Turn
from omp.features.memory.wording import sounds_standing
from omp.llm.failures import ModelError

T = TypeVar("T")

SESSIONS_PER_LAUNCH = 16
ATTEMPTS_UNASKED = 3
SETBACKS_IN_A_ROW = 2  # then the model, rather than a session, is at fault
CONSOLIDATED_NOTES = 2000  # more never fit
MAX_CONSOLIDATED_CHARACTERS = 60_000
DIGEST = "digest"
"""Beside the generated files: a hash of the notes that they were made from."""


class Pipeline:
    def __init__(self, library: Library, model: SideModel, progress: Report) -> None:
        self._library = library
        self._model = model
        self._progress = progress
        self._folder = library.folders["project"]
        self._sessions = library.project.state("sessions")
        self._forgotten = Forgotten(library.project)
        self.new_rules: list[Item] = []

    async def run(self, *, asked: bool) -> str:
        """Unasked, it takes only the latest few sessions, and gives up on one that keeps failing."""
        async with locks.lease(self._folder / "lease", self._progress):
            with self._library.open() as store:
                known = readings.load(store, "extract")
                pending = self.pending(store)
            if not asked:
                hopeful = [name for name in pending if known.get(name, Reading()).failures < ATTEMPTS_UNASKED]
                pending = hopeful[-SESSIONS_PER_LAUNCH:]
            failure = None
            setbacks = 0
            for number, session in enumerate(reversed(pending), start=1):
                self._progress(f"Summarising session {number:,} of {len(pending):,}…")
                try:
                    await self._extract(session, known.get(session, Reading()))
                except BadAnswer as error:
                    failure = error
                    setbacks = setbacks + 1
                    if setbacks == SETBACKS_IN_A_ROW and not asked:
                        break
                except FileNotFoundError:  # deleted meanwhile
                    continue
                else:
                    setbacks = 0
            renewed = await self._consolidate()
            if failure:
                raise failure
        if not pending and not renewed:
            return "Memory is up to date."
        renewal = f", and renewed {SUMMARY}" if renewed else ""
        return f"Summarised {count(len(pending), 'session')}{renewal}."

    def pending(self, store: Store) -> list[str]:
        unread = readings.unread(
            readings.load(store, "extract"), readings.session_sizes(self._library.project)
        )
        return [session for session in unread if not locks.is_held(self._sessions / session)]

    async def _extract(self, session: str, before: Reading) -> None:
        path = self._sessions / session
        size = path.stat().st_size
        traces = self._forgotten.traces()
        turns = await asyncio.to_thread(sessions.read_turns, path, before.through, traces, with_tools=True)
        through = max((turn.timestamp for turn in turns), default=before.through)
        source = f"notes on {readings.source_of(session)}"
        found = []
        try:
            for part in _parts(transcript.as_lines(turns), await self._model.room()) if turns else ():
                question = f'<session date="{through[:10]}">\n{part}\n</session>'
                extraction = await self._ask("extract", question, replies.extraction)
                found += _items(extraction, source, through) + _rules(extraction, turns, source)
        except BadAnswer:
            with self._library.open() as store:
                readings.save(store, "extract", session, Reading(-1, before.through, before.failures + 1))
            raise
        await asyncio.to_thread(self._keep, found, turns, session, Reading(size, through))

    def _keep(self, found: list[Item], turns: list[Turn], session: str, reading: Reading) -> None:
        for turn in turns:
            if turn.role == "user":
                self._forgotten.renew(turn.text, turn.timestamp)
        source = readings.source_of(session)
        in_force = {rule.text for rule in self._library.rules()}
        found = [item for item in self._forgotten.traces().sift(found) if item.text not in in_force]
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
                self._retire_overruled(store, item)
        self.new_rules += [item for item in found if item.kind == "rule"]

    def _retire_overruled(self, store: Store, new: Item) -> None:
        if new.kind != "fact" or not superseding.may_supersede(new.text):
            return
        earlier = [item for item in glance([store], Cue(new.text)) if item.time < new.time]
        for old in superseding.superseded(new.text, earlier):
            traces = statement_traces(old.text, new.text)
            self._forgotten.add(traces, "project")
            erasing.erase(
                store, self._folder, Erasure("project", [old], Traces(traces), old.text, new, keep=True)
            )

    async def _consolidate(self) -> bool:
        with self._library.open() as store:
            documents = Documents(self._folder, store)
            notes = store.select("WHERE kind IN ('fact', 'summary') ORDER BY time DESC, key DESC")
            digest = (
                sha256(" ".join(item.id for item in notes.values()).encode()).hexdigest() if notes else ""
            )
            if digest == documents.generated(DIGEST):
                return False
            by_user = scrub("\n".join(documents.users_part(name) for name in (SUMMARY, HANDBOOK)).strip())
            retained = store.select("WHERE kind = 'note' AND source IN (?, ?)", BY_USER, BY_AGENT)
        known = list(skills.pages(self._folder, SKILLS) | skills.pages(self._folder, PROPOSED))
        result = None
        if notes:
            self._progress("Consolidating…")
            room = min(await self._model.room(), MAX_CONSOLIDATED_CHARACTERS)
            every = sorted([*notes.values(), *retained.values()], key=lambda item: -item.time)
            every = await asyncio.to_thread(
                anchors.checked, self._library.project, every[:CONSOLIDATED_NOTES]
            )
            question = _briefing(every, by_user[: room // 4], known, room)
            result = await self._ask("consolidate", question, replies.consolidation)
        with self._library.open() as store, store.transaction():
            documents = Documents(self._folder, store)
            self._write(documents, result)
            documents.note_generated(DIGEST, digest)
        return True

    def _write(self, documents: Documents, result: Consolidation | None) -> None:
        """What the model left out stays as it was. With no result, no notes are left, and all of it goes."""
        if result is None:
            documents.merge(HANDBOOK, "")
            documents.merge(SUMMARY, "")
            skills.propose(self._folder, documents, [])
            return
        redact = self._forgotten.traces().redact  # something may have been forgotten while the model wrote
        documents.merge(HANDBOOK, redact(result.handbook or documents.generated(HANDBOOK) or result.summary))
        documents.merge(SUMMARY, redact(result.summary or documents.generated(SUMMARY) or result.handbook))
        if result.skills is not None:
            proposed = [
                Skill(each.name, redact(each.description), redact(each.content)) for each in result.skills
            ]
            skills.propose(self._folder, documents, proposed)

    async def _ask(self, stage: str, question: str, read: Callable[[str, str], T]) -> T:
        """The answer's form comes last, and in words: small models give an example back unfilled."""
        form = prompt_beside(__file__, f"{stage}_form")
        try:
            answer = await self._model.ask(prompt_beside(__file__, stage), f"{question}\n\n{form}")
        except ModelError as error:
            if error.kind in ("overflow", "fatal"):  # this session must not hold up the others
                raise BadAnswer(str(error)) from None
            raise
        return read(answer, form)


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


def _items(extraction: Extraction, source: str, timestamp: str) -> list[Item]:
    items = [Item(fact, source, timestamp, kind="fact") for fact in extraction.facts]
    if extraction.summary:
        items.append(Item(extraction.summary, source, timestamp, kind="summary"))
    return items


def _session_page(store: Store, source: str) -> str:
    items = store.select("WHERE source = ? ORDER BY key", source).values()
    summaries = "\n\n".join(item.text for item in items if item.kind == "summary")
    facts = "\n".join(f"- {item.text}" for item in items if item.kind == "fact")
    return "\n\n".join(filter(None, (f"# {source.capitalize()}", summaries, facts)))


def _briefing(newest_first: list[Item], by_user: str, known_skills: list[str], room: int) -> str:
    """As many of the latest notes as fit, oldest first. Older ones stay searchable."""
    names = ", ".join(known_skills)
    head = f"<written-by-user>\n{by_user}\n</written-by-user>\n" if by_user else ""
    head += f"<skills>{names}</skills>\n" if names else ""
    lines = []
    room = room - len(head)
    for item in newest_first:
        text = re.sub(
            r"<(?=/?(?:notes|written-by-user))", "< ", " ".join(item.text.split())
        )  # it stays a note
        line = f"- {item.timestamp[:10]} {item.kind}: {text}"
        if item.stale:
            line += f" ({stale_remark(item)})"
        if len(line) < room:
            lines.append(line)
            room -= len(line) + 1
    return "\n".join([f"{head}<notes>", *reversed(lines), "</notes>"])
