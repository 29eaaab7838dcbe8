"""Getting a first model: a key, an address or a local server. `omp models` shares these steps."""

import asyncio
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from subprocess import Popen

import click

from omp.api.settings import load_settings
from omp.base import paths, yamledit
from omp.base.errors import OmpError
from omp.cli.common import remark
from omp.llm import discovery, llama_server
from omp.llm.auth import keystore
from omp.llm.auth.sources import checked
from omp.llm.catalog import Catalog
from omp.llm.failures import ModelError
from omp.llm.providers import ANY_SERVER, OWN_SERVER, Facts, Provider, is_address, origin
from omp.llm.settings import ROLES

MENU = """omp needs a model. Ctrl-C leaves.
  1  Paste an API key
  2  Give the URL of an OpenAI-compatible server
  3  Run a local model with llama.cpp
     ({model}, a download of {size})"""
KEY_PREFIXES = {
    "sk-ant-": "anthropic",
    "sk-or-": "openrouter",
    "sk-proj-": "openai",
    "AIza": "gemini",
    "gsk_": "groq",
    "xai-": "xai",
    "csk-": "cerebras",
    "fw_": "fireworks",
}
GIVEN_SERVER = "server"


@contextmanager
def guided_set_up() -> Iterator[None]:
    """Ask until there is a model. A local server lives as long as the context."""
    model, size = llama_server.recommended()
    with ExitStack() as servers:
        while True:
            remark(MENU.format(model=model, size=size))
            choice = click.prompt("Your choice", type=click.Choice(["1", "2", "3"]), err=True)
            try:
                if choice == "1":
                    store_key(*ask_for_key(Catalog(load_settings()), None))
                elif choice == "2":
                    _ask_for_server()
                else:
                    servers.enter_context(local_model(None))
                    remark("It stops with this chat. `omp models serve` runs it by itself.")
                break
            except OmpError as error:
                remark(f"{error}\n")
        yield


def ask_for_key(catalog: Catalog, provider: Provider | None) -> tuple[Provider, str]:
    if provider and provider.name == "openrouter":
        from omp.cli import browserlogin

        return provider, browserlogin.get_key(provider)
    key = click.prompt("API key (not shown)", hide_input=True, err=True).strip()
    if provider is None:
        names = [
            name
            for name, each in catalog.providers.items()
            if (each.prices and each.key_variables) or each.declared
        ]
        # A guess is only ever a default: the key must not go to a provider that the user did not name.
        guess = next((name for prefix, name in KEY_PREFIXES.items() if key.startswith(prefix)), None)
        choices = click.Choice(names, case_sensitive=False)
        provider = catalog.providers[
            click.prompt("Whose key is it?", guess, type=choices, prompt_suffix=" ", err=True)
        ]
    return provider, key


def vetted(provider: Provider, key: str, *, check: bool) -> str:
    if not provider.base_url:
        raise OmpError(f"{provider.name} needs its address first. Export {provider.url_variable}.")
    key = checked(key, provider.name)
    if " " in key:
        raise OmpError("That has a space in it. Paste the key alone.")
    if check and not provider.cloud:  # a cloud has no listing at this address
        try:
            asyncio.run(_listing(provider, key))
        except ModelError as error:
            if error.kind == "auth":
                raise OmpError(f"{error} The key is not stored; --no-check would store it.") from None
            remark(f"The key could not be checked. {error}")
    return key


def store_key(provider: Provider, key: str, *, check: bool = True) -> None:
    key = vetted(provider, key, check=check)
    stored = keystore.StoredKey(provider.name, origin(provider.base_url), key)
    with keystore.changing() as store:
        store.keys = [*(other for other in store.keys if other != stored), stored]
    remark(f"The key is stored in {paths.display(keystore.location())}, for {stored.origin} only.")
    if provider.api_keys:
        remark(f"It is not used while models.yml gives {provider.name} an apiKey.")


@contextmanager
def local_model(
    source: str | None, port: int = 0, window: int = llama_server.DEFAULT_WINDOW, extra: Sequence[str] = ()
) -> Iterator[Popen[bytes]]:
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that the server is stopped too
        signal.signal(number, signal.default_int_handler)
    source = source or llama_server.recommended()[0]
    with llama_server.serving(source, remark, port, window, extra) as (server, url):
        model = asyncio.run(Catalog(load_settings()).resolve(OWN_SERVER))
        remark(f"{model.selector} is ready at {url}, with a window of {model.context_window:,} tokens.")
        yield server


def _ask_for_server() -> None:
    url = click.prompt("URL, such as http://127.0.0.1:8080/v1", err=True).strip().rstrip("/")
    url = (url if "://" in url else f"http://{url}").removesuffix("/chat/completions")
    if not is_address(url):
        raise OmpError(f"`{url}` is not an http or https address.")
    provider = Provider(GIVEN_SERVER, base_url=url + "/v1" if url.count("/") == 2 else url, server=ANY_SERVER)
    key = None
    try:
        found = asyncio.run(_listing(provider, key))
    except ModelError as error:
        if error.kind != "auth":
            raise
        key = checked(click.prompt("Its API key (not shown)", hide_input=True, err=True), GIVEN_SERVER)
        found = asyncio.run(_listing(provider, key))
    if not found:
        raise OmpError("That server has no models. Load one first.")
    ids = [facts.id for facts in found]
    if len(ids) > 1:
        remark(f"It has {', '.join(ids[:20])}{' and more' if len(ids) > 20 else ''}.")
        ids = [click.prompt("Model", ids[0], type=click.Choice(ids), show_choices=False, err=True)]
    if key:
        store_key(provider, key, check=False)
    file = paths.home() / "models.yml"
    yamledit.update(file, {("providers", GIVEN_SERVER, "baseUrl"): provider.base_url})
    load_settings().save(ROLES["default"], f"{GIVEN_SERVER}/{ids[0]}")
    remark(f"The default model is {GIVEN_SERVER}/{ids[0]}; its address is in {paths.display(file)}.")


async def _listing(provider: Provider, key: str | None) -> list[Facts]:
    async with discovery.connected(provider.model(), key) as link:
        if provider.name == "openrouter":  # its listing is public, and so says nothing about a key
            await link.ask("/v1/key")
        if provider.server:
            return await discovery.served_models(link, provider.server)
        return await discovery.hosted_models(link)
