"""Asking a server which models it has, and with what window they are loaded."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx
import msgspec
from msgspec import Struct

from omp.base import http, jsonio
from omp.llm.auth.keys import KeyAuth
from omp.llm.dialects import new_dialect
from omp.llm.failures import ModelError, classify
from omp.llm.messages import Cost
from omp.llm.providers import ANY_SERVER, UNLOADED_WINDOW, Facts, Server, ollama_facts
from omp.llm.request import LEVELS, MAX_DOLLARS, MAX_TOKENS, Model
from omp.llm.transport import connection_failure

LISTING_SECONDS = 15
LOADING_SECONDS = 600
MAX_LISTING_BYTES = 32 << 20
FREE = Cost()


class _Entry(Struct):
    """A model in a listing, with the fields of all the servers and providers that omp reads."""

    id: str = ""
    name: str | None = None
    owned_by: Any = None
    type: str | None = None
    state: str | None = None
    meta: dict[str, Any] | None = None
    loaded_context_length: int | None = None
    max_model_len: int | None = None
    context_length: int | None = None
    context_window: int | None = None
    max_context_length: int | None = None
    max_input_tokens: int | None = None
    input_token_limit: int | None = msgspec.field(default=None, name="inputTokenLimit")
    methods: list[str] | None = msgspec.field(default=None, name="supportedGenerationMethods")
    supported_parameters: list[str] | None = None
    architecture: Any = None
    pricing: Any = None
    max_tokens: Any = None
    max_completion_tokens: Any = None
    top_provider: Any = None
    capabilities: Any = None
    retires_at: Any = None
    expiration_date: Any = None
    deprecation: Any = None


class Link:
    """A line to one provider. Whatever goes wrong on it is a `ModelError`."""

    def __init__(self, client: httpx.AsyncClient, model: Model, key: str | None) -> None:
        self._client = client
        self._dialect = new_dialect(model)
        self._headers = self._dialect.headers()
        self._auth = KeyAuth(model, key)
        self._root = model.base_url.removesuffix("/v1")

    async def ask(self, path: str, body: dict[str, Any] | None = None) -> Any:
        url = path if "://" in path else self._root + path
        async with self._client.stream(
            "POST" if body else "GET", url, json=body, headers=self._headers, auth=self._auth
        ) as reply:
            content = await http.read_past(reply, MAX_LISTING_BYTES)
        if len(content) > MAX_LISTING_BYTES:
            raise ModelError(f"The answer from {url} is too large.", "fatal")
        if reply.status_code != 200:
            raise classify(content[:65536].decode(errors="replace"), reply.status_code, reply.headers)
        return jsonio.loads(content)

    async def entries(self, path: str = "") -> list[_Entry]:
        listing = await self.ask(path or self._dialect.listing_url())
        if isinstance(listing, dict):
            listing = listing["data" if "data" in listing else "models"]
        return msgspec.convert(listing or [], list[_Entry])


_NOT_UNDERSTOOD = (msgspec.DecodeError, KeyError, TypeError, AttributeError, ValueError, OverflowError)


@asynccontextmanager
async def connected(model: Model, key: str | None, seconds: float = LISTING_SECONDS) -> AsyncIterator[Link]:
    try:
        async with asyncio.timeout(seconds), http.new_client() as client:
            yield Link(client, model, key)
    except (TimeoutError, httpx.HTTPError, httpx.InvalidURL) as error:
        raise connection_failure(error, model.base_url) from None
    except _NOT_UNDERSTOOD:
        raise ModelError(f"{model.base_url} gave no list of models. Check the address.", "fatal") from None


async def served_models(link: Link, server: Server) -> list[Facts]:
    """Loaded models come first. Some other program on a server's usual port has none."""
    if server == "ollama":
        return await _ollama(link)
    if server == "lm-studio":
        return await _lm_studio(link)
    entries = await link.entries()
    if any(entry.owned_by == "llamacpp" for entry in entries):
        return await _llama_cpp(link, entries)
    if server != ANY_SERVER:
        return [Facts(e.id, context_window=_window(e), price=FREE) for e in entries if e.max_model_len]
    for native in (_ollama, _lm_studio):  # their compatible listings do not tell the window
        if not any(map(_window, entries)):
            with suppress(ModelError, *_NOT_UNDERSTOOD):
                if models := await native(link):
                    return models
    return _described(entries)


async def hosted_models(link: Link) -> list[Facts]:
    entries = await link.entries()
    stated = {entry.id: _abilities(entry) for entry in entries}
    return [facts.over(stated.get(facts.id)) for facts in _described(entries)]


