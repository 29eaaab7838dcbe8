"""What hosted providers offer, and at what price: from genai-prices, `abilities` and their listings."""

import os
import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from zlib import crc32

from msgspec import Struct

from omp.base import jsonio, paths
from omp.base.errors import OmpError
from omp.llm import abilities
from omp.llm.messages import Cost
from omp.llm.providers import Facts, Provider
from omp.llm.request import Rate

_OTHER_USES = (
    "embed|tts|audio|whisper|transcri|realtime|live|voice|voxtral|orpheus|image|ocr|moderation|guard"
    "|search|decision|rerank|:extended"
)


class _Cached(Struct):
    stamp: str = ""
    """Changes with the price library, and weekly, since the library knows of coming price changes."""
    listed: list[Facts] = []
    """The provider's own listing, as of the last `omp models refresh`."""
    offered: list[Facts] = []
    looked_up: list[Facts] = []


def offered(provider: Provider) -> list[Facts]:
    """What is worth listing. A retired model is left out, but can still be named in full."""
    today = time.strftime("%Y-%m-%d")
    return [facts for facts in _cached(provider).offered if not facts.retires or facts.retires > today]


def look_up(provider: Provider, id: str) -> Facts:
    """The facts of any id, such as a dated version or a model that is newer than the library."""
    cached = _cached(provider)
    facts = next((facts for facts in cached.offered + cached.looked_up if facts.id == id), None)
    if facts is None:
        cached.looked_up.append(facts := _completed(provider, Facts(id)))
        _save(provider, cached)
    return facts


async def refresh(provider: Provider, key: str | None) -> list[Facts]:
    """Ask the provider what it offers now."""
    from omp.llm import discovery

    async with discovery.connected(provider.model(), key) as link:
        return _rebuild(provider, await discovery.hosted_models(link)).offered


def _rebuild(provider: Provider, listed: list[Facts]) -> _Cached:
    known = listed or [Facts(id) for id in _library_ids(provider)]
    by_id = {
        facts.id: facts for facts in known if is_for_chat(facts.id) and re.search(provider.chat, facts.id)
    }
    picks = {id: by_id.get(id, Facts(id)) for id in provider.picks if id in by_id or not listed}
    offered = [_completed(provider, facts) for facts in (picks | by_id).values()]
    _save(provider, cached := _Cached(_stamp(), listed, offered))
    return cached


def _completed(provider: Provider, listed: Facts) -> Facts:
    known = _from_library(provider, listed.id).over(abilities.of_hosted(provider, listed.id))
    return abilities.with_output_limit(provider, listed.over(known))


def is_for_chat(id: str) -> bool:
    return not re.search(_OTHER_USES, id, re.IGNORECASE)


def _cached(provider: Provider) -> _Cached:
    try:
        cached = jsonio.read_state(_location(provider), _Cached)
    except (OmpError, OSError):
        cached = _Cached()
    return cached if cached.stamp == _stamp() else _rebuild(provider, cached.listed)


def _save(provider: Provider, cached: _Cached) -> None:
    with suppress(OSError, OmpError):  # a cache that cannot be written only costs time
        jsonio.write_state(_location(provider), cached)


def _location(provider: Provider) -> Path:
    return paths.cache_dir() / "models" / f"{provider.name}-{crc32(provider.base_url.encode()):08x}.json"


def _stamp() -> str:
    library = find_spec("genai_prices")
    sources = (
        library.origin if library else None,
        Path(__file__).with_name("providers.json"),
        abilities.TABLE,
    )
    return " ".join([time.strftime("%G-%V"), *(str(os.stat(path).st_mtime_ns) for path in sources if path)])


def _library_entry(provider: Provider) -> Any:
    from genai_prices.data import providers

    return next(entry for entry in providers if entry.id == provider.prices)


def _library_ids(provider: Provider) -> list[str]:
    """A model that the library gives no window is, as a rule, retired or not for chat."""
    current = (
        model
        for model in _library_entry(provider).models
        if (model.context_window or provider.window) and not model.deprecated
    )
    return [
        model.id if model.is_match(model.id) else getattr(model.match, "equals", model.id)
        for model in current
    ]


def _from_library(provider: Provider, id: str) -> Facts:
    model = _library_entry(provider).find_model(id)
    if model is None:
        return Facts(id)
    now = datetime.now(UTC)
    hours_by_price: dict[tuple[Rate, ...], list[int]] = {}
    for hour in range(24) if isinstance(model.prices, list) else [now.hour]:
        tiers = _tiers(model.get_prices(now.replace(hour=hour, minute=45)))
        hours_by_price.setdefault(tiers, []).append(hour)
    usual, *others = sorted(hours_by_price, key=lambda tiers: -len(hours_by_price[tiers]))
    timed = [Rate(r.price, r.above_tokens, tuple(hours_by_price[tiers])) for tiers in others for r in tiers]
    price = usual[0].price if any((usual[0].price.input, usual[0].price.output, "free" in id)) else None
    return Facts(
        id,
        context_window=model.context_window or provider.window,
        price=price,
        rates=(*usual[1:], *timed) or None,
    )


def _tiers(prices: Any) -> tuple[Rate, ...]:
    """The price for each size of prompt, smallest first. Cached tokens cost as input unless priced."""
    given = [
        getattr(prices, f"{unit}_mtok", None) for unit in ("input", "output", "cache_read", "cache_write")
    ]
    given[2:] = [given[0] if price is None else price for price in given[2:]]
    starts = sorted({0, *(tier.start for price in given for tier in getattr(price, "tiers", ()))})
    return tuple(Rate(Cost(*(_dollars(price, start) for price in given)), start) for start in starts)


def _dollars(price: Any, tokens: int) -> float:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= tokens]
    return float(reached[-1] if reached else getattr(price, "base", price) or 0)
