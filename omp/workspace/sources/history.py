"""The conversations and memories that Claude Code and Codex have kept. Nothing here masks keys."""

from itertools import islice
from pathlib import Path

from omp.base import storage
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.llm.messages import UserMessage
from omp.workspace.sources import codex, transcripts
from omp.workspace.sources.claude import history as claude
from omp.workspace.sources.transcripts import Conversation, Note

__all__ = [
    "AGENTS",
    "Conversation",
    "Note",
    "agent_of",
    "find_notes",
    "read_notes",
    "read_session",
    "session_files",
    "session_id",
]

AGENTS = {"claude": "Claude Code", "codex": "Codex"}
_RECORDS_TO_SNIFF = 200


def session_files(agent: str, project: Project) -> list[Path]:
    """This project's, those of its subfolders included, oldest first."""
    found = claude.session_files(project) if agent == "claude" else codex.session_files(project)
    return sorted(found, key=lambda path: (transcripts.modified(path), path))


def agent_of(path: Path) -> str | None:
    """Whose session file it is, by its first records."""
    for _, record in islice(transcripts.records(path, []), _RECORDS_TO_SNIFF):
        if record.get("type") == "session":  # the header of omp and oh-my-pi
            return None
        if claude.is_record(record):
            return "claude"
        if codex.is_record(record):
            return "codex"
    return None


def session_id(agent: str, path: Path) -> str:
    return path.stem if agent == "claude" else codex.session_id(path)


def read_session(path: Path) -> Conversation:
    agent = agent_of(path)
    if agent is None:
        raise OmpError(f"{path} holds no conversation of Claude Code or Codex.")
    conversation = claude.read_session(path) if agent == "claude" else codex.read_session(path)
    if not any(isinstance(message, UserMessage) for message in conversation.messages):
        raise OmpError(f"{path} holds no prompt of the user's.")
    conversation.damaged_lines.sort()
    return conversation


def find_notes(agent: str, project: Project) -> list[Note]:
    if agent == "claude":
        return [note for path in claude.memory_files(project) for note in claude.read_notes(path)]
    return list(codex.read_notes(codex.memory_file(), project)) if codex.memory_file().is_file() else []


def read_notes(path: Path, project: Project | None = None) -> list[Note]:
    """The facts in one Markdown file. Of Codex's, which covers all projects, only those of `project`."""
    if codex.is_memory(storage.read_text(path)):
        return list(codex.read_notes(path, project))
    return list(claude.read_notes(path))
