"""`omp models`"""

import sys
from collections.abc import Coroutine, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import click
from msgspec import to_builtins

from omp.api.settings import load_settings
from omp.base.errors import OmpError, did_you_mean
from omp.base.text import count
from omp.cli import common
from omp.cli.broker import NO_BROKER, broker
from omp.llm.settings import ROLES

if TYPE_CHECKING:
    from omp.llm.auth.broker.client import Broker
    from omp.llm.catalog import Catalog
    from omp.llm.providers import Provider
    from omp.llm.request import Model

T = TypeVar("T")
MAX_KEY_CHARS = 16_384


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """A command keeps to one event loop, since a catalogue's locks belong to one."""
    import asyncio

    context = click.get_current_context()
    if "runner" not in context.meta:
        context.meta["runner"] = context.with_resource(asyncio.Runner())
    runner: asyncio.Runner = context.meta["runner"]
    return runner.run(work)


def load_catalog() -> "Catalog":
    from omp.llm.catalog import Catalog

    catalog = Catalog(load_settings())
    for problem in catalog.problems:
        common.remark(problem)
    return catalog


@common.completer
def complete_provider(context: click.Context) -> Iterable[str]:
    from omp.llm.catalog import Catalog

    return Catalog(load_settings()).providers


@click.group(invoke_without_command=True)
@common.json_option
@click.pass_context
def models(context: click.Context, as_json: bool) -> int:
    """List, choose, check and serve models, and keep their keys."""
    return context.invoke(list_, as_json=as_json) if context.invoked_subcommand is None else 0


models.add_command(broker)


@models.command("list")
@click.argument("text", default="")
@click.option("-a", "--all", "everything", is_flag=True, help="List hosted providers' other models too.")
@common.json_option
def list_(text: str, everything: bool, as_json: bool) -> int:
    """List models with their window, price and readiness.

    With TEXT, list all whose names contain it. Prices are dollars for a million input and output
    tokens, and * marks the default.
    """
    from omp.llm import overview
    from omp.llm.providers import ANY_SERVER

    catalog = load_catalog()
    wait_for(catalog.discover())
    for name, error in catalog.unreachable.items():
        if catalog.providers[name].server == ANY_SERVER:
            common.remark(f"{name}: {error}")
    every = catalog.models
    if every and catalog.credentials.broker_problem:
        common.remark(catalog.credentials.broker_problem)
    shown = every if text or everything or as_json else overview.shortlist(catalog)
    shown = [model for model in shown if text.lower() in model.selector.lower()]
    states = wait_for(overview.readiness(catalog, shown))
    roles = _roles(catalog) if every else {}
    if as_json:
        common.print_json([_row(m, states[m.provider], roles.get(m.selector, [])) for m in shown])
    elif shown:
        table = [["", "model", "window", "price", "status", "roles" if roles else ""]]
        for m in shown:
            own = roles.get(m.selector, [])
            facts = [overview.window_text(m), overview.price_text(m), states[m.provider]]
            table.append(["*" if "default" in own else "", m.selector, *facts, ", ".join(own)])
        common.print_table(table)
    if not every and not catalog.problems:
        common.remark(str(catalog.nothing_there()))
    elif text and not shown:
        common.remark(f"No model's name contains `{text}`.")
    elif len(shown) < len(every) and not text:
        common.remark(f"--all lists {len(every) - len(shown)} more.")
    idle = [
        name
        for name, each in catalog.providers.items()
        if each.auth == "required" and not catalog.is_set_up(each)
    ]
    if every and idle and not (text or as_json):
        common.remark(f"`omp models login` adds {', '.join(idle)}.")
    return 1 if catalog.disabled and not every else 0


def _row(model: "Model", status: str, roles: list[str]) -> dict[str, Any]:
    from omp.llm.overview import READY

    rates = None
    if model.price:
        rates = {name: dollars for name, dollars in to_builtins(model.price).items() if name != "total"}
    return {
        "model": model.selector,
        "provider": model.provider,
        "id": model.id,
        "api": model.api,
        "contextWindow": model.context_window,
        "images": model.images,
        "cost": rates,
        "ready": status == READY,
        "status": status,
        "roles": roles,
    }


