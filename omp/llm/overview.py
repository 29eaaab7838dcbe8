"""The catalogue as people see it: windows, prices, readiness and keys."""

import asyncio
from collections.abc import Sequence
from typing import Any

from omp.base import secrets
from omp.base.errors import OmpError
from omp.base.ids import now_ms
from omp.base.text import compact_number
from omp.llm.auth import keystore
from omp.llm.catalog import PROBE_SECONDS, Catalog
from omp.llm.request import Model

READY = "ready"
SHORTLIST = 3


def window_text(model: Model) -> str:
    size = compact_number(model.context_window)
    return f"{size}?" if model.window_is_guess else size


def price_text(model: Model) -> str:
    if model.price is None:
        return "unknown"
    if not (model.price.input or model.price.output):
        return "free"
    return f"${model.price.input:g} / ${model.price.output:g}"


def describe(model: Model) -> str:
    price = f", {price_text(model)}" if model.price else ""
    return f"{model.selector} ({window_text(model)}{price})"


def shortlist(catalog: Catalog) -> list[Model]:
    """Every model, except that a hosted provider shows only the user's and those it recommends."""
    models = []
    for provider in catalog.providers.values():
        every = catalog.models_of(provider)
        chosen = [model for model in every if model.id in (*provider.declared, *provider.picks)]
        if provider.prices:
            models += chosen or every[:SHORTLIST]
        else:
            models += every
    return models


async def readiness(catalog: Catalog, models: Sequence[Model]) -> dict[str, str]:
    """`READY`, or what is in the way, by provider. No remote host is asked, and no command is run."""
    samples = {model.provider: model for model in models}
    states = await asyncio.gather(*(_readiness(catalog, model) for model in samples.values()))
    return dict(zip(samples, states, strict=True))


async def _readiness(catalog: Catalog, model: Model) -> str:
    if catalog.credentials.missing(model):
        return f"needs {(model.api_keys or model.key_variables)[0]}"
    if not model.cloud and not await _is_listening(model.base_url):
        return "not running"
    if any(source.startswith("!") for source in model.api_keys):
        return READY
    try:
        keys = await catalog.credentials.keys(model)
    except OmpError:
        return "malformed key"
    blocks = catalog.credentials.blocks(model.provider, keys).values()
    if keys and len(blocks) == len(keys):
        return f"blocked for {(min(block.blocked_until_ms for block in blocks) - now_ms()) // 1000 + 1} s"
    return READY


async def _is_listening(address: str) -> bool:
    import httpx

    from omp.base.http import is_loopback

    try:
        url = httpx.URL(address)
        if is_loopback(url.host):
            async with asyncio.timeout(PROBE_SECONDS):
                port = url.port or (443 if url.scheme == "https" else 80)
                _, writer = await asyncio.open_connection(url.host, port)
                writer.close()
    except (OSError, OverflowError, httpx.InvalidURL):
        return False
    return True


async def key_snapshot(catalog: Catalog) -> dict[str, Any]:
    """Every key in use and its block, in the shape of oh-my-pi's credential broker, without the secrets."""
    store = keystore.read()
    credentials = []
    for provider in catalog.providers.values():
        try:
            keys = await catalog.credentials.keys(provider.model())
        except OmpError as error:
            keys = {}
            if provider.api_keys:
                catalog.problems.append(str(error))
        blocks = catalog.credentials.blocks(provider.name, keys)
        for key, source in keys.items():
            entry: dict[str, Any] = {
                "id": keystore.key_id(key),
                "provider": provider.name,
                "credential": {"type": "api_key", "key": secrets.MASK},
                "identityKey": source,
                "rotatesInMs": None,
            }
            if block := blocks.get(key):
                entry["blocks"] = [
                    {
                        "providerKey": block.provider_key,
                        "blockScope": block.block_scope,
                        "blockedUntilMs": block.blocked_until_ms,
                        "updatedAtMs": block.updated_at_ms,
                    }
                ]
            credentials.append(entry)
    if catalog.credentials.broker_problem:
        catalog.problems.append(catalog.credentials.broker_problem)
    now = now_ms()
    return {
        "generation": store.generation,
        "generatedAt": now,
        "serverNowMs": now,
        "refresher": {"enabled": False, "intervalMs": 0, "skewMs": 0, "nextSweepInMs": 0},
        "credentials": credentials,
    }
