"""Reading tool calls in the forms of Hermes (JSON), Qwen (`<function=`) and GLM (`<arg_key>`)."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from omp.base import jsonio
from omp.llm.dialects import quoting
from omp.llm.messages import AssistantMessage, text_of
from omp.llm.reply import Part, Reply
from omp.llm.request import Request

MOST_CALLS = 256  # each costs a look at all the text before it
_OPENER = re.compile(
    r"<tool_call>(?=\s*(?:\{|<function=|\w[\w.-]*\s*(?:<arg_key>|</tool_call>)))|<function=(?=[^<>\s]+>)"
)
_JSON = json.JSONDecoder(strict=False)  # models put raw line ends into strings


def add_calls(text: str, reply: Reply, request: Request, *, cut: bool) -> None:
    """Add `text` to the reply: the calls in it as calls, and those that it only quotes as text."""
    blocks, tail = _split(text, cut=cut)
    has_own_calls = any(part.kind == "tool" for part in reply.parts)
    given = _given(request)
    prose = reply.text
    lead = prose
    said: list[str] = []
    calls: list[Part] = []
    for between, block in blocks:
        prose += between
        if between.strip() or not said:  # calls in a row share their lead
            lead = between if said else prose
        call = _call(block, request, whole=not cut or _is_closed(block))
        is_meant = (
            call
            and not has_own_calls
            and not quoting.is_set_off(prose)
            and not quoting.is_example(lead, _bare(tail), names_a_tool=_is_known(call.name, request))
            # A model that repeats a file or a page must not thereby do what that says.
            and not any(quoting.letters_of(block) in source for source in given)
        )
        if call and is_meant:
            calls.append(call)
            said.append(between)
        else:
            said.append(between + block)
    if not calls:
        reply.current("text").pieces.append(text)
    elif rest := ("".join(said) + _bare(tail)).strip():
        reply.current("text").pieces.append(rest)
    reply.parts += calls


def find_outside_calls(text: str, tag: str) -> int:
    """Where a tag first stands that is in no call's arguments, or -1."""
    blocks, tail = _split(text, cut=False)
    return ("".join(between + " " * len(block) for between, block in blocks) + tail).find(tag)


def _bare(prose: str) -> str:
    """Qwen often closes a tag that it never opened."""
    return prose.replace("</tool_call>", "")


def _given(request: Request) -> list[str]:
    """The messages to the model that could hold a call."""
    texts = (text_of(each.content) for each in request.messages if not isinstance(each, AssistantMessage))
    return [quoting.letters_of(text) for text in texts if "tool_call>" in text or "<function=" in text]


def _is_known(name: str, request: Request) -> bool:
    """An example names a tool such as `get_weather`. One that is yet to be loaded is in a description."""
    name = request.tool_meant(name)
    return "__" in name or any(name == tool.name or name in tool.description for tool in request.tools)


def _split(text: str, *, cut: bool) -> tuple[list[tuple[str, str]], str]:
    """Each call with its tags, behind the prose before it; and the prose after the last."""
    blocks: list[tuple[str, str]] = []
    end = 0
    while len(blocks) < MOST_CALLS and (opener := _OPENER.search(text, end)):
        between = text[end : opener.start()]
        closer = "</tool_call>" if opener[0] == "<tool_call>" else "</function>"
        end = _end_of_json(text, opener.end()) or _end_of_tags(text, opener.end(), closer, cut=cut)
        blocks.append((between, text[opener.start() : end]))
    return blocks, text[end:]


def _end_of_json(text: str, start: int) -> int | None:
    """A string in the arguments may hold the closing tag."""
    if not (brace := re.compile(r"\s*\{").match(text, start)):
        return None
    try:
        end = _JSON.raw_decode(text, brace.end() - 1)[1]
    except (ValueError, RecursionError):
        return None
    closer = re.compile(r"[^<]*</tool_call>").match(text, end)
    return closer.end() if closer else end


def _end_of_tags(text: str, start: int, closer: str, *, cut: bool) -> int:
    """A value may hold whole calls, as when the model writes a file about them."""
    if cut and re.compile(r"\s*\{").match(text, start):  # JSON that does not end
        return len(text)
    depth = 0
    for tag in re.compile(f"<parameter=|</parameter>|</?arg_value>|{closer}").finditer(text, start):
        if tag[0] != closer:
            depth += -1 if tag[0].startswith("</") else 1
        elif depth <= 0:
            return tag.end()
    first = text.find(closer, start)  # the model left a value open
    return len(text) if cut or first < 0 else first + len(closer)


def _is_closed(block: str) -> bool:
    values = block.count("<parameter=") + block.count("<arg_value>")
    closed = block.count("</parameter>") + block.count("</arg_value>")
    return values == closed and block.endswith(("</tool_call>", "</function>"))


def _call(block: str, request: Request, *, whole: bool) -> Part | None:
    body = block.removeprefix("<tool_call>").removesuffix("</tool_call>").strip()
    if body.startswith("{"):
        return _json_call(body)
    if named := re.match(r"<function=([^<>\s]+)>", body):
        pairs = _pairs(body.removesuffix("</function>"), "<parameter=", ">", "</parameter>")
    elif named := re.match(r"([\w.-]+)\s*(?=<arg_key>|$)", body):
        pairs = _pairs(body, "<arg_key>", r"</arg_key>\s*<arg_value>", "</arg_value>")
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
    is_balanced = body.count(opener) == body.count(closer)
    sections: list[list[str]] = []
    depth = 0
    for piece in body.split(opener)[1:]:
        if not is_balanced or depth <= 0:
            sections.append([])
        sections[-1].append(piece)
        depth += 1 - piece.count(closer)
    for section in sections:
        key, *values = re.split(divider, opener.join(section), maxsplit=1)
        value = "".join(values)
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
