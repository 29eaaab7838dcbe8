"""Retaining a conversation: every few turns, and whatever is left when it ends."""

from omp.agent.log import reader
from omp.agent.log.entries import CustomEntry
from omp.agent.log.log import Log
from omp.base.settings.layers import Settings
from omp.features.memory import transcript
from omp.features.memory.forgotten import Forgotten
from omp.features.memory.hindsight.outbox import Document, Outbox
from omp.features.memory.hindsight.place import Places
from omp.features.memory.settings import RETAIN_EVERY, RETAIN_MODE
from omp.features.memory.transcript import Turn

RETAINED_MARK = "memory-retained"
"""A log entry with the time of the last turn that was handed to the outbox."""


class Recorder:
    def __init__(self, settings: Settings, outbox: Outbox, places: Places, log: Log) -> None:
        self._outbox = outbox
        self._place = places.conversations
        self._author = places.user
        self._forgotten = Forgotten(settings.project)
        self._log = log
        self._every = settings[RETAIN_EVERY]
        self._whole = settings[RETAIN_MODE] == "full-session"
        self._retained: str = log.recorded(RETAINED_MARK) or ""
        self._recalled: set[str] = set()
        path = log.path
        earlier = reader.read_some(path, transcript.matters) if path and path.exists() else log.entries
        self._turns = list(transcript.turns(earlier, ("hindsight",), self._recalled))
        self._insured = ""

    def record(self, cleared: str, *, flush: bool) -> bool:
        """Return whether there is something new to deliver. Turns up to `cleared` are left out."""
        seen = self._turns[-1].timestamp if self._turns else ""
        self._turns += transcript.turns(self._log.entries, ("hindsight",), self._recalled, after=seen)
        header = self._log.header
        inherited = header.timestamp if header.parent_session else ""  # a fork's origin has retained those
        turns = [turn for turn in self._turns if turn.timestamp > max(cleared, inherited)]
        new = [turn for turn in turns if turn.timestamp > self._retained]
        if not new:
            return False
        prompts = sum(turn.role == "user" for turn in new)
        due = flush or (prompts >= self._every and new[-1].role == "assistant")
        if not due and self._insured == new[-1].id:
            return False
        if kept := transcript.sifted(turns if self._whole else new, self._forgotten.traces()):
            document = self._document(kept, new[0].id)
            self._outbox.put(self._place.bank, [document], held_by="" if due else str(self._log.path))
        self._insured = new[-1].id
        if due:
            self._retained = new[-1].timestamp
            self._log.append(CustomEntry(RETAINED_MARK, self._retained))
        return due

    def _document(self, turns: list[Turn], first_new: str) -> Document:
        """Never `update_mode: append`: it is not idempotent, and it overwrites the document's tags."""
        session = self._log.id
        return Document(
            document_id=session if self._whole else f"{session}-{first_new}",
            content="\n".join(transcript.as_lines(turns, dated=True)),
            context="A conversation between a user and omp, a coding agent",
            timestamp=turns[0].timestamp,
            tags=[self._place.tag],
            metadata={"source": f"session {session[-12:]}", "session_id": session, "author": self._author},
        )
