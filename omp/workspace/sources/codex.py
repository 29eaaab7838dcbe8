"""Codex's rollouts and memories, under `~/.codex/`."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from omp.base import jsonio, storage
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.llm.messages import (
    SUMMARY,
    Block,
    Content,
    CustomMessage,
    Image,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    UserMessage,
    text_of,
)
from omp.workspace.sources import transcripts
from omp.workspace.sources.places import home_of
from omp.workspace.sources.transcripts import Conversation, Json, Note

_SHELLS = ("shell", "shell_command", "exec_command", "container.exec", "local_shell")
_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
# Codex sends its own context in the user's name.
_INJECTED = (
    r"# AGENTS\.md instructions|</?image\b|<(environment_context|user_instructions|turn_aborted|skill|"
    r"user_shell_command|subagent_notification|permissions|recommended_plugins|user_action)\b"
)
# The bookkeeping that stands before a command's output.
_PREAMBLE = (
    r"\A(?:(?:Chunk ID|Wall time|Original token count): .*\n"
    r"|(?:Exit code:|Process exited with code) 0\n|Output:\n)+"
)
_TASK_GROUP = "# Task Group:"


def is_record(record: Json) -> bool:
    """Early rollouts had no envelope around their items."""
    is_bare = record.get("type") == "message" and "role" in record and "content" in record
    return is_bare or record.get("type") in ("session_meta", "response_item")


def session_files(project: Project) -> list[Path]:
    found = []
    for folder in ("sessions", "archived_sessions"):
        for path in (home_of(".codex") / folder).rglob("*.jsonl"):
            meta = _meta_of(path)
            source = meta.get("source")
            is_subagent = isinstance(source, dict) and "subagent" in source
            if not is_subagent and transcripts.is_within(project, meta.get("cwd")):
                found.append(path)
    return found


def session_id(path: Path) -> str:
    return str(_meta_of(path).get("id") or path.stem)


def read_session(path: Path) -> Conversation:
    reader = _Reader(Conversation("codex", session_id(path)))
    timestamp = transcripts.modified(path)
    for number, record in transcripts.records(path, reader.conversation.damaged_lines):
        timestamp = transcripts.milliseconds(record.get("timestamp"), timestamp)
        try:
            reader.take(record, timestamp)
        except transcripts.MALFORMED:
            reader.conversation.damaged_lines.append(number)
    return reader.conversation


def memory_file() -> Path:
    """It holds the memories of all projects."""
    return home_of(".codex") / "memories/MEMORY.md"


def is_memory(text: str) -> bool:
    return f"\n{_TASK_GROUP}" in f"\n{text}"


def read_notes(path: Path, project: Project | None) -> Iterator[Note]:
    """What its task groups have learned; with a project, only those whose `applies_to` names it."""
    for group in f"\n{storage.read_text(path)}".split(f"\n{_TASK_GROUP}")[1:]:
        topic, _, body = group.partition("\n")
        if project and not any(transcripts.is_within(project, folder) for folder in _folders_in(body)):
            continue
        for section in re.split(r"(?m)^(?=## )", body)[1:]:
            if not re.match(r"## Task \d", section):  # those are an index of rollouts
                for fact in transcripts.facts(re.sub(r" ?\[Task \d+\]", "", section), topic.strip()):
                    yield Note(fact, path, transcripts.modified(path))


def _folders_in(group: str) -> list[str]:
    line = re.search(r"(?m)^applies_to:([^;\n]*)", group)
    parts = re.split(r",| and | plus ", line[1]) if line else []
    return [part.strip().removeprefix("cwd=").strip("`") for part in parts]


def _meta_of(path: Path) -> Json:
    with suppress(OmpError, OSError):
        for _, record in transcripts.records(path, []):
            meta = record.get("payload", record)
            return meta if isinstance(meta, dict) else {}
    return {}


class _Reader:
    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        self._model = "codex"
        self._names: dict[str, str] = {}

    def take(self, record: Json, timestamp: int) -> None:
        payload = record.get("payload", record)
        match record.get("type"):
            case "turn_context":
                self._model = str(payload.get("model") or self._model)
            case "compacted" if payload.get("message"):  # else the summary is encrypted, and of no use
                summary = (Text(str(payload["message"])),)
                self.conversation.messages.append(CustomMessage(SUMMARY, summary, timestamp=timestamp))
            case "event_msg":
                if payload.get("type") == "thread_rolled_back":
                    self._roll_back(int(payload["num_turns"]))
            case _:
                self._take_item(payload, timestamp)

    def _take_item(self, item: Json, timestamp: int) -> None:
        messages = self.conversation.messages
        kind = item.get("type")
        if kind == "message" and item["role"] == "user":
            said = _content(item["content"])
            said = tuple(
                b for b in said if not (isinstance(b, Text) and re.match(_INJECTED, b.text.lstrip()))
            )
            if said:
                typed = text_of(said).rpartition("## My request for Codex:")[2].strip()
                images = (block for block in said if isinstance(block, Image))
                messages.append(UserMessage((Text(typed), *images), timestamp))
        elif kind in ("function_call_output", "custom_tool_call_output"):
            if name := self._names.pop(item["call_id"], None):
                content, failed = _output(item["output"])
                messages.append(ToolResult(item["call_id"], name, content, failed, {}, timestamp))
        else:
            self.conversation.add_reply(self._blocks(item), "openai", self._model, timestamp)

    def _blocks(self, item: Json) -> list[Block]:
        kind = item.get("type")
        if kind == "message" and item["role"] == "assistant":
            return [block for block in _content(item["content"]) if isinstance(block, Text)]
        if kind == "reasoning":
            return [Thinking(str(part["text"])) for part in item.get("summary") or ()]
        if kind in _CALLS:
            call = _call(item)
            self._names[call.id] = call.name
            return [call]
        return []

    def _roll_back(self, turns: int) -> None:
        messages = self.conversation.messages
        while messages and turns > 0:
            if isinstance(messages.pop(), UserMessage):
                turns -= 1


def _call(item: Json) -> ToolCall:
    name = str(item.get("name", "local_shell"))
    given = item.get("arguments") or item.get("action") or item.get("input") or {}
    arguments = _as_object(given) or {"input": given}
    command = arguments.get("command") or arguments.get("cmd")
    if name not in _SHELLS or not command:
        return ToolCall(str(item["call_id"]), name, arguments)
    if isinstance(command, list):
        is_script = len(command) == 3 and command[1] in ("-c", "-lc")
        command = command[2] if is_script else shlex.join(command)
    return ToolCall(str(item["call_id"]), "bash", {"command": command})


def _output(given: Any) -> tuple[Content, bool]:
    """A result, and whether it is a failure."""
    wrapped = _as_object(given)
    if wrapped and "output" in wrapped and isinstance(wrapped.get("metadata"), dict):
        return _content(wrapped["output"]), bool(wrapped["metadata"].get("exit_code"))
    content = _content(given.get("content", [given]) if isinstance(given, dict) else given)
    failure = re.search(r"(?m)^(Exit code:|Process exited with code) [1-9]", text_of(content)[:300])
    if content and isinstance(first := content[0], Text):
        content = (Text(re.sub(_PREAMBLE, "", first.text) or first.text), *content[1:])
    return content, failure is not None


def _as_object(given: Any) -> Json | None:
    if isinstance(given, str) and given.startswith("{"):
        with suppress(msgspec.DecodeError):
            given = jsonio.loads(given)
    return given if isinstance(given, dict) else None


def _content(given: Any) -> Content:
    content: list[Text | Image] = []
    for part in [{"text": given}] if isinstance(given, str) else given:
        if (part.get("text") or "").strip():
            content.append(Text(part["text"]))
        elif image := re.fullmatch(r"(?s)data:(image/\w+);base64,(.+)", part.get("image_url") or ""):
            content.append(Image(image[2], image[1]))
    return tuple(content)
