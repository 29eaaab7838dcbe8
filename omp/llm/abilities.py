"""What hosted models can do, and when they retire. `.ci/update-abilities` derives the table from litellm."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from omp.llm.messages import Record
from omp.llm.providers import Facts, Provider

TABLE = Path(__file__).with_suffix(".json")
MAKERS = {"claude-": "anthropic", "gpt-": "openai", "gemini-": "gemini", "grok-": "xai"}
"""Their models are the same wherever they are sold, and each version can do what the one before could."""
USUAL_OUTPUT_LIMIT = 32_768
LARGEST_OUTPUT_LIMIT = 131_072  # some tables give the whole window


class _Row(Record, frozen=True):
    max_tokens: int | None = None
    images: bool | None = None
    levels: tuple[str, ...] | None = None
    retires: str | None = None
    compat: dict[str, Any] = {}


class _Table(Record, frozen=True):
    models: dict[str, _Row]


def plain_name(id: str) -> str:
    """A model's name without what one seller or another adds: `us.anthropic.`, `google/`, `-v1:0`, a date."""
    name = id.lower().rpartition("/")[2].rpartition("anthropic.")[2]
    return re.sub(r"(-\d{4}-?\d\d-?\d\d)?(-v\d:\d|[@:].*)?$", "", name).replace(".", "-")


def of_hosted(provider: Provider, id: str) -> Facts:
    name = plain_name(id)
    row = _rows().get(f"{provider.name}/{name}") or _makers_row(name) or _Row()
    return Facts(id, **msgspec.structs.asdict(row))


def behind_gateway(id: str, api: str) -> Facts | None:
    """What holds for a well-known model at any address. A gateway may not pass newer features on."""
    row = _makers_row(plain_name(id))
    if row is None:
        return None
    compat = {name: value for name, value in row.compat.items() if name != "toolSearch"}
    limit = row.max_tokens if api == "anthropic-messages" else None
    return Facts(id, max_tokens=limit, images=row.images, levels=row.levels, compat=compat)


def with_output_limit(provider: Provider, facts: Facts) -> Facts:
    """Ask for a limit only where the provider's own is a bad one: some count it against the rate limit."""
    if not re.search(provider.needs_limit, facts.id):
        return replace(facts, max_tokens=None)
    return replace(facts, max_tokens=min(facts.max_tokens or USUAL_OUTPUT_LIMIT, LARGEST_OUTPUT_LIMIT))


def _makers_row(name: str) -> _Row | None:
    """The row of this model or, for one that is newer than the table, of its latest forerunner."""
    maker = next((maker for start, maker in MAKERS.items() if name.startswith(start)), None)
    if maker is None or name.startswith("gpt-oss"):
        return None
    family, version = _lineage(f"{maker}/{name}")
    lineages = {key: _lineage(key) for key in _rows() if key.startswith(maker)}
    earlier = [
        (number, key) for key, (kin, number) in lineages.items() if kin == family and number <= version
    ]
    if not earlier:
        return None
    return replace(_rows()[max(earlier)[1]], retires=None)  # each seller has its own date


def _lineage(name: str) -> tuple[list[str], list[int]]:
    words = name.split("-")
    numbers = [word for word in words if re.fullmatch(r"[0-9]{1,2}", word)]
    return [word for word in words if word not in numbers], list(map(int, numbers))


@cache
def _rows() -> dict[str, _Row]:
    return msgspec.json.decode(TABLE.read_bytes(), type=_Table).models
