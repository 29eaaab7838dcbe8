"""Reading past sessions, and making their turns searchable."""

from pathlib import Path

from omp.agent.log import reader
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.features.memory import anchors, intake, transcript
from omp.features.memory.forgotten import Forgotten
from omp.features.memory.item import Item
from omp.features.memory.local import readings
from omp.features.memory.local.readings import Reading
from omp.features.memory.local.store import Store
from omp.features.memory.traces import Traces
from omp.features.memory.transcript import Turn


def read_turns(path: Path, after: str, traces: Traces, *, with_tools: bool = False) -> list[Turn]:
    """A file that is gone, or is no session, has none."""
    try:
        entries = reader.read(path).entries if with_tools else reader.read_some(path, transcript.matters)
    except (OmpError, FileNotFoundError):
        return []
    said = transcript.turns(entries, readings.REMEMBERED_WHILE, set(), after=after, with_tools=with_tools)
    return transcript.sifted(said, traces)


def index(store: Store, project: Project, sizes: dict[str, int]) -> None:
    """Add the new turns of some sessions, in one transaction."""
    with store.transaction():
        traces = Forgotten(project).traces()
        known = readings.load(store, "index")
        for session in readings.unread(known, sizes):
            through = known.get(session, Reading()).through
            turns = read_turns(project.state("sessions") / session, through, traces)
            source = readings.source_of(session)
            passages = (
                Item(passage, source, turn.timestamp, kind="user" if turn.role == "user" else "assistant")
                for turn in turns
                for passage in transcript.passages(turn.text)
            )
            store.add(anchors.anchored(project, intake.admit(passages)))
            through = max((turn.timestamp for turn in turns), default=through)
            readings.save(store, "index", session, Reading(sizes[session], through))
