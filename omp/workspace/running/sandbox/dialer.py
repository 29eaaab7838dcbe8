"""Connecting to a granted host, directly or through the user's own proxy."""

import asyncio
import base64
import os
import socket
from contextlib import suppress
from urllib.parse import SplitResult, unquote, urlsplit

import httpx

from omp.base import http
from omp.workspace.running.sandbox import hosts, relay
from omp.workspace.running.sandbox.hosts import Destination, Gate

HOSTS_FILE = "/etc/hosts"
CONNECT_SECONDS = 30
NEXT_ADDRESS_SECONDS = 3
LOOK_UP_SECONDS = 2  # behind a proxy, names often do not resolve at all


class Barred(Exception):
    """The destination is one that a grant of its name does not open."""


def users_proxy(scheme: str, destination: Destination) -> SplitResult | None:
    named = http.proxy_for(httpx.URL(scheme=scheme, host=destination.host, port=destination.port))
    if not named:
        return None
    proxy = urlsplit(named)
    if proxy.scheme != "http":
        raise OSError(
            f"the sandbox can use only an http:// proxy, and the environment names {proxy.scheme}://"
        )
    return proxy


def credentials(proxy: SplitResult) -> list[tuple[bytes, bytes]]:
    if proxy.username is None:
        return []
    pair = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
    return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(pair.encode()))]


async def connect(destination: Destination, proxy: SplitResult | None, gate: Gate) -> socket.socket:
    """The address that was checked is the one that is dialled, so a second look-up cannot change it."""
    if proxy is None:
        addresses = await _permitted(
            await _resolve(destination.host, CONNECT_SECONDS), destination.port, gate
        )
        port = destination.port
    else:
        with suppress(OSError):
            await _permitted(await _resolve(destination.host, LOOK_UP_SECONDS), destination.port, gate)
        addresses = await _resolve(proxy.hostname or "", CONNECT_SECONDS)
        port = proxy.port or 80
    async with asyncio.timeout(CONNECT_SECONDS):
        return await dial_any(addresses, port)


def is_this_machine(name: str) -> bool:
    """By the hosts file alone, since a look-up would send the name out before the user has agreed."""
    with suppress(OSError), open(HOSTS_FILE, errors="replace") as file:
        for line in file:
            address, *names = line.partition("#")[0].lower().split() or [""]
            if name in names:
                return hosts.canonical(address) == hosts.LOCALHOST
    return False


async def dial_any(addresses: list[str], port: int) -> socket.socket:
    *others, last = addresses
    for address in others:
        with suppress(OSError):
            async with asyncio.timeout(NEXT_ADDRESS_SECONDS):
                return await relay.dial(address, port)
    return await relay.dial(last, port)


def describe(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "it did not answer"
    if isinstance(error, socket.gaierror):
        return "its name, or that of your proxy, does not resolve"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return str(error)


async def _permitted(found: list[str], port: int, gate: Gate) -> list[str]:
    """A name that leads only to this machine takes the grant of that service too."""
    unbarred = [address for address in found if not hosts.is_barred(address)]
    if not unbarred:
        raise Barred(f"it leads to {found[0]}, a link-local or metadata address, which no grant opens")
    if remote := [address for address in unbarred if hosts.canonical(address) != hosts.LOCALHOST]:
        return remote
    local = Destination(hosts.LOCALHOST, port)
    if not await gate.admits(local):
        raise Barred(f"it leads to {local.label}, which is not granted")
    return unbarred


async def _resolve(host: str, seconds: float) -> list[str]:
    async with asyncio.timeout(seconds):
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))
