"""What a session has used."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

from msgspec.structs import astuple, replace

from omp.agent.log.entries import Entry, MessageEntry, ModelUsage
from omp.llm.messages import SUMMARY, AssistantMessage, Cost, Message, Usage, is_note


def spending(entries: Iterable[Entry]) -> Iterator[tuple[str, Usage]]:
    """The model and the usage of each request, background calls included. Compacted ones come summed."""
    return ((charge.model, charge.usage) for charge in _charges(entries))


def total_cost(entries: Iterable[Entry]) -> float:
    return sum(usage.cost.total for _, usage in spending(entries))


def overall(entries: Iterable[Entry]) -> ModelUsage:
    """The sum over all models."""
    return reduce(_add, _charges(entries), ModelUsage("", "total", Usage(), 0))


def since(earlier: ModelUsage, entries: Iterable[Entry]) -> Usage:
    """What was added to an earlier `overall`."""
    return _add(overall(entries), earlier, -1).usage


def totals(entries: Iterable[Entry]) -> dict[str, ModelUsage]:
    """The number of requests and their summed usage, by model."""
    sums: dict[str, ModelUsage] = {}
    for charge in _charges(entries):
        sums[charge.model] = _add(sums.get(charge.model) or ModelUsage(charge.model, "", Usage(), 0), charge)
    return sums


def surplus(more: Iterable[Entry], less: Iterable[Entry]) -> list[ModelUsage]:
    """What was spent in one branch and is not accounted for in another."""
    counted = totals(less)
    rests = (
        _add(total, counted[name], -1) if name in counted else total for name, total in totals(more).items()
    )
    return [rest for rest in rests if rest.requests > 0]


def context_tokens(messages: Sequence[Message]) -> int:
    """The size of the context, as the provider last counted it or as compaction left it."""
    for message in reversed(messages):
        if isinstance(message, AssistantMessage) and message.usage.total_tokens:
            return message.usage.total_tokens
        if is_note(message, SUMMARY):
            return int(message.details.get("tokens", 0))
    return 0


def _charges(entries: Iterable[Entry]) -> Iterator[ModelUsage]:
    for entry in entries:
        if isinstance(entry, ModelUsage):
            yield entry
        elif isinstance(entry, MessageEntry) and isinstance(reply := entry.message, AssistantMessage):
            yield ModelUsage(f"{reply.provider}/{reply.model}", "reply", reply.usage)


def _add(one: ModelUsage, other: ModelUsage, sign: int = 1) -> ModelUsage:
    def combine(left: Sequence[float], right: Sequence[float]) -> list[Any]:
        return [a + sign * b for a, b in zip(left, right, strict=True)]

    tokens = combine(astuple(one.usage)[:-1], astuple(other.usage)[:-1])
    cost = Cost(*combine(astuple(one.usage.cost), astuple(other.usage.cost)))
    return ModelUsage(
        one.model, "total", replace(Usage(*tokens), cost=cost), one.requests + sign * other.requests
    )