def _roles(catalog: "Catalog") -> dict[str, list[str]]:
    settings = load_settings()
    roles = dict[str, list[str]]()
    for role, setting in ROLES.items():
        try:
            if settings[setting] or role == "default":
                roles.setdefault(wait_for(catalog.for_role(role)).selector, []).append(role)
        except OmpError as error:
            common.remark(f"{setting.key}: {error}")
    return roles


@models.command()
@click.argument("selector", shell_complete=common.complete_model)
@click.option("--role", type=click.Choice(list(ROLES)), default="default", help="The role to give it.")
@common.project_option("Save the choice in this project's .omp/config.yml.")
def use(selector: str, role: str, in_project: bool) -> None:
    """Make SELECTOR the default model, or that of a role.

    SELECTOR is provider/id or part of it, and may end in a thinking level, as in sonnet:high.
    """
    settings = load_settings()
    model = wait_for(load_catalog().resolve(selector))
    chosen = model.label if selector.endswith(f":{model.thinking}") else model.selector
    settings.save(ROLES[role], chosen, in_project=in_project)
    common.remark(f"The {role} model is {chosen}.")
    if settings[ROLES[role]] != chosen:
        common.remark(f"The {settings.source(ROLES[role])} overrides it here, with {settings[ROLES[role]]}.")


@models.command()
@click.argument("provider", required=False, shell_complete=complete_provider)
@click.option("--no-check", is_flag=True, help="Store the key without asking the provider about it.")
@click.option("--broker", "shared", is_flag=True, help="Store it at the credential broker, for the team.")
def login(provider: str | None, no_check: bool, shared: bool) -> None:
    """Store an API key for PROVIDER; repeat this to add more.

    The key is typed without echo, or piped in. OpenRouter makes one in your browser.
    """
    from omp.cli import firstrun

    catalog = load_catalog()
    link = _reached_broker(catalog) if shared else None
    target = named_provider(catalog, provider) if provider else None
    if target and target.cloud == "google":
        raise OmpError("Vertex AI takes no API key. Run `gcloud auth application-default login`.")
    if sys.stdin.isatty():
        target, key = firstrun.ask_for_key(catalog, target)
    elif target is None:
        raise click.UsageError("Name the provider, as in `omp models login anthropic`.")
    else:
        key = sys.stdin.buffer.read(MAX_KEY_CHARS + 1).decode("utf-8-sig", "replace")
        if len(key) > MAX_KEY_CHARS or len(key.split()) != 1:
            raise OmpError("Pipe in exactly one key, and nothing else.")
    if link:
        wait_for(link.upload(target.name, firstrun.vetted(target, key, check=not no_check)))
        common.remark(f"The key is stored at {link.url}, for all who have its token.")
    else:
        firstrun.store_key(target, key, check=not no_check)


def _reached_broker(catalog: "Catalog") -> "Broker":
    link = catalog.credentials.broker
    if link is None:
        raise OmpError(NO_BROKER)
    wait_for(link.refresh())
    if link.failure:
        raise OmpError(link.failure)
    return link


def named_provider(catalog: "Catalog", name: str) -> "Provider":
    if name in catalog.disabled:
        raise OmpError(f"Mend {name} in models.yml first.")
    provider = catalog.providers.get(name) or catalog.providers.get(name.lower())
    if provider is None:
        hint = did_you_mean(name, catalog.providers) or f" There are {', '.join(catalog.providers)}."
        raise OmpError(f"There is no provider `{name}`.{hint}")
    return provider


@models.command()
@click.argument("provider", shell_complete=complete_provider)
@click.argument("key_id", metavar="[ID]", type=int, required=False)
@click.option(
    "--broker", "shared", is_flag=True, help="Take them out of the credential broker, for the team."
)
@common.yes_option
def logout(provider: str, key_id: int | None, shared: bool, yes: bool) -> None:
    """Delete the stored keys of PROVIDER. With an ID from `omp models keys`, delete that one."""
    from omp.llm.auth import keystore

    link = _reached_broker(load_catalog()) if shared else None
    own = [stored for stored in keystore.read().keys if stored.provider.lower() == provider.lower()]
    held = link.keys_of(provider) if link else [stored.key for stored in own]
    doomed = [key for key in held if key_id in (None, keystore.key_id(key))]
    if not doomed:
        raise OmpError(f"No such key of {provider} is stored. See `omp models keys`.")
    what = f"{count(len(doomed), 'key')} of {provider}"
    if link:
        common.confirm(f"Take {what} from all who use {link.url}?", yes)
        for key in doomed:
            wait_for(link.disable(provider, key))
    else:
        common.confirm(f"Delete {what}?", yes)
        with keystore.changing() as store:
            store.keys = [each for each in store.keys if each not in own or each.key not in doomed]
    common.remark(f"Deleted {what}.")


