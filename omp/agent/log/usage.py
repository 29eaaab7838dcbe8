"""What a session has used."""

from collections.abc import Iterable, Iterator, Sequence
from operator import sub
from typing import Any

from msgspec.structs import astuple, replace

from omp.agent.log.entries import Entry, MessageEntry, ModelUsage
from omp.llm.messages import SUMMARY, AssistantMessage, Cost, Message, Usage, is_note

_NOTHING = ModelUsage("", "total", Usage(), 0)


def spending(entries: Iterable[Entry]) -> Iterator[tuple[str, Usage]]:
    """The model and the usage of each request, background calls included. Compacted ones come summed."""
    return ((charge.model, charge.usage) for charge in _charges(entries))


def total_cost(entries: Iterable[Entry]) -> float:
    return sum(usage.cost.total for _, usage in spending(entries))


def overall(entries: Iterable[Entry]) -> ModelUsage:
    """The sum over all models."""
    return summed(_charges(entries))


def since(earlier: ModelUsage, entries: Iterable[Entry]) -> Usage:
    """What was added to an earlier `overall`."""
    return _less(overall(entries), earlier).usage


def totals(entries: Iterable[Entry]) -> dict[str, ModelUsage]:
    """The number of requests and their summed usage, by model."""
    by_model: dict[str, list[ModelUsage]] = {}
    for charge in _charges(entries):
        by_model.setdefault(charge.model, []).append(charge)
    return {model: summed(charges, model) for model, charges in by_model.items()}


def summed(charges: Iterable[ModelUsage], model: str = "") -> ModelUsage:
    return _charge(model, map(sum, zip(_numbers(_NOTHING), *map(_numbers, charges), strict=True)))


def surplus(more: Iterable[Entry], less: Iterable[Entry]) -> list[ModelUsage]:
    """What was spent in one branch and is not accounted for in another."""
    counted = totals(less)
    rests = (_less(total, counted.get(model, _NOTHING)) for model, total in totals(more).items())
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


def _less(one: ModelUsage, other: ModelUsage) -> ModelUsage:
    return _charge(one.model, map(sub, _numbers(one), _numbers(other)))


def _numbers(charge: ModelUsage) -> tuple[Any, ...]:
    return (charge.requests, *astuple(charge.usage)[:-1], *astuple(charge.usage.cost))


def _charge(model: str, numbers: Iterable[Any]) -> ModelUsage:
    requests, *rest = numbers
    costs = len(Cost.__struct_fields__)
    return ModelUsage(model, "total", replace(Usage(*rest[:-costs]), cost=Cost(*rest[-costs:])), requests)
