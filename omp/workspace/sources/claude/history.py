"""Claude Code's transcripts and memory files, under `~/.claude/projects/`."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from omp.base import storage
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
from omp.workspace.sources import claude, frontmatter, places, transcripts
from omp.workspace.sources.claude import tools
from omp.workspace.sources.transcripts import Conversation, Json, Note

_TITLES = {"summary": "summary", "ai-title": "aiTitle", "custom-title": "customTitle"}
"""The records that name a session, weakest first, each with its field."""
_ALIKE = ("bash", "read", "write", "edit", "glob", "grep", "fetch", "web_search")
_SAME_ARGUMENTS = {tools.NAMES[name][0]: name for name in _ALIKE} | {"MultiEdit": "edit"}
_INJECTED_TAGS = r"system-reminder|ide_\w+|local-command-\w+|command-message|task-notification"
_INJECTED = rf"(?s)<({_INJECTED_TAGS})>(?:(?!<\1>).)*?</\1>"
_SHORT_NAME_CHARS = 200
_RECORDS_TO_SNIFF = 200
_ONE_FACT_CHARS = 1500


def is_record(record: Json) -> bool:
    return record.get("type") in ("user", "assistant") and isinstance(record.get("message"), dict)


def session_files(project: Project) -> list[Path]:
    """A folder's name is only a hint, since `/a/b-c` and `/a/b/c` have the same one."""
    starts = tuple(_folder_name(root) for root in (project.root, project.identity))
    folders = [folder for folder in (claude.home() / "projects").glob("*/") if folder.name.startswith(starts)]
    found = (
        path for folder in folders for path in folder.glob("*.jsonl") if not path.name.startswith("agent-")
    )
    return [path for path in found if transcripts.is_within(project, _cwd_of(path))]


def read_session(path: Path) -> Conversation:
    conversation = Conversation("claude", path.stem)
    titles: dict[str, str] = {}
    linked: list[tuple[int, Json]] = []
    for number, record in transcripts.records(path, conversation.damaged_lines):
        kind = str(record.get("type"))
        if kind in _TITLES:
            titles[kind] = str(record.get(_TITLES[kind]) or "")
        elif not record.get("isSidechain"):
            linked.append((number, record))
    conversation.title = next(filter(None, map(titles.get, reversed(_TITLES))), "")
    names: dict[str, str] = {}
    timestamp = transcripts.modified(path)
    for number, record in _without_abandoned(linked):
        timestamp = transcripts.milliseconds(record.get("timestamp"), timestamp)
        try:
            if record.get("type") == "assistant":
                _add_reply(conversation, record, names, timestamp)
            elif record.get("type") == "user":
                _add_input(conversation, record, names, timestamp)
            elif steer := _typed_during_a_run(record):
                _add_input(conversation, {"message": {"content": steer}}, names, timestamp)
        except transcripts.MALFORMED:
            conversation.damaged_lines.append(number)
    return conversation


def memory_files(project: Project) -> list[Path]:
    names = dict.fromkeys(_folder_name(root) for root in (project.identity, project.root))
    return [
        path for name in names for path in sorted((claude.home() / "projects" / name).glob("memory/*.md"))
    ]


def read_notes(path: Path) -> Iterator[Note]:
    """A file with a header holds one fact, with its reasons. Any other holds a list of them."""
    text = storage.read_text(path, places.MAX_FILE_BYTES)
    try:
        header, body = frontmatter.split(text, path)
    except OmpError:
        header = {}
        body = text
    timestamp = transcripts.milliseconds(header.get("modified"), transcripts.modified(path))
    metadata = header.get("metadata")
    personal = (metadata if isinstance(metadata, dict) else header).get("type") == "user"
    topic = str(header.get("description") or header.get("name") or "")
    if header and len(body) < _ONE_FACT_CHARS:
        yield Note(f"{topic}\n{body}".strip(), path, timestamp, personal)
        return
    # The lines of an index say nothing that the files which they name do not.
    entry = r"(?m)^[-*] +\[[^]\n]*\]\(([^)\n]+)\).*$"
    body = re.sub(entry, lambda line: "" if os.path.isfile(path.parent / line[1]) else line[0], body)
    yield from (Note(fact, path, timestamp, personal) for fact in transcripts.facts(body, topic))


def _folder_name(root: Path) -> str:
    return re.sub(r"[^A-Za-z0-9]", "-", str(root))[:_SHORT_NAME_CHARS]


def _cwd_of(path: Path) -> object:
    try:
        first = islice(transcripts.records(path, []), _RECORDS_TO_SNIFF)
        return next((record["cwd"] for _, record in first if "cwd" in record), None)
    except (OmpError, OSError):
        return None


