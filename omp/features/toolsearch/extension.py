"""`find_tools`: rarely used tools stay out of requests until the model asks for them."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.log.entries import CustomEntry
from omp.agent.tool import Arguments, Output, Tool, ToolContext, ToolUse
from omp.base.text import one_line
from omp.llm.messages import LOADED_TOOLS
from omp.llm.request import ToolSpec

LOADED = "tool_loaded"
MAX_MATCHES = 5
MAX_INDEX_CHARS = 1200


class FindArguments(Arguments, frozen=True):
    query: str


class FindTools(Tool[FindArguments]):
    name = "find_tools"
    description = "Load more tools, by name or by keywords; then call them as usual. Available:"
    tier = "read"

    def __init__(self, host: Host) -> None:
        self._host = host

    @cached_property
    def spec(self) -> ToolSpec:
        """Fixed at the first request. Tools of a `namespace__` come and go, so their owner announces them."""
        plain = super().spec
        names = (re.sub(r"__.*", "__*", tool.name) for tool in self._deferred())
        index = one_line(", ".join(dict.fromkeys(names)), MAX_INDEX_CHARS)
        return ToolSpec(plain.name, f"{plain.description} {index}", plain.parameters)

    def subject(self, arguments: FindArguments) -> str:
        return arguments.query

    async def run(self, arguments: FindArguments, context: ToolContext) -> Output:
        tools = self._deferred()
        named = set(re.findall(r"[\w-]+", arguments.query))
        found = [tool for tool in tools if tool.name in named] or _best_matches(arguments.query, tools)
        if not found:
            return Output("No tool matches. Try other words.", "nothing found")
        offered = {spec.name for spec in self._host.next_request().tools}
        new = [tool.name for tool in found if tool.name not in offered]
        for name in new:
            _load(self._host, name)
        listing = "\n".join(f"{tool.name}: {one_line(tool.description, 160)}" for tool in found)
        return Output(
            f"Loaded:\n{listing}", ", ".join(tool.name for tool in found), details={LOADED_TOOLS: new}
        )

    def _deferred(self) -> list[Tool[Any]]:
        return [tool for tool in self._host.tools().values() if tool.deferred]


class ToolSearch(Extension):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._find = FindTools(host)

    def tools(self) -> Iterable[Tool[Any]]:
        return [self._find]

    def loaded_tools(self) -> Iterable[str]:
        options = self.host.options
        if options.tools and not options.allows(self._find.name):  # the model cannot search for them
            return sorted(options.tools)
        return _loaded(self.host)

    async def before_tool(self, use: ToolUse) -> ToolUse:
        if use.tool.deferred:  # called by name without a search
            _load(self.host, use.tool.name)
        return use


def _loaded(host: Host) -> list[str]:
    """Read from the log each time, so that undo and resume agree with the live session."""
    return list(dict.fromkeys(record.data for record in host.log.records(LOADED)))


def _load(host: Host, name: str) -> None:
    if name not in _loaded(host):
        host.record(CustomEntry(LOADED, name, key=name))


def _best_matches(query: str, tools: list[Tool[Any]]) -> list[Tool[Any]]:
    """Rare words count for more, and a word in the name for more than one in the description."""
    wanted = _words(query)
    vocabularies = [_words(f"{tool.name} {tool.description}") & wanted for tool in tools]
    frequency = Counter(word for vocabulary in vocabularies for word in vocabulary)
    scores = [
        sum((1 + 2 * (word in _words(tool.name))) / frequency[word] for word in vocabulary)
        for tool, vocabulary in zip(tools, vocabularies, strict=True)
    ]
    ranked = sorted(zip(scores, tools, strict=True), key=lambda pair: -pair[0])
    return [tool for score, tool in ranked[:MAX_MATCHES] if score]


def _words(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[^\W_A-Z]+|[A-Z]+", text)}