@models.command()
@common.json_option
def keys(as_json: bool) -> None:
    """List the keys, their sources and their blocks. No secret is shown."""
    from omp.llm import overview

    catalog = load_catalog()
    catalog.problems.clear()
    snapshot = wait_for(overview.key_snapshot(catalog))
    for problem in catalog.problems:
        common.remark(problem)
    rows = [["provider", "id", "from", "status"]]
    for entry in snapshot["credentials"]:
        waits = [block["blockedUntilMs"] - snapshot["serverNowMs"] for block in entry.get("blocks", ())]
        status = f"blocked for {max(waits) // 1000 + 1} s" if waits else overview.READY
        rows.append([entry["provider"], str(entry["id"]), entry["identityKey"], status])
    if as_json:
        common.print_json(snapshot)
    elif snapshot["credentials"]:
        common.print_table(rows)
    else:
        common.remark("There are no keys. `omp models login` stores one.")


@models.command()
@click.argument("selectors", metavar="[SELECTOR]...", nargs=-1, shell_complete=common.complete_model)
@common.json_option
def check(selectors: tuple[str, ...], as_json: bool) -> int:
    """Have models make one small tool call, and time it. By default, check the default model."""
    from omp.llm.check import check as try_out

    settings = load_settings()
    catalog = load_catalog()
    chosen = [wait_for(catalog.resolve(selector)) for selector in selectors or ["@default"]]
    results = []
    for model in chosen:
        results.append(result := wait_for(try_out(settings, model)))
        if not as_json:
            common.result(f"{result.model}: {result.summary}")
    if as_json:
        common.print_json(results)
    return 0 if all(result.ok for result in results) else 1


@models.command()
@click.argument("providers", metavar="[PROVIDER]...", nargs=-1, shell_complete=complete_provider)
def refresh(providers: tuple[str, ...]) -> int:
    """Fetch and cache the hosted providers' lists of models."""
    from omp.llm import hosted

    catalog = load_catalog()
    chosen = [named_provider(catalog, name) for name in providers] or catalog.providers.values()
    wait_for(catalog.credentials.consult_broker())
    chosen = [p for p in chosen if p.prices and not p.cloud and (providers or catalog.is_set_up(p))]
    failed = False
    for provider in chosen:
        try:
            key = wait_for(catalog.credentials.choose(provider.model(), ""))
            common.result(f"{provider.name}: {count(len(wait_for(hosted.refresh(provider, key))), 'model')}")
        except OmpError as error:
            common.remark(f"{provider.name}: {error}")
            failed = True
    if not chosen:
        common.remark("No hosted provider with a listing is set up. Local servers are asked each time.")
    return int(failed)


@models.command()
@click.argument("source", metavar="[GGUF|REPOSITORY]", required=False, type=click.Path())
@click.argument("extra", metavar="[-- SERVER_OPTIONS]", nargs=-1)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, any free one.")
@click.option("--context", type=click.IntRange(min=1), metavar="TOKENS", help="The window; 32768 by default.")
def serve(source: str | None, extra: tuple[str, ...], port: int, context: int | None) -> None:
    """Run a local model with llama.cpp, until Ctrl-C.

    Give a GGUF file or a Hugging Face repository, or get a recommended tool-calling model. While it
    runs, omp knows it as the provider `served`.
    """
    from omp.cli import firstrun
    from omp.llm import llama_server

    if source and source.startswith("-"):
        extra = (source, *extra)
        source = None
    with firstrun.local_model(source, port, context or llama_server.DEFAULT_WINDOW, extra) as server:
        common.remark("Use it from another terminal with `omp chat -m served`. Ctrl-C stops it.")
        try:
            server.wait()
        except KeyboardInterrupt:
            return
        raise llama_server.failure(server)
