"""Reading what a server says of itself, its tools and its prompts. One bad entry costs only itself."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from omp.base.jsonrpc import Json
from omp.base.text import one_line
from omp.features.mcp.catalog import Catalog, PromptInfo, ToolInfo, masked

T = TypeVar("T")


class Greeting(Struct, frozen=True, rename="camel"):
    """The answer to `initialize`, or to `server/discover`."""

    capabilities: dict[str, Any]
    protocol_version: str = ""
    supported_versions: tuple[str, ...] = ()
    instructions: str | None = None

    def offers(self, kind: str) -> bool:
        return self.capabilities.get(kind) is not None

    def announces_changes(self, kind: str) -> bool:
        return isinstance(offer := self.capabilities.get(kind), dict) and bool(offer.get("listChanged"))


class _Schema(Struct, frozen=True):
    """As much as a provider insists on. A schema that it refuses would fail each request."""

    type: Literal["object"] = "object"
    properties: dict[str, dict[str, Any] | bool] | None = None
    required: list[str] | None = None


class _Tool(Struct, frozen=True, rename="camel"):
    name: str
    title: str = ""
    description: str = ""
    input_schema: _Schema = _Schema()


class _Argument(Struct, frozen=True):
    name: str
    required: bool | None = None


class _Prompt(Struct, frozen=True):
    name: str
    description: str = ""
    arguments: tuple[_Argument, ...] = ()


def catalog_of(greeting: Greeting, tool_entries: list[Json], prompt_entries: list[Json]) -> Catalog:
    left_out: list[str] = []
    tools = []
    for tool, entry in _valid(tool_entries, _Tool, left_out):
        schema = {"type": "object"} | without_nulls(entry.get("inputSchema") or {})
        tools.append(ToolInfo(tool.name, tool.description or tool.title, schema))
    prompts = []
    for prompt, _ in _valid(prompt_entries, _Prompt, left_out):
        arguments = {argument.name: bool(argument.required) for argument in prompt.arguments}
        prompts.append(PromptInfo(prompt.name, prompt.description, arguments))
    instructions = greeting.instructions or ""
    return masked(
        Catalog(tuple(tools), tuple(prompts), greeting.offers("resources"), instructions, tuple(left_out))
    )


def without_nulls(fields: Json) -> Json:
    """Many servers write `null` for what they mean to leave out."""
    return {key: value for key, value in fields.items() if value is not None}


def _valid(entries: Iterable[Json], kind: type[T], left_out: list[str]) -> Iterator[tuple[T, Json]]:
    for entry in entries:
        try:
            yield msgspec.convert(without_nulls(entry), kind), entry
        except msgspec.ValidationError as error:
            place = re.search(r"`\$\.(.*)`$", str(error))
            name = entry.get("name") or "a nameless one"
            left_out.append(one_line(f"{name} (bad {place[1] if place else 'name'})", 100))
