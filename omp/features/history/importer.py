"""Copying an oh-my-pi session, of version 1 to 3, into a project."""

import re
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from omp.agent.log import context, copies, reader, store
from omp.agent.log.entries import FORMAT_VERSION, Entry, KnownEntry
from omp.agent.log.log import file_name, line_of, masked, new_header
from omp.base import jsonio, paths, secrets, storage
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.base.text import one_line
from omp.workspace.sources import transcripts

MAX_BLOB_BYTES = 64 << 20
REPLY_BLOCKS = ("text", "thinking", "redactedThinking", "toolCall")
STUB_METHODS = ("remote", "snapcompact")  # their summary is a stub; the substance is in another form
Json = dict[str, Any]


class Imported(Struct, frozen=True):
    path: Path
    problems: list[str]


class Foreign(Entry, frozen=True, tag="imported"):
    """Stands for an entry that means nothing to omp but is the parent of others."""

    kind: str


def import_session(source: Path, project: Project) -> Imported:
    converter = _Converter(source)
    entries = converter.read()
    header = new_header(project.root, converter.source_id)
    target = store.folder_for(project) / file_name(header)
    copies.save(target, header, map(line_of, _with_state(entries)), converter.title)
    if converter.damaged:
        converter.problems.append(reader.damage_report(converter.damaged))
    return Imported(target, converter.problems)


def _with_state(entries: list[Entry]) -> Iterator[Entry]:
    """Give the last compaction what a resume needs from before its cut."""
    branch = reader.branch_of(entries)
    last = context.last_compaction(branch)
    for entry in entries:
        if last and entry is last:
            yield replace(
                last, carried=tuple(context.state_of(branch[: context.first_kept(branch, last) or 0]))
            )
        else:
            yield entry


