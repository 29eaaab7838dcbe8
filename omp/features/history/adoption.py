"""Copying a conversation of Claude Code or Codex into a project."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from omp.agent.log import copies, reader, store, upkeep
from omp.agent.log.entries import CompactionEntry, Entry, entry_for
from omp.agent.log.log import file_name, line_of, masked, new_header
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.features.history.importer import Imported, call_title
from omp.llm.messages import SUMMARY, AssistantMessage, Message, ToolResult, is_note, text_of
from omp.workspace.sources import history
from omp.workspace.sources.history import Conversation


def adopt(source: Path, project: Project) -> Imported:
    """The copy gets the source's date, so that it takes its place among the project's own sessions."""
    conversation = history.read_session(source)
    header = new_header(project.root, _origin(conversation))
    target = store.folder_for(project) / file_name(header)
    lines = (line_of(masked(entry)) for entry in _entries(conversation.messages))
    copies.save(target, header, lines, upkeep.as_title(conversation.title))
    written = source.stat().st_mtime_ns
    os.utime(target, ns=(written, written))
    damaged = conversation.damaged_lines
    return Imported(target, [f"{source}: {reader.damage_report(damaged)}"] if damaged else [])


class Copies:
    """What a project has imported before."""

    def __init__(self, project: Project) -> None:
        self._dates: dict[str | None, int] = {}
        for path in reversed(store.session_files(project)):
            try:
                with path.open("rb") as file:
                    self._dates[reader.read_header(file, path).parent_session] = path.stat().st_mtime_ns
            except (OmpError, OSError):
                continue

    def are_current(self, agent: str, source: Path) -> bool:
        """False once the other agent has gone on with the conversation."""
        return (
            self._dates.get(f"{agent}:{history.session_id(agent, source)}", -1) >= source.stat().st_mtime_ns
        )


def _origin(conversation: Conversation) -> str:
    return f"{conversation.agent}:{conversation.id}"


def _entries(messages: list[Message]) -> Iterator[Entry]:
    titles: dict[str, str] = {}
    parent = None
    for number, message in enumerate(messages, 1):
        if isinstance(message, AssistantMessage):
            titles |= {call.id: call_title(call.name, call.arguments) for call in message.calls}
        elif isinstance(message, ToolResult):
            message = replace(message, details={"title": titles.get(message.tool_call_id, message.tool_name)})
        entry = entry_for(message)
        if is_note(message, SUMMARY):
            entry = CompactionEntry(text_of(message.content), "", 0, method="imported")
        moment = datetime.fromtimestamp(message.timestamp / 1000, UTC).isoformat(timespec="milliseconds")
        yield replace(entry, id=f"{number:08x}", parent_id=parent, timestamp=moment.replace("+00:00", "Z"))
        parent = f"{number:08x}"
