"""Turning what a server returns into text and images for the model."""

import base64
import mimetypes
from collections.abc import Iterable
from typing import Any

import msgspec

from omp.agent.host import Host
from omp.base import jsonio, storage
from omp.base.errors import OmpError
from omp.base.ids import short_id
from omp.base.jsonrpc import Json
from omp.base.reporting import explain
from omp.base.text import count, one_line
from omp.llm.messages import Image


def of_result(result: Json, host: Host) -> tuple[str, tuple[Image, ...]]:
    """A tool's result. Of its structured part, only what the blocks do not say is added."""
    given = result.get("content") or []
    blocks = list(given) if isinstance(given, list) else [given]
    structured = result.get("structuredContent")
    if structured is not None and (news := _without_repeats(structured, blocks)) is not None:
        blocks.append({"text": jsonio.dumps(news)})
    return of_blocks(blocks, host)


def of_blocks(blocks: Iterable[Any], host: Host) -> tuple[str, tuple[Image, ...]]:
    parts = [_part(block, host) for block in blocks]
    text = "\n".join(part for part in parts if isinstance(part, str))
    return text, tuple(part for part in parts if isinstance(part, Image))


def describe_resource(resource: Json) -> str:
    address = resource.get("uri") or resource.get("uriTemplate", "")
    return " - ".join(
        str(part) for part in (address, resource.get("name"), resource.get("description")) if part
    )


def _part(block: Any, host: Host) -> str | Image:
    match block:
        case {"type": "resource_link"}:
            return f"[Resource: {describe_resource(block)}]"
        case {"type": "resource", "resource": {"uri": uri} as resource}:
            inner = _part(resource, host)
            return f"[Resource {uri}]\n{inner}" if isinstance(inner, str) else inner
        case {"text": str(text)}:
            return text
        case {"data": str(encoded)} | {"blob": str(encoded)}:
            kind = str(block.get("mimeType") or "application/octet-stream")
            try:
                return _binary(base64.b64decode(encoded), kind, host)
            except ValueError:
                return f"[{kind} data that is not valid base64]"
            except (OmpError, OSError) as error:
                return f"[{kind} data is left out: {explain(error)}]"
    return f"[Content that is not valid MCP: {one_line(jsonio.dumps(block), 2000)}]"


def _binary(data: bytes, kind: str, host: Host) -> str | Image:
    if kind.startswith("text/"):
        return data.decode(errors="replace")
    if kind.startswith("image/") and kind != "image/svg+xml":
        from omp.agent import images

        return images.load(data, "it")[0]
    path = host.log.artifacts() / f"mcp-{short_id()}{mimetypes.guess_extension(kind) or '.bin'}"
    storage.write_private(path, data)
    return f"[{count(len(data), 'byte')} of {kind}, saved as {path}]"


def _without_repeats(structured: Any, blocks: list[Any]) -> Any:
    """SDKs and servers wrap the content under a key of their choice: as text, as values or as blocks."""
    if not blocks:
        return structured
    texts = [
        block["text"] for block in blocks if isinstance(block, dict) and isinstance(block.get("text"), str)
    ]
    values = [_parsed(text) for text in texts]
    said = [blocks, *blocks, *texts, *values]
    if texts:
        said += [texts, values, "\n".join(texts)]
    if structured in said:
        return None
    if not isinstance(structured, dict):
        return structured
    # Beside other keys, a number or a flag may equal the text by chance, and its key says what it means.
    return {
        key: value
        for key, value in structured.items()
        if value not in said or (len(structured) > 1 and not isinstance(value, str | list | dict))
    } or None


def _parsed(text: str) -> Any:
    try:
        return jsonio.loads(text)
    except msgspec.DecodeError:
        return text
