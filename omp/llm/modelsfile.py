"""`models.yml`: the providers and models that a user declares. Imported only if there is such a file."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from omp.base import secrets, yamlfile
from omp.base.errors import OmpError, did_you_mean
from omp.base.settings.setting import Positive
from omp.llm.auth.sources import names_variable, register_known_keys
from omp.llm.dialects import DIALECTS
from omp.llm.messages import Cost, Record
from omp.llm.providers import ANY_SERVER, OLLAMA_PORT, Facts, Provider, Server, is_address
from omp.llm.request import MAX_DOLLARS

Keys = Sequence[str | int]
Dollars = Annotated[float, msgspec.Meta(ge=0, le=MAX_DOLLARS)]


class _Price(Record, frozen=True):
    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class _Compat(Record, frozen=True):
    adaptive_thinking: bool | None = None
    alternate_roles: bool | None = None
    eager_tool_streaming: bool | None = None
    extra_body: dict[str, Any] | None = None
    key_header: str | None = None
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    prompt_cache: bool | None = None
    replay_reasoning: bool | None = None
    reasoning_summary: bool | None = None
    requires_mistral_tool_ids: bool | None = None
    requires_tool_result_name: bool | None = None
    session_field: str | None = None
    session_header: str | None = None
    supports_usage_in_streaming: bool | None = None
    supports_reasoning_effort: bool | None = None
    thinking_format: str | None = None
    tool_search: bool | None = None
    # oh-my-pi's switches for what omp never sends.
    supports_developer_role: bool | None = None
    supports_store: bool | None = None


class _ModelEntry(Record, frozen=True):
    id: str | int = ""
    name: Any = None
    api: str | None = None
    context_window: Positive | None = None
    max_tokens: Positive | None = None
    cost: _Price | None = None
    input: list[Literal["text", "image"]] | None = None
    reasoning: bool | None = None
    headers: dict[str, str | int] = {}
    compat: _Compat | None = None


class _Discovery(Record, frozen=True):
    type: Server


class _ProviderEntry(Record, frozen=True):
    base_url: str = ""
    api: str | None = None
    api_key: str | int | list[str] = []
    auth: Literal["apiKey", "none"] = "apiKey"
    auth_header: bool = False
    headers: dict[str, str | int] = {}
    compat: _Compat | None = None
    discovery: _Discovery | None = None
    models: list[_ModelEntry | str] | None = None
    model_overrides: dict[str, _ModelEntry] = {}


_SECTIONS: dict[str, type[Record]] = {"cost": _Price, "compat": _Compat, "discovery": _Discovery}


class _Mistake(Exception):
    def __init__(self, keys: Keys, problem: str) -> None:
        self.keys = keys
        self.problem = problem


class ModelsFile:
    """The file's sound providers, laid over the built-in ones of their names."""

    def __init__(self, path: Path, built_in: dict[str, Provider]) -> None:
        self._path = path
        self.providers: dict[str, Provider] = {}
        self.disabled: dict[str, str] = {}
        """Why each of the others is left out."""
        self.warnings: list[str] = []
        document = yamlfile.load_mapping(path)
        for key in document.keys() - {"providers"}:
            hint = did_you_mean(str(key), ["providers"]) or " Providers go under `providers:`."
            self.warnings.append(self._at([key], f"unknown key `{key}`.{hint}"))
        entries = document.get("providers") or {}
        if not isinstance(entries, dict):
            raise OmpError(self._at(["providers"], "`providers` must map names to providers."))
        for name, entry in entries.items():
            try:
                self.providers[str(name)] = self._provider(str(name), entry, built_in.get(name))
            except _Mistake as mistake:
                place = f"`{'.'.join(map(str, mistake.keys))}`: " if mistake.keys else ""
                problem = f"provider {name} is off: {place}{mistake.problem}"
                self.disabled[str(name)] = self._at(["providers", str(name), *mistake.keys], problem)

    def _at(self, keys: Keys, text: str) -> str:
        return f"{yamlfile.locate(self._path, keys)}: {text}"

    def _provider(self, name: str, written: Any, base: Provider | None) -> Provider:
        for keys, hint in _unknown_keys(written, _ProviderEntry, []):
            # Ignoring either of these could send a key to the wrong host.
            if len(keys) == 1 and hint.endswith((" baseUrl?", " apiKey?")):
                raise _Mistake(keys, f"unknown key.{hint}")
            self.warnings.append(self._at(["providers", name, *keys], f"unknown key `{keys[-1]}`.{hint}"))
        if "/" in name:
            raise _Mistake([], "a provider's name cannot contain `/`.")
        return _provider(_validated(written), base or Provider(name))