async def loaded_window(link: Link, model: Model) -> int | None:
    """Have the server load the model, as the coming request would, and see what window it gets."""
    if model.truncates_silently:
        await link.ask("/api/generate", {"model": model.id, "stream": False})
        loaded = (
            entry for entry in await link.entries("/api/ps") if entry.name in (model.id, f"{model.id}:latest")
        )
        return _plausible(*(entry.context_length for entry in loaded))
    greeting = {"model": model.id, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
    await link.ask("/v1/chat/completions", greeting)
    return next((facts.context_window for facts in await _lm_studio(link) if facts.id == model.id), None)


async def _ollama(link: Link) -> list[Facts]:
    names = [entry.name for entry in await link.entries("/api/tags") if entry.name]
    loaded = {entry.name: entry.context_length for entry in await link.entries("/api/ps")} if names else {}
    details = await asyncio.gather(
        *(link.ask("/api/show", {"model": n}) for n in names), return_exceptions=True
    )
    ranked = []
    for name, shown in zip(names, details, strict=True):
        shown = shown if isinstance(shown, dict) else {}
        able = shown.get("capabilities") or ["completion"]
        configured = re.search(r"^num_ctx\s+(\d+)", shown.get("parameters") or "", re.MULTILINE)
        window = _plausible(loaded.get(name), configured[1] if configured else None)
        in_cloud = bool(shown.get("remote_host")) or name.endswith("cloud")
        facts = Facts(name) if in_cloud else ollama_facts(name, window, loaded=bool(loaded.get(name)))
        abilities = Facts(
            name, price=None if in_cloud else FREE, images="vision" in able, reasoning="thinking" in able
        )
        if "completion" in able:
            ranked.append((("tools" not in able, in_cloud, name not in loaded), abilities.over(facts)))
    return [facts for _, facts in sorted(ranked, key=lambda pair: pair[0])]


async def _lm_studio(link: Link) -> list[Facts]:
    entries = [entry for entry in await link.entries("/api/v0/models") if entry.type in ("llm", "vlm")]
    return [
        Facts(
            entry.id,
            context_window=_plausible(entry.loaded_context_length) or UNLOADED_WINDOW,
            window_is_guess=not _plausible(entry.loaded_context_length),
            price=FREE,
            images=entry.type == "vlm",
        )
        for entry in sorted(entries, key=lambda entry: entry.state != "loaded")
    ]


async def _llama_cpp(link: Link, entries: list[_Entry]) -> list[Facts]:
    properties: dict[str, Any] = {}
    if len(entries) == 1:  # with more, it is a router, whose properties are no model's
        with suppress(ModelError, *_NOT_UNDERSTOOD):
            properties = await link.ask("/props")
    window = properties.get("default_generation_settings", {}).get("n_ctx")
    images = bool(properties.get("modalities", {}).get("vision"))
    compat = {"thinkingFormat": "qwen-chat-template"}
    return [
        Facts(
            entry.id,
            context_window=_plausible(window, _window(entry)),
            price=FREE,
            images=images,
            compat=compat,
        )
        for entry in entries
    ]


def _described(entries: list[_Entry]) -> list[Facts]:
    described = []
    for entry in entries:
        id = (entry.id or entry.name or "").removeprefix("models/")
        inputs = entry.architecture.get("input_modalities") if isinstance(entry.architecture, dict) else None
        chats = "generateContent" in (entry.methods or ["generateContent"])
        if id and chats and "tools" in (entry.supported_parameters or ["tools"]):
            images = "image" in inputs if inputs else None
            described.append(Facts(id, context_window=_window(entry), price=_price(entry), images=images))
    return described


def _abilities(entry: _Entry) -> Facts:
    """What the listings of Anthropic, OpenRouter, Groq and Mistral say besides the window."""
    limits = (entry.max_tokens, entry.max_completion_tokens, _at(entry.top_provider, "max_completion_tokens"))
    dates = (entry.retires_at, entry.expiration_date, entry.deprecation)
    able = entry.capabilities
    sees = (_at(able, "image_input", "supported"), _at(able, "vision"))
    forms = [
        form
        for form in ("adaptive", "disabled", "between_tools")
        if _at(able, "thinking", "types", form, "supported")
    ]
    levels: list[str] = [level for level in LEVELS if _at(able, "effort", level, "supported")]
    compat = {}
    if "adaptive" in forms:
        compat = {"adaptiveThinking": True, "thinksBetweenTools": forms == ["adaptive", "between_tools"]}
        if len(forms) > 1:
            levels.append("off")
    return Facts(
        entry.id,
        max_tokens=_plausible(*(limit for limit in limits if isinstance(limit, int))),
        images=next((answer for answer in sees if isinstance(answer, bool)), None),
        levels=tuple(levels) if compat else None,
        retires=next((date[:10] for date in dates if isinstance(date, str)), None),
        compat=compat,
    )


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _window(entry: _Entry) -> int | None:
    loaded = (entry.meta or {}).get("n_ctx"), entry.max_model_len
    stated = entry.context_length, entry.context_window, entry.max_context_length
    return _plausible(*loaded, *stated, entry.max_input_tokens, entry.input_token_limit)


def _plausible(*windows: int | str | None) -> int | None:
    """The first that can be a window. Servers write 0 or -1 for one that they do not know."""
    sizes = (int(window or 0) for window in windows)
    return next((size for size in sizes if 0 < size <= MAX_TOKENS), None)


def _price(entry: _Entry) -> Cost | None:
    """OpenRouter's: dollars a token, as text, and negative where they vary."""
    if not isinstance(entry.pricing, dict) or "prompt" not in entry.pricing:
        return None
    names = ("prompt", "completion", "input_cache_read", "input_cache_write")
    rates = [round(float(entry.pricing.get(name) or entry.pricing["prompt"]) * 1e6, 6) for name in names]
    return Cost(*rates) if all(0 <= rate < MAX_DOLLARS for rate in rates) else None