class _Converter:
    def __init__(self, source: Path) -> None:
        self._source = source
        self._version = 0
        self._call_titles: dict[str, str] = {}
        self.source_id = ""
        self.title = ""
        self.damaged: list[int] = []
        self.problems: list[str] = []

    def read(self) -> list[Entry]:
        entries: list[Entry] = []
        for number, record in self._records():
            if not self._version:
                self._read_preamble(record)
                continue
            if self._version == 1:  # a plain list, whose compactions count from the header
                record |= {"id": f"{len(entries) + 1:08x}", "parentId": entries[-1].id if entries else None}
                if isinstance(index := record.get("firstKeptEntryIndex"), int):
                    record["firstKeptEntryId"] = f"{index:08x}"
            try:
                entries.append(masked(self._entry(record)))
            except (msgspec.ValidationError, KeyError, TypeError, AttributeError):
                self.damaged.append(number)
        if not any(context.conversation(entries)):
            cause = f": line {self.damaged[0]} is not in oh-my-pi's format" if self.damaged else ""
            raise OmpError(f"{self._source} holds no conversation that can be read{cause}.")
        return entries

    def _records(self) -> Iterator[tuple[int, Json]]:
        for number, line in enumerate(transcripts.lines(self._source), 1):
            if line:
                try:
                    yield number, msgspec.convert(jsonio.loads(line), Json)
                except msgspec.DecodeError:
                    if not self._version:
                        raise OmpError(
                            f"{self._source}:{number} is no session header in UTF-8 JSON."
                        ) from None
                    self.damaged.append(number)

    def _read_preamble(self, record: Json) -> None:
        self.title = self.title or secrets.mask(one_line(str(record.get("title") or "")))
        if record.get("type") == "title":
            return
        if record.get("type") != "session":
            raise OmpError(
                f"{self._source} is no session of oh-my-pi, Claude Code or Codex: "
                "it does not start with a session header."
            )
        version = record.get("version", 1)
        if version not in range(1, FORMAT_VERSION + 1):
            raise OmpError(
                f"{self._source} has format version {version!r}; omp imports 1 to {FORMAT_VERSION}."
            )
        self._version = version
        self.source_id = str(record.get("id", ""))

    def _entry(self, record: Json) -> Entry:
        place = {key: record[key] for key in ("id", "parentId", "timestamp") if key in record}
        link = msgspec.convert(place | {"id": record["id"], "kind": str(record["type"])}, Foreign)
        fields = self._fields(record)
        entry: Entry = msgspec.convert(fields | place, KnownEntry) if fields else link
        return entry

    def _fields(self, record: Json) -> Json | None:
        match record["type"]:
            case "message":
                return self._message(record["message"])
            case "custom_message":
                return self._note(record["customType"], record["content"], bool(record.get("display")))
            case "branch_summary":
                return self._note("branch_summary", f"Summary of an abandoned branch:\n{record['summary']}")
            case "reset_boundary":
                return dict(msgspec.to_builtins(context.cleared([], "")))
            case "compaction" if not (record.get("preserveData") and _is_stub(record)):
                return {"tokensBefore": 0} | {
                    key: value for key, value in record.items() if value is not None
                }
            case "model_change" if record.get("role", "default") == "default":
                return {
                    "type": "model_change",
                    "model": record.get("model") or "{provider}/{modelId}".format(**record),
                }
            case "reduction" | "leaf_move":  # omp's own
                return record
        return None

    def _message(self, message: Json) -> Json | None:
        match role := message["role"]:
            case "user":
                message["content"] = self._content(message["content"])
            case "toolResult":
                message = {"isError": False} | message
                title = self._call_titles.pop(message["toolCallId"], message["toolName"])
                message |= {"content": self._content(message["content"]), "details": _details(message, title)}
            case "assistant":
                message = {
                    "api": "",
                    "provider": "",
                    "model": "",
                    "usage": {},
                    "stopReason": "stop",
                } | message
                message["content"] = [block for block in message["content"] if block["type"] in REPLY_BLOCKS]
                calls = (block for block in message["content"] if block["type"] == "toolCall")
                self._call_titles.update(
                    (call["id"], call_title(call["name"], call["arguments"])) for call in calls
                )
            case "developer" | "custom" | "hookMessage":
                return self._note(
                    message.get("customType") or role, message["content"], bool(message.get("display"))
                )
            case "bashExecution" | "pythonExecution" if not message.get("excludeFromContext"):
                command = message.get("command") or message["code"]
                ran = f"The user ran:\n{command}\n\n{message.get('output', '')}"
                return self._note(role, f"{ran}\n[exit code {message.get('exitCode')}]", shown=True)
            case "fileMention":
                files = (
                    f'<file path="{each["path"]}">\n{each["content"]}\n</file>' for each in message["files"]
                )
                return self._note(role, "\n\n".join(files))
            case "bashExecution" | "pythonExecution":
                return None
            case _:
                raise KeyError(role)
        return {"type": "message", "message": {"timestamp": 0} | message}

    def _note(self, custom_type: str, content: str | list[Json], shown: bool = False) -> Json:
        blocks = self._content(content)
        view = {"body": "\n\n".join(block.get("text", "") for block in blocks)} if shown else None
        return {
            "type": "custom_message",
            "customType": custom_type,
            "content": blocks,
            "display": shown,
            "view": view,
        }

    def _content(self, content: str | list[Json]) -> list[Json]:
        if isinstance(content, str):
            return [{"type": "text", "text": content}]
        return [self._with_blob(block) for block in content if block["type"] in ("text", "image")]

    def _with_blob(self, block: Json) -> Json:
        if block["type"] != "image" or not block["data"].startswith("blob:"):
            return block
        name = block["data"].removeprefix("blob:sha256:")
        folders = (*self._source.absolute().parents[:3], paths.original_home())
        for blob in (folder / "blobs" / name for folder in folders if re.fullmatch("[0-9a-f]{64}", name)):
            if blob.is_file() and not blob.is_symlink():
                return block | {"data": b64encode(storage.read_bytes(blob, MAX_BLOB_BYTES)).decode()}
        self.problems.append(f"An image is missing: there is no blobs/{one_line(name, 64)}.")
        return {"type": "text", "text": "[An image was here.]"}


def _is_stub(compaction: Json) -> bool:
    kinds = " ".join([str(compaction.get("method")), *compaction["preserveData"]]).lower()
    return any(method in kinds for method in STUB_METHODS)


def call_title(tool: str, arguments: Json) -> str:
    subjects = (arguments.get(name) for name in ("command", "pattern", "path", "url", "query"))
    return one_line(secrets.mask(f"{tool} {next(filter(None, subjects), '')}"), 200)


def _details(result: Json, title: str) -> Json:
    """Of the original's details, only which file it was and how it changed mean the same here."""
    details = result.get("details")
    given = details if isinstance(details, dict) else {}
    return {"title": title} | {key: given[key] for key in ("path", "diff") if isinstance(given.get(key), str)}