def _unknown_keys(written: Any, kind: type[Record], keys: Keys) -> Iterator[tuple[Keys, str]]:
    known = kind.__struct_encode_fields__
    for key, value in written.items() if isinstance(written, dict) else ():
        if key not in known:
            yield [*keys, key], did_you_mean(str(key), known)
        elif key in _SECTIONS:
            yield from _unknown_keys(value, _SECTIONS[key], [*keys, key])
        elif key in ("models", "modelOverrides") and isinstance(value, list | dict):
            for place, model in value.items() if isinstance(value, dict) else enumerate(value):
                yield from _unknown_keys(model, _ModelEntry, [*keys, key, place])


def _validated(written: Any) -> _ProviderEntry:
    try:
        return msgspec.convert(written, _ProviderEntry, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `")
        keys = [int(index) if index else key for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", place)]
        raise _Mistake(keys, f"{problem}.") from None


def _provider(entry: _ProviderEntry, base: Provider) -> Provider:
    url = entry.base_url.strip().rstrip("/") or base.base_url
    if not is_address(url):
        raise _Mistake(["baseUrl"], "give an address, such as http://127.0.0.1:8080/v1.")
    keys = tuple(entry.api_key) if isinstance(entry.api_key, list) else (str(entry.api_key),)
    register_known_keys(keys)
    declared = [_ModelEntry(model) if isinstance(model, str) else model for model in entry.models or ()]
    overrides = {id: _facts(id, model, ["modelOverrides", id]) for id, model in entry.model_overrides.items()}
    ids: dict[str, None] = {}
    for index, model in enumerate(declared):
        if not (id := str(model.id).strip()) or id in ids:
            raise _Mistake(["models", index, "id"], "each model needs an id of its own.")
        ids[id] = None
        overrides[id] = _facts(id, model, ["models", index]).over(overrides.get(id))
    auth = base.auth
    if entry.auth == "none":
        auth = "none"
    elif entry.base_url:
        auth = "optional"
    bearer = {"keyHeader": "Authorization"} if entry.auth_header else {}
    return replace(
        base,
        base_url=url,
        api=_api(entry.api, ["api"]) or base.api,
        auth=auth,
        api_keys=tuple(filter(None, keys)),
        headers=base.headers | _headers(entry.headers, ["headers"]),
        compat=base.compat | bearer | _compat(entry.compat),
        server=_server(entry, base, url),
        declared=tuple(ids),
        overrides=overrides,
    )


def _server(entry: _ProviderEntry, base: Provider, url: str) -> Server | None:
    if entry.discovery:
        return entry.discovery.type
    if base.server or base.prices:
        return base.server
    if f":{OLLAMA_PORT}" in url:
        return "ollama"
    return None if entry.models else ANY_SERVER


def _facts(id: str, entry: _ModelEntry, keys: Keys) -> Facts:
    price = None
    if cost := entry.cost:
        read, write = (cost.input if rate is None else rate for rate in (cost.cache_read, cost.cache_write))
        price = Cost(cost.input, cost.output, read, write)
    return Facts(
        id,
        api=_api(entry.api, [*keys, "api"]),
        context_window=entry.context_window,
        max_tokens=entry.max_tokens,
        price=price,
        images=None if entry.input is None else "image" in entry.input,
        reasoning=entry.reasoning,
        headers=_headers(entry.headers, [*keys, "headers"]),
        compat=_compat(entry.compat),
    )


def _api(api: str | None, keys: Keys) -> str | None:
    if api and api not in DIALECTS:
        hint = did_you_mean(api, DIALECTS) or f" It is one of {', '.join(DIALECTS)}."
        raise _Mistake(keys, f"unknown api `{api}`.{hint}")
    return api


def _compat(compat: _Compat | None) -> dict[str, Any]:
    return dict(msgspec.to_builtins(compat)) if compat else {}


def _headers(written: dict[str, str | int], keys: Keys) -> dict[str, str]:
    headers = {}
    for name, source in written.items():
        value = str(source).strip()
        if names_variable(value):
            value = os.environ.get(value, value).strip()
        headers[name] = value
        if not ((name + value).isascii() and (name + value).isprintable()):
            raise _Mistake([*keys, name], "a header must be one line of ASCII.")
        if any(word in name.lower() for word in ("key", "auth", "token")):
            secrets.register(value.removeprefix("Bearer "))
    return headers
