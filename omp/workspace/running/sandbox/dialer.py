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
    async with asyncio.timeout(CONNECT_SECONDS):
        if proxy is None:
            return await dial_any(await _permitted_addresses(destination, gate), destination.port)
        with suppress(OSError):
            async with asyncio.timeout(LOOK_UP_SECONDS):
                await _permitted_addresses(destination, gate)
        return await dial_any(await _resolve(proxy.hostname or ""), proxy.port or 80)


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


async def _permitted_addresses(destination: Destination, gate: Gate) -> list[str]:
    found = await _resolve(destination.host)
    local = Destination(hosts.LOCALHOST, destination.port)
    permitted = [address for address in found if not hosts.is_barred(address)]
    if not gate.is_granted(local):
        permitted = [address for address in permitted if hosts.canonical(address) != hosts.LOCALHOST]
    if permitted:
        return permitted
    if hosts.is_barred(found[0]):
        raise Barred(f"it leads to {found[0]}, a link-local or metadata address, which no grant opens")
    raise Barred(f"it leads to this machine, which takes `{local.label}` in the setting sandbox.network")


async def _resolve(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))