def _without_abandoned(records: list[tuple[int, Json]]) -> list[tuple[int, Json]]:
    """Leave out each prompt that the user rewound, and all that came of it.

    The path to the last record would not do, since the results of parallel calls lie beside it.
    """
    parents = {
        record["uuid"]: str(record.get("parentUuid") or record.get("logicalParentUuid") or "")
        for _, record in records
        if isinstance(record.get("uuid"), str)
    }
    current = set()
    place = next((str(record.get("uuid")) for _, record in reversed(records) if is_record(record)), "")
    while place in parents and place not in current:
        current.add(place)
        place = parents[place]
    forks = {parents[each] for each in current} - {""}
    abandoned = set()
    kept = []
    for number, record in records:
        own = str(record.get("uuid"))
        parent = parents.get(own)
        if own not in current and (parent in abandoned or (parent in forks and _is_prompt(record))):
            abandoned.add(own)
        else:
            kept.append((number, record))
    return kept


def _is_prompt(record: Json) -> bool:
    if not is_record(record) or record["type"] != "user":
        return False
    content = record["message"].get("content")
    blocks = content if isinstance(content, list) else []
    return not any(isinstance(block, dict) and block.get("type") == "tool_result" for block in blocks)


def _add_reply(conversation: Conversation, record: Json, names: dict[str, str], timestamp: int) -> None:
    message = record["message"]
    if record.get("isApiErrorMessage") or message.get("model") == "<synthetic>":
        return
    blocks: list[Block] = []
    for block in _blocks(message["content"]):
        if block["type"] == "text" and block["text"].strip():
            blocks.append(Text(block["text"]))
        elif block["type"] == "thinking" and block["thinking"].strip():
            blocks.append(Thinking(block["thinking"]))
        elif block["type"] == "tool_use":
            name = _SAME_ARGUMENTS.get(block["name"], str(block["name"]))
            blocks.append(ToolCall(str(block["id"]), name, tools.own_arguments(name, block["input"])))
            names[str(block["id"])] = name
    conversation.add_reply(blocks, "anthropic", str(message.get("model") or "claude"), timestamp)


def _add_input(conversation: Conversation, record: Json, names: dict[str, str], timestamp: int) -> None:
    blocks = _blocks(record["message"]["content"])
    for block in blocks:
        if block["type"] == "tool_result" and (name := names.pop(block["tool_use_id"], None)):
            content = _content(block.get("content") or "")
            failed = bool(block.get("is_error"))
            conversation.messages.append(
                ToolResult(block["tool_use_id"], name, content, failed, {}, timestamp)
            )
    if blocks and str(blocks[0].get("text")).startswith("<local-command-stdout>"):
        _drop_local_command(conversation)
    content = _content(blocks)
    text = text_of(content)
    if not content or text.startswith("[Request interrupted"):
        return
    if record.get("isCompactSummary"):
        conversation.messages.append(CustomMessage(SUMMARY, content, timestamp=timestamp))
    elif record.get("isMeta") or text.startswith(("<bash-stdout>", "<bash-stderr>")):
        conversation.messages.append(CustomMessage("imported", content, timestamp=timestamp))
    else:
        images = (block for block in content if isinstance(block, Image))
        conversation.messages.append(UserMessage((Text(_as_typed(text)), *images), timestamp))


def _typed_during_a_run(record: Json) -> Any:
    attachment = record.get("attachment") or {}
    return attachment.get("prompt") if attachment.get("type") == "queued_command" else None


def _drop_local_command(conversation: Conversation) -> None:
    """`/clear` and `/model` were never meant for the model."""
    last = conversation.messages[-1] if conversation.messages else None
    if isinstance(last, UserMessage) and last.typed.startswith("/"):
        conversation.messages.pop()


def _as_typed(text: str) -> str:
    if command := re.match(r"<command-name>(.*)</command-name>", text):
        arguments = re.search(r"(?s)<command-args>(.*)</command-args>", text)
        return f"{command[1]} {arguments[1] if arguments else ''}".strip()
    return re.sub(r"(?s)^<bash-input>(.*)</bash-input>$", r"!\1", text)


def _blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _content(given: Any) -> Content:
    content: list[Text | Image] = []
    for block in _blocks(given):
        if block["type"] == "text" and (text := re.sub(_INJECTED, "", block["text"]).strip()):
            content.append(Text(text))
        elif block["type"] == "image" and block["source"].get("type") == "base64":
            content.append(Image(str(block["source"]["data"]), str(block["source"]["media_type"])))
    return tuple(content)
