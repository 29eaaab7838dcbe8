"""`omp mcp`"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from omp.api.settings import load_settings
from omp.base import paths
from omp.base.errors import OmpError, did_you_mean
from omp.base.project import find_project
from omp.cli import common

if TYPE_CHECKING:
    from omp.features.mcp.config import Configured
    from omp.features.mcp.server import Server

project_option = common.project_option("Use the project's .omp/mcp.json.")


@common.completer
def complete_server(context: click.Context) -> Iterable[str]:
    from omp.features.mcp import config

    return config.load(find_project()).servers


@click.group()
def mcp() -> None:
    """Manage MCP servers, which give the model more tools."""


@mcp.command("list")
@common.json_option
def list_(as_json: bool) -> None:
    """List the servers that are configured here, without starting any."""
    from omp.features.mcp.variables import address_of

    found = _configured()
    servers: list[dict[str, Any]] = [
        {
            "name": each.name,
            "transport": each.definition.transport,
            "target": address_of(each.definition),
            "enabled": each.enabled,
            "source": paths.display(each.source or paths.home(), find_project().root),
        }
        for each in found.servers.values()
    ]
    if as_json:
        common.print_json(servers)
    elif servers:
        common.print_table(
            [
                [s["name"], s["transport"] if s["enabled"] else "disabled", s["source"], s["target"]]
                for s in servers
            ]
        )
    elif not found.problems:
        common.remark("No MCP servers yet. Add one with `omp mcp add`.")
    if found.problems:
        raise SystemExit(1)


@mcp.command()
@click.argument("name")
@click.argument("target", nargs=-1, required=True, metavar="URL|-- COMMAND [ARG]...")
@click.option("-e", "--env", multiple=True, metavar="KEY=VALUE", help="A variable for the command.")
@click.option("-H", "--header", multiple=True, metavar="'NAME: VALUE'", help="A header for the URL.")
@click.option(
    "-t", "--transport", type=click.Choice(["stdio", "http", "sse"]), help="By default, found by trying."
)
@project_option
def add(
    name: str,
    target: tuple[str, ...],
    env: tuple[str, ...],
    header: tuple[str, ...],
    transport: str | None,
    in_project: bool,
) -> None:
    """Add a server: a local command, or a URL.

    Write a secret as '${VARIABLE}', in single quotes, to keep it out of the file.
    """
    from omp.features.mcp import config, editing

    entry: dict[str, Any] = {"type": transport}
    if transport in ("http", "sse") or (transport is None and "://" in target[0]):
        if env or len(target) > 1:
            raise click.UsageError("A URL takes no arguments and no --env.")
        entry |= {"url": target[0], "headers": _pairs(header, ":", "--header")}
    else:
        if header:
            raise click.UsageError("--header is for a URL; a command takes --env.")
        entry |= {"command": target[0], "args": target[1:], "env": _pairs(env, "=", "--env")}
    project = find_project() if in_project else None
    editing.add(name, {key: value for key, value in entry.items() if value}, project)
    common.remark(
        f"Added {name} to {paths.display(config.own_file(project))}. Try it with `omp mcp check {name}`."
    )


@mcp.command()
@click.argument("name", shell_complete=complete_server)
@project_option
def remove(name: str, in_project: bool) -> None:
    """Remove a server from omp's file."""
    from omp.features.mcp import config, editing

    project = find_project() if in_project else None
    editing.remove(name, project)
    common.remark(f"Removed {name} from {paths.display(config.own_file(project))}.")


@mcp.command()
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=complete_server)
@common.json_option
def check(names: tuple[str, ...], as_json: bool) -> None:
    """Connect to servers, by default all, and say what each offers.

    This also renews the tool lists that let a chat start without waiting.
    """
    from omp.frontends.signals import run_until_signal

    found = _configured()
    enabled = [each.name for each in found.servers.values() if each.enabled]
    servers = [_server(found, name) for name in names or enabled]
    if not servers and not found.problems:
        common.remark("No MCP servers to check. Add one with `omp mcp add`.")
    if code := run_until_signal(_check(servers, as_json)):
        raise SystemExit(code)
    if found.problems and not names:
        raise SystemExit(1)


@mcp.command()
@click.argument("name", shell_complete=complete_server)
@click.argument("scopes", nargs=-1, metavar="[SCOPE]...")
def login(name: str, scopes: tuple[str, ...]) -> None:
    """Sign in to a remote server in the browser (OAuth).

    Scopes are asked for besides those that the server suggests.
    """
    from omp.frontends.signals import run_until_signal

    server = _server(_configured(), name)

    async def log_in() -> int:
        await server.log_in(scopes, common.remark)
        return await _check([server], as_json=False)

    raise SystemExit(run_until_signal(log_in()))


def _configured() -> "Configured":
    from omp.features.mcp import config
    from omp.workspace import trust

    project = find_project()
    if (files := config.project_files(project)) and not trust.is_trusted(project):
        common.remark(trust.ignored_notice([paths.display(path, project.root) for path in files]))
    found = config.load(project)
    for problem in found.problems:
        common.remark(problem)
    return found


def _server(found: "Configured", name: str) -> "Server":
    from omp.features.mcp.server import Server

    if name not in found.servers:
        hint = did_you_mean(name, found.servers) or " See `omp mcp list`."
        raise OmpError(f'There is no MCP server "{name}".{hint}')
    return Server(found.servers[name], load_settings(), warn=lambda _: None)


async def _check(servers: list["Server"], as_json: bool) -> int:
    import asyncio

    try:
        for server in servers:
            server.start()
        for server in servers:
            await server.settled.wait()
        if as_json:
            common.print_json([_report(server) for server in servers])
        elif servers:
            common.print_table([[server.name, server.state, server.summary] for server in servers])
        return int(any(server.state != "connected" for server in servers))
    finally:
        await asyncio.gather(*(server.stop() for server in servers))


def _report(server: "Server") -> dict[str, object]:
    catalog = server.catalog if server.state == "connected" else None
    return {
        "name": server.name,
        "state": server.state,
        "error": server.problem or None,
        "tools": [tool.name for tool in catalog.tools] if catalog else [],
        "prompts": [prompt.name for prompt in catalog.prompts] if catalog else [],
        "resources": bool(catalog and catalog.has_resources),
    }


def _pairs(words: tuple[str, ...], separator: str, option: str) -> dict[str, str]:
    pairs = [word.partition(separator) for word in words]
    if not all(key.strip() and found for key, found, _ in pairs):
        raise click.UsageError(f"{option} takes a name and a value with `{separator}` between them.")
    return {key.strip(): value.lstrip() if separator == ":" else value for key, _, value in pairs}
