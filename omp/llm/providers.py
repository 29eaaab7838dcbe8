"""Providers: the built-in ones of `providers.json`, and how facts about a model become a `Model`."""

import os
import re
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import asdict, replace

from omp.llm.messages import Cost, Record
from omp.llm.request import Model, Rate

Server = Literal["ollama", "llama.cpp", "lm-studio", "vllm", "openai-models-list"]
ANY_SERVER: Server = "openai-models-list"
OWN_SERVER = "served"
"""The provider that `omp models serve` runs."""
OLLAMA_PORT = 11434
SMALL_WINDOW = 16_000
MORE_WINDOW = "Restart Ollama with a larger OLLAMA_CONTEXT_LENGTH, such as 32768."
UNLOADED_WINDOW = 4096  # the least with which Ollama and LM Studio load a model


class Facts(Record, frozen=True):
    """What one source knows about a model. `None` is what it does not know."""

    id: str
    api: str | None = None
    context_window: int | None = None
    window_is_guess: bool | None = None
    truncates_silently: bool | None = None
    max_tokens: int | None = None
    price: Cost | None = None
    rates: tuple[Rate, ...] | None = None
    images: bool | None = None
    reasoning: bool | None = None
    levels: tuple[str, ...] | None = None
    retires: str | None = None
    headers: dict[str, str] = {}
    compat: dict[str, Any] = {}

    def over(self, weaker: "Facts | None") -> "Facts":
        if weaker is None:
            return self
        known = {name: value for name, value in asdict(self).items() if value is not None}
        # A window or a price replaces what qualified the one before it.
        if self.context_window:
            known["window_is_guess"] = self.window_is_guess
        if self.price:
            known["rates"] = self.rates
        known |= {"headers": weaker.headers | self.headers, "compat": weaker.compat | self.compat}
        return replace(weaker, **known)


def ollama_facts(id: str, window: int | None = None, *, loaded: bool = False) -> Facts:
    window = window or UNLOADED_WINDOW
    return Facts(id, context_window=window, window_is_guess=not loaded, truncates_silently=True)


class Provider(Record, frozen=True):
    name: str
    api: str = "openai-completions"
    claude_api: str = ""
    """For a provider that sells Claude in another dialect than its other models."""
    base_url: str = ""
    moved: bool = False
    url_variable: str = ""
    url_suffix: str = ""
    """Completes an address from the environment, which usually names the host alone."""
    auth: Literal["required", "optional", "none"] = "optional"
    api_keys: tuple[str, ...] = ()
    key_variables: tuple[str, ...] = ()
    cloud: Literal["aws", "google"] | None = None
    headers: dict[str, str] = {}
    header_variables: dict[str, str] = {}
    """Headers that are sent if these variables are set."""
    compat: dict[str, Any] = {}
    server: Server | None = None
    """Set if the server itself is asked which models it has."""
    prices: str = ""
    """For a hosted provider, its name in genai-prices."""
    window: int | None = None
    """Of the models for which that library gives none."""
    picks: tuple[str, ...] = ()
    """Recommended models; the first is the default."""
    chat: str = ""
    """A pattern for the ids worth listing."""
    vision: str = ""
    """A pattern for the ids that take images, where no table says."""
    needs_limit: str = "^$"
    """A pattern for the ids whose replies would be cut short, or paid for ahead, without an output limit."""
    unreasoning: str = ""
    """A pattern for the ids that refuse reasoning options."""
    declared: tuple[str, ...] = ()
    overrides: dict[str, Facts] = {}
    """What `models.yml` says, by model id."""

    def model(self, facts: Facts | None = None) -> Model:
        """Without facts: a stand-in, for talking to the provider itself."""
        facts = facts or Facts("")
        facts = self.overrides.get(facts.id, facts).over(facts)
        fields: dict[str, Any] = {
            "api": self.claude_api if self.claude_api and "claude" in facts.id else self.api,
            "images": bool(self.vision and re.search(self.vision, facts.id)),
            "reasoning": not (self.unreasoning and re.search(self.unreasoning, facts.id)),
            **{name: value for name, value in asdict(facts).items() if value is not None},
            "headers": self.headers | facts.headers,
            "compat": self.compat | facts.compat,
        }
        fields |= {"auth": self.auth, "api_keys": self.api_keys, "key_variables": self.key_variables}
        return Model(provider=self.name, base_url=self.base_url, cloud=self.cloud, moved=self.moved, **fields)


def built_in() -> dict[str, Provider]:
    """In order of preference, with the addresses that the environment gives them."""
    listed = msgspec.json.decode(Path(__file__).with_suffix(".json").read_bytes(), type=list[Provider])
    providers = {provider.name: _relocated(_with_headers(provider)) for provider in listed}
    url = os.environ.get("OPENAI_BASE_URL", "").strip().rstrip("/")
    if not url:
        return providers
    openai = providers["openai"]
    if re.match(r"https://([\w-]+\.)?api\.openai\.com/", url):  # perhaps that of one region
        return providers | {"openai": replace(openai, base_url=url)}
    # Some compatible server, which comes first.
    del providers["openai"]
    server = Provider(
        "openai", base_url=url, moved=True, key_variables=openai.key_variables, server=ANY_SERVER
    )
    return {"openai": server, **providers}


def _with_headers(provider: Provider) -> Provider:
    values = {
        name: os.environ.get(variable, "").strip() for name, variable in provider.header_variables.items()
    }
    headers = {name: value for name, value in values.items() if value and value.isascii()}
    return replace(provider, headers=headers) if headers else provider


def _relocated(provider: Provider) -> Provider:
    url = os.environ.get(provider.url_variable, "").strip().rstrip("/")
    if not url:
        return provider
    if "://" not in url:  # as OLLAMA_HOST is written: `host`, `host:port` or `:port`
        if url.startswith(":"):
            url = f"127.0.0.1{url}"
        if provider.server == "ollama" and not re.search(r":\d+(/|$)", url):
            url = f"{url}:{OLLAMA_PORT}"
        url = f"{'http' if provider.server else 'https'}://{url}"
    url = url.replace("://0.0.0.0", "://127.0.0.1")
    return replace(provider, base_url=url.removesuffix(provider.url_suffix) + provider.url_suffix, moved=True)


def is_address(url: str) -> bool:
    match = re.fullmatch(r"(?i)https?://(?:\[[\da-f:]+\]|[^\s/:\[]+)(?::(\d{1,5}))?(?:/\S*)?", url)
    return match is not None and int(match[1] or 0) < 65536


def origin(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        return url
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}".lower()
