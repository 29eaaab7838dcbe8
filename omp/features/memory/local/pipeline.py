"""Summarising: facts are extracted from each finished session, then consolidated into the documents."""

import asyncio
import re
from collections.abc import Callable
from hashlib import sha256
from typing import TypeVar

from omp.base import jsonio, locks
from omp.base.text import count, prompt_beside
from omp.features.memory import intake
from omp.features.memory.backend import BadAnswer, Report, SideModel
from omp.features.memory.item import Item
from omp.features.memory.local import readings, replies, sessions
from omp.features.memory.local.documents import HANDBOOK, SESSIONS, SKILLS, SUMMARY, Documents
from omp.features.memory.local.library import Library
from omp.features.memory.local.readings import Reading
from omp.features.memory.local.replies import Consolidation, Extraction, Skill
from omp.features.memory.local.store import Store
from omp.features.memory.scrub import scrub
from omp.llm.failures import ModelError

T = TypeVar("T")

SESSIONS_PER_LAUNCH = 16
ATTEMPTS_UNASKED = 3
SETBACKS_IN_A_ROW = 2  # then the model, rather than a session, is at fault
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
        return f"Summarised {count(len(pending), 'session')}{f', and renewed {SUMMARY}' * renewed}."

    def pending(self, store: Store) -> list[str]:
        unread = readings.unread(
            readings.load(store, "extract"), readings.session_sizes(self._library.project)
        )
        return [session for session in unread if not locks.is_held(self._sessions / session)]

    async def _extract(self, session: str, before: Reading) -> None:
        path = self._sessions / session
        size = path.stat().st_size
        turns = await asyncio.to_thread(sessions.read_turns, path, before.through, with_tools=True)
        text = "\n\n".join(f"[{turn.role}] {turn.text}" for turn in turns)
        through = max((turn.timestamp for turn in turns), default=before.through)
        source = f"notes on {readings.source_of(session)}"
        found = []
        try:
            for part in sessions.split(text, await self._model.room()) if text else ():
                question = f'<session date="{through[:10]}">\n{part}\n</session>'
                found += _items(await self._ask("extract", question, replies.extraction), source, through)
        except BadAnswer:
            with self._library.open() as store:
                readings.save(store, "extract", session, Reading(-1, before.through, before.failures + 1))
            raise
        with self._library.open() as store, store.transaction():
            store.add(intake.admit(found))
            readings.save(store, "extract", session, Reading(size, through))
            if found:
                name = f"{SESSIONS}/{path.stem}.md"
                Documents(self._folder, store).merge(name, _session_page(store, source))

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
            skills = [name for name in documents.generated_names(f"{SKILLS}/") if documents.generated(name)]
        result = None
        if notes:
            self._progress("Consolidating…")
            room = min(await self._model.room(), MAX_CONSOLIDATED_CHARACTERS)
            question = _briefing(list(notes.values()), by_user[: room // 4], skills, room)
            result = await self._ask("consolidate", question, replies.consolidation)
        with self._library.open() as store, store.transaction():
            _write(Documents(self._folder, store), result, skills)
            store.execute("INSERT OR REPLACE INTO generated VALUES (?, ?)", (DIGEST, digest))
        return True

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


def _write(documents: Documents, result: Consolidation | None, skills: list[str]) -> None:
    """What the model left out stays as it was. With no result, no notes are left, and all of it goes."""
    pages = dict.fromkeys(skills, "")
    if result is None:
        documents.merge(HANDBOOK, "")
        documents.merge(SUMMARY, "")
    else:
        documents.merge(HANDBOOK, result.handbook or documents.generated(HANDBOOK) or result.summary)
        documents.merge(SUMMARY, result.summary or documents.generated(SUMMARY) or result.handbook)
        pages = {} if result.skills is None else pages | dict(map(_skill_page, result.skills))
    for name, page in pages.items():
        documents.replace(name, page)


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


def _briefing(newest_first: list[Item], by_user: str, skills: list[str], room: int) -> str:
    """As many of the latest notes as fit, oldest first. Older ones stay searchable."""
    names = ", ".join(name.split("/")[1] for name in skills)
    head = f"<written-by-user>\n{by_user}\n</written-by-user>\n" if by_user else ""
    head += f"<skills>{names}</skills>\n" if names else ""
    lines = []
    room = room - len(head)
    for item in newest_first:
        line = f"- {item.timestamp[:10]} {item.kind}: {item.text}"
        if len(line) < room:
            lines.append(line)
            room -= len(line) + 1
    return "\n".join([f"{head}<notes>", *reversed(lines), "</notes>"])


def _skill_page(skill: Skill) -> tuple[str, str]:
    name = "-".join(re.findall(r"[a-z0-9]+", skill.name.lower()))[:60] or "skill"
    description = jsonio.dumps(skill.description or skill.name)
    page = f"---\nname: {name}\ndescription: {description}\n---\n\n{skill.content}"
    return f"{SKILLS}/{name}/SKILL.md", page
