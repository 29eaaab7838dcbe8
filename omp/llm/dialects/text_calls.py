"""Reading tool calls in the forms of Hermes (JSON), Qwen (`<function=`) and GLM (`<arg_key>`)."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from omp.base import jsonio
from omp.llm.messages import AssistantMessage, text_of
from omp.llm.reply import Part, Reply
from omp.llm.request import Request

_CLOSERS = {"<tool_call>": "</tool_call>", "<function=": "</function>"}
_OPENER = re.compile("|".join(_CLOSERS))
_JSON = json.JSONDecoder(strict=False)  # models put raw line ends into strings


def add_calls(text: str, reply: Reply, request: Request, *, cut: bool) -> None:
    """Add `text`, which starts with a call's tag, to the reply: as calls, or as text if it quotes them."""
    calls: list[Part] = []
    prose: list[str] = []
    is_quoted = any(part.kind == "tool" for part in reply.parts)
    leads = not any(piece.strip() for part in reply.parts if part.kind == "text" for piece in part.pieces)
    given = [text_of(each.content) for each in request.messages if not isinstance(each, AssistantMessage)]
    for block, after in _blocks(text):
        call = _call(block, request, whole=block.endswith(tuple(_CLOSERS.values())) or not cut)
        # A model that repeats a file or a page must not thereby do what that says.
        if call and not any(block.strip() in said for said in given):
            calls.append(call)
            prose.append(after.replace("</tool_call>", ""))
        else:
            prose.append(block + after)
    names = [request.tool_meant(call.name) for call in calls]
    is_explained = not leads and (prose[-1].strip() or not any(_is_known(name, request) for name in names))
    if is_quoted or is_explained or not calls:
        reply.current("text").pieces.append(text)
        return
    if said := "".join(prose).strip():
        reply.current("text").pieces.append(said)
    reply.parts += calls


def _is_known(name: str, request: Request) -> bool:
    """An example names a tool such as `get_weather`. One that is yet to be loaded is in a description."""
    return "__" in name or any(name == tool.name or name in tool.description for tool in request.tools)


def _blocks(text: str) -> Iterator[tuple[str, str]]:
    """Each call with its tags, and the text that follows it."""
    opener = _OPENER.search(text)
    while opener:
        closer = _CLOSERS[opener[0]]
        end = text.find(closer, _end_of_json(text, opener.end()))
        end = len(text) if end < 0 else end + len(closer)
        following = _OPENER.search(text, end)
        yield text[opener.start() : end], text[end : following.start() if following else None]
        opener = following


def _end_of_json(text: str, start: int) -> int:
    """A string in the arguments may hold the closing tag."""
    brace = re.compile(r"\s*\{").match(text, start)
    try:
        return _JSON.raw_decode(text, brace.end() - 1)[1] if brace else start
    except (ValueError, RecursionError):
        return start


def _call(block: str, request: Request, *, whole: bool) -> Part | None:
    body = block.removeprefix("<tool_call>").removesuffix("</tool_call>").strip()
    if body.startswith("{"):
        return _json_call(body)
    if named := re.match(r"<function=([^<>\s]+)>", body):
        pairs = _pairs(body.removesuffix("</function>"), "<parameter=", ">", "</parameter>")
    elif named := re.match(r"([\w.-]+)\s*(?=<arg_key>)", body):
        pairs = _pairs(re.sub(r"</arg_key>\s*<arg_value>", ">", body), "<arg_key>", ">", "</arg_value>")
    else:
        return None
    name = request.tool_meant(named[1])
    schemas: dict[str, Any] = next(
        (tool.parameters.get("properties", {}) for tool in request.tools if tool.name == name), {}
    )
    arguments = {key: _typed(value, schemas.get(key)) for key, value in pairs}
    return Part("tool", [jsonio.dumps(arguments) if whole else "{"], name=name)


def _json_call(body: str) -> Part | None:
    """One whose JSON is broken keeps it as its arguments, so that the model is told."""
    try:
        call = jsonio.loads(json.dumps(_JSON.decode(body)))
    except (ValueError, RecursionError, msgspec.DecodeError):
        named = re.search(r"""["']name["']\s*:\s*["']([^"']+)""", body)
        return Part("tool", [body], name=named[1]) if named else None
    if not isinstance(call.get("name"), str):
        return None
    arguments = call.get("arguments", call.get("parameters", {}))
    return Part(
        "tool", [arguments if isinstance(arguments, str) else jsonio.dumps(arguments)], name=call["name"]
    )


def _pairs(body: str, opener: str, divider: str, closer: str) -> Iterator[tuple[str, str]]:
    """The line ends next to the tags belong to the form, and all other white space to the value."""
    for section in body.split(opener)[1:]:
        key, _, value = section.partition(divider)
        if closer in value:
            value = value.rpartition(closer)[0]
        yield key.strip(), value.removeprefix("\n").removesuffix("\n")


def _typed(value: str, schema: Any) -> Any:
    """These forms write every value as bare text, so only the schema tells `7` from `"7"`."""
    options = [schema, *schema.get("anyOf", ())] if isinstance(schema, dict) else []
    if any(isinstance(option, dict) and "string" in str(option.get("type")) for option in options):
        return value
    try:
        return jsonio.loads({"True": "true", "False": "false", "None": "null"}.get(value.strip(), value))
    except msgspec.DecodeError:
        return value
