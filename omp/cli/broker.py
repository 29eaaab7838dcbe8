"""`omp models broker`"""

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import click

from omp.api.settings import load_settings
from omp.base.errors import OmpError
from omp.base.text import count
from omp.cli import common

if TYPE_CHECKING:
    from omp.llm.auth.broker.client import Broker

DEFAULT_PORT = 8765
NO_BROKER = "No credential broker is set. Export OMP_AUTH_BROKER_URL, or set auth.broker.url."
UNENCRYPTED = "Keys cross the network unencrypted. Use a TLS proxy, a VPN or an SSH tunnel."


@click.group()
def broker() -> None:
    """Keep a team's keys and rate-limit blocks on one host."""


@broker.command()
@click.option(
    "--bind",
    default=f"127.0.0.1:{DEFAULT_PORT}",
    show_default=True,
    metavar="HOST:PORT",
    help="Where to listen.",
)
def serve(bind: str) -> None:
    """Serve the keys that `omp models login` stored here, until Ctrl-C."""
    from omp.base.http import is_loopback
    from omp.llm.auth.broker import vault
    from omp.llm.auth.broker.server import BrokerServer
    from omp.llm.catalog import Catalog
    from omp.llm.providers import origin

    host, port = _place(bind)
    origins = {name: origin(each.base_url) for name, each in Catalog(load_settings()).providers.items()}
    vault.token()
    try:
        server = BrokerServer(host, port, origins, common.remark)
    except (OSError, UnicodeError) as error:
        raise OmpError(f"Cannot listen on {bind}: {error}. Choose another with --bind.") from None
    with server, suppress(KeyboardInterrupt):
        shown_host = f"[{host}]" if ":" in host else host
        keys = count(len(vault.snapshot().credentials), "key")
        common.remark(f"Serving {keys} at http://{shown_host}:{server.server_address[1]}")
        common.remark("Clients need the token that `omp models broker token` prints.")
        if not is_loopback(host):
            common.remark(UNENCRYPTED)
        server.serve_forever()


def _place(bind: str) -> tuple[str, int]:
    """A port alone is one on loopback."""
    try:
        parts = urlsplit(f"//:{bind}" if bind.isdigit() else f"//{bind}")
        if parts.path:
            raise ValueError
        return parts.hostname or "127.0.0.1", DEFAULT_PORT if parts.port is None else parts.port
    except ValueError:
        raise click.BadParameter("give a host and a port, as in 0.0.0.0:8765.", param_hint="--bind") from None


@broker.command()
@click.option("--regenerate", is_flag=True, help="Make a new one. The old one stops working at once.")
def token(regenerate: bool) -> None:
    """Print the token that this host's broker asks of its clients."""
    from omp.llm.auth.broker import vault

    common.result(vault.token(anew=regenerate))


@broker.command()
@common.json_option
def status(as_json: bool) -> int:
    """Ask the broker of auth.broker.url what it holds. No secret is shown."""
    import asyncio

    from omp.base.http import is_loopback
    from omp.llm.auth.credentials import Credentials

    link = Credentials(load_settings()).broker
    if link is None:
        raise OmpError(NO_BROKER)
    asyncio.run(link.refresh())
    held = _holdings(link)
    if as_json:
        common.print_json(
            {"url": link.url, "ok": not link.failure, "error": link.failure or None, "providers": held}
        )
        return 1 if link.failure else 0
    if link.problem:
        raise OmpError(link.problem)
    if link.failure:
        age = count(int(time.time() - link.taken_at) // 60, "minute")
        common.remark(f"{link.failure}\nA snapshot that is {age} old stands in, until it is an hour old.")
    else:
        common.result(f"{link.url} is up, with {count(sum(row['keys'] for row in held), 'key')}.")
    if held:
        heads = ["provider", "keys", "blocked", "subscriptions (not used)"]
        common.print_table([heads, *([str(cell) for cell in row.values()] for row in held)])
    if link.url.startswith("http:") and not is_loopback(urlsplit(link.url).hostname or ""):
        common.remark(UNENCRYPTED)
    return 1 if link.failure else 0


def _holdings(link: "Broker") -> list[dict[str, Any]]:
    from omp.llm.auth.broker.wire import own_name

    names = [own_name(entry.provider) for entry in link.snapshot.credentials] if link.snapshot else []
    rows = []
    for name in sorted(set(names)):
        keys = link.keys_of(name)
        blocked = [key for key in keys if link.block_on(name, key)]
        others = names.count(name) - len(keys)
        rows.append({"provider": name, "keys": len(keys), "blocked": len(blocked), "subscriptions": others})
    return rows
