"""A server's questions to the user (elicitation), asked one field at a time."""

import math
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from msgspec import Struct

from omp.agent.frontend import Answer, Option, Question
from omp.base.errors import OmpError
from omp.base.jsonrpc import Json
from omp.base.settings.setting import as_text
from omp.base.text import one_line
from omp.llm.messages import View

TYPES: dict[str, Any] = {"string": str, "integer": int, "number": float, "boolean": bool}
HINTS = {"integer": "a whole number", "number": "a number"}


class _Choice(Struct, frozen=True):
    const: str | int | float
    title: str = ""


class _Field(Struct, frozen=True, rename="camel"):
    """As much of JSON Schema as the protocol allows in a form."""

    type: str = ""
    title: str | None = None
    description: str | None = None
    default: Any = None
    items: "_Field | None" = None
    enum: list[str | int | float] = []
    enum_names: list[str] = []
    one_of: list[_Choice] = []
    any_of: list[_Choice] = []
    minimum: float = -math.inf
    maximum: float = math.inf
    min_length: float = 0
    max_length: float = math.inf


class _Schema(Struct, frozen=True):
    properties: dict[str, _Field] = {}
    required: list[str] = []


class _Dismissed(Exception):
    pass


class Form:
    def __init__(self, ask: Callable[[Question], Awaitable[Answer | None]]) -> None:
        self._ask = ask

    async def fill(self, server: str, message: str, schema: Any) -> Json:
        """The reply to the server. Nothing is sent, not even a default, without the user's consent."""
        try:
            form = msgspec.convert(schema, _Schema)
        except msgspec.ValidationError:
            return {"action": "cancel"}
        options = (
            Option("accept", "Answer" if form.properties else "Accept", "y"),
            Option("no", "Decline", "n"),
        )
        try:
            consent = await self._answer(
                Question(f"MCP server {server} asks for input.", options, View(body=message))
            )
            if consent.key != "accept":
                return {"action": "decline"}
            values = {
                name: await self._value(name, field, name in form.required)
                for name, field in form.properties.items()
            }
        except (_Dismissed, OmpError):
            return {"action": "cancel"}
        return {"action": "accept", "content": {name: v for name, v in values.items() if v is not None}}

    async def _value(self, name: str, field: _Field, required: bool) -> Any:
        default = field.default
        choices = _choices(field)
        several = field.type == "array"
        options = [] if several else [Option(f"={value}", label) for value, label in choices.items()]
        if default is not None:
            options.insert(0, Option("keep", f"{as_text(default)} (default)"))
        elif not required:
            options.append(Option("keep", "Leave it out"))
        hint = "" if choices else HINTS.get(field.type, "text")
        if several:
            hint = f"some of {', '.join(choices)}"
        title = one_line(": ".join(filter(None, (field.title or name, field.description))), 200)
        complaint = ""
        while True:
            answer = await self._answer(Question(title + complaint, tuple(options), free_text=hint))
            if answer.key == "keep":
                return default
            try:
                return _converted(answer.key[1:] if answer.key else answer.text, field)
            except msgspec.ValidationError as error:
                complaint = f" ({error}.)"

    async def _answer(self, question: Question) -> Answer:
        if (answer := await self._ask(question)) is None:
            raise _Dismissed
        return answer


def _choices(field: _Field) -> dict[str, str]:
    """Each value that is allowed, and its label."""
    field = field.items or field
    if field.type == "boolean":
        return {"true": "Yes", "false": "No"}
    if field.enum:
        return dict(zip(map(str, field.enum), map(str, field.enum_names or field.enum), strict=False))
    return {str(choice.const): choice.title or str(choice.const) for choice in field.one_of or field.any_of}


def _converted(text: str, field: _Field) -> Any:
    if field.type == "array":
        words = [word.strip() for word in text.split(",") if word.strip()]
        if strays := [word for word in words if word not in _choices(field)]:
            raise msgspec.ValidationError(f"{strays[0]} is not a choice")
        return words
    value = msgspec.convert(text, TYPES.get(field.type, str), strict=False)
    if isinstance(value, str):
        _check_range("a length", len(value), field.min_length, field.max_length)
    else:
        _check_range("a number", value, field.minimum, field.maximum)
    return value


def _check_range(what: str, size: float, least: float, most: float) -> None:
    if not least <= size <= most:
        bound = f"<= {as_text(most)}" if size > most else f">= {as_text(least)}"
        raise msgspec.ValidationError(f"Expected {what} {bound}")
