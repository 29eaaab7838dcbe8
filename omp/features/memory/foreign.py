"""What Claude Code and Codex remember of a project: their memory files and their conversations."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from omp.base.errors import OmpError
from omp.base.project import Project
from omp.base.reporting import explain
from omp.features.memory import intake, transcript
from omp.features.memory.item import MAX_TEXT_CHARACTERS, Item, Kind
from omp.features.memory.scrub import scrub
from omp.features.memory.wording import has_words
from omp.llm.messages import AssistantMessage, UserMessage, text_of
from omp.workspace.sources import history


def from_file(path: Path, project: Project) -> list[Item] | None:
    """`None` if it is not a file of theirs."""
    if path.suffix.lower() in (".md", ".markdown"):
        return intake.admit(_facts(history.read_notes(path, project), path.name))
    if path.is_file() and history.agent_of(path):
        return intake.admit(_turns(path))
    return None


def of_project(agent: str, project: Project, warn: Callable[[str], None]) -> list[Item]:
    if agent not in history.AGENTS:
        raise OmpError(f"--from takes {' or '.join(history.AGENTS)}.")
    items = list(_facts(history.find_notes(agent, project), f"{agent} memory"))
    for path in history.session_files(agent, project):
        try:
            items += _turns(path)
        except (OmpError, OSError) as error:
            warn(f"Skipped: {explain(error)}")
    if not items:
        raise OmpError(f"{history.AGENTS[agent]} has no memory files or conversations for {project.root}.")
    return intake.admit(items)


def _facts(notes: list[history.Note], source: str) -> Iterator[Item]:
    """A model wrote them, so none becomes a rule, or reaches other projects."""
    for note in notes:
        for piece in transcript.split(note.text, MAX_TEXT_CHARACTERS):
            yield Item(piece, source, _iso(note.timestamp), kind="fact")


def _turns(path: Path) -> list[Item]:
    conversation = history.read_session(path)
    source = f"{conversation.agent} session {conversation.id[-12:]}"
    said: list[tuple[Kind, str, int]] = []
    for message in conversation.messages:
        if isinstance(message, UserMessage):
            said.append(("user", message.typed, message.timestamp))
        elif isinstance(message, AssistantMessage):
            said.append(("assistant", text_of(message.content), message.timestamp))
    return [
        Item(passage, source, _iso(moment), kind=kind)
        for kind, text, moment in said
        for passage in transcript.passages(scrub(text))  # a secret may span two passages
        if has_words(passage)
    ]


def _iso(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="milliseconds")
