"""The protocol of 2026, which has no handshake: each request says who is asking."""

import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from typing import Any

from omp.base.jsonrpc import Json
from omp.base.settings.setting import as_text

VERSION = "2026-07-28"
HEADER_MISMATCH = -32020


def stamped(params: Json, client: Json, capabilities: Json) -> Json:
    sender = {
        "io.modelcontextprotocol/protocolVersion": VERSION,
        "io.modelcontextprotocol/clientInfo": client,
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    }
    return params | {"_meta": params.get("_meta", {}) | sender}


def routing_headers(request: Json, schemas: Mapping[str, Json]) -> dict[str, str]:
    """What lets a gateway route a request without reading its body."""
    params = request["params"]
    headers = {"Mcp-Method": request["method"]}
    if subject := params.get("name") or params.get("uri"):
        headers["Mcp-Name"] = subject
    if request["method"] == "tools/call":
        headers |= _marked_arguments(schemas.get(params["name"]), params["arguments"])
    return {name: _header_value(text) for name, text in headers.items()}


def _marked_arguments(schema: Any, value: Any) -> Iterator[tuple[str, str]]:
    match schema, value:
        case {"properties": dict(properties)}, dict():
            for name, own_schema in properties.items():
                yield from _marked_arguments(own_schema, value.get(name))
        case {"x-mcp-header": str(name)}, str() | int() if re.fullmatch(r"(?a)[\w!#$%&'*+.^`|~-]+", name):
            yield f"Mcp-Param-{name}", as_text(value)


def _header_value(text: str) -> str:
    if text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{b64encode(text.encode()).decode()}?="
