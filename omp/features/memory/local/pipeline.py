"""Summarising: facts are extracted from each finished session, then consolidated into the documents."""

import asyncio
from hashlib import sha256

from omp.base import locks
from omp.base.text import count
from omp.features.memory import anchors
from omp.features.memory.backend import BadAnswer, Report, SideModel
from omp.features.memory.forgotten import Forgotten
from omp.features.memory.item import BY_AGENT, BY_USER, Item, stale_remark
from omp.features.memory.local import asking, readings, replies, skills
from omp.features.memory.local.documents import (
    DIGEST,
    HANDBOOK,
    PROPOSED,
    SKILLS,
    SUMMARY,
    Documents,
)
from omp.features.memory.local.extracting import Extractor
from omp.features.memory.local.library import Library
from omp.features.memory.local.readings import Reading
from omp.features.memory.local.replies import Consolidation, Skill
from omp.features.memory.local.store import Store
from omp.features.memory.scrub import scrub

SESSIONS_PER_LAUNCH = 16
ATTEMPTS_UNASKED = 3
SETBACKS_IN_A_ROW = 2  # then the model, rather than a session, is at fault
CONSOLIDATED_NOTES = 2000  # more never fit
MAX_CONSOLIDATED_CHARACTERS = 60_000


class Pipeline:
    def __init__(self, library: Library, model: SideModel, progress: Report) -> None:
        self._library = library
        self._model = model
        self._progress = progress
        self._folder = library.folders["project"]
        self._sessions = library.project.state("sessions")
        self._forgotten = Forgotten(library.project)
        self.extractor = Extractor(library, model)

    async def run(self, *, asked: bool) -> str:
        """Unasked, it takes only the latest few sessions, and gives up on one that keeps failing."""
        async with locks.lease(self._folder / "lease", self._progress):
            with self._library.open() as store:
                known = readings.load(store, "extract")
                pending = self.pending(store)
            if not asked:
                hopeful = [name for name in pending if known.get(name, Reading()).failures < ATTEMPTS_UNASKED]
                pending = hopeful[-SESSIONS_PER_LAUNCH:]
            # Oldest first, so that a later session can overrule an earlier one. Those that failed go last.
            pending.sort(key=lambda name: known.get(name, Reading()).failures)
            failure = None
            setbacks = 0
            for number, session in enumerate(pending, start=1):
                self._progress(f"Summarising session {number:,} of {len(pending):,}…")
                try:
                    await self.extractor.extract(session, known.get(session, Reading()))
                except BadAnswer as error:
                    failure = error
                    setbacks += 1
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

    async def _consolidate(self) -> bool:
        with self._library.open() as store:
            documents = Documents(self._folder, store)
            notes = store.select("WHERE kind IN ('fact', 'summary') ORDER BY time DESC, key DESC")
            ids = " ".join(item.id for item in notes.values())
            digest = sha256(ids.encode()).hexdigest() if ids else ""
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
            result = await asking.ask(self._model, "consolidate", question, replies.consolidation)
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


def _briefing(newest_first: list[Item], by_user: str, known_skills: list[str], room: int) -> str:
    """As many of the latest notes as fit, oldest first. Older ones stay searchable."""
    names = ", ".join(known_skills)
    head = f"<written-by-user>\n{by_user}\n</written-by-user>\n" if by_user else ""
    head += f"<skills>{names}</skills>\n" if names else ""
    lines = []
    room -= len(head)
    for item in newest_first:
        line = f"- {item.timestamp[:10]} {item.kind}: {asking.as_line(item.text)}"
        if item.stale:
            line += f" ({stale_remark(item)})"
        if len(line) < room:
            lines.append(line)
            room -= len(line) + 1
    return "\n".join([f"{head}<notes>", *reversed(lines), "</notes>"])
