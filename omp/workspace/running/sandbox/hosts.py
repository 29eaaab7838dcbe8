"""Where a command wants to connect to, and who decides whether it may."""

import ipaddress
import re
from typing import Protocol

from msgspec import Struct

LOCALHOST = "localhost"
# Cloud machines hand out credentials at these, besides the link-local address.
_METADATA = ("100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32", "fd00:ec2::/32")
_HOST_AND_PORT = r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<name>\*|(?:\*\.)?[\w-][\w.-]*))(?::(?P<port>[0-9]{1,5}))?"


class Destination(Struct, frozen=True):
    host: str
    """In lower case. Every loopback address is `localhost`."""
    port: int

    @property
    def is_local(self) -> bool:
        return self.host == LOCALHOST

    @property
    def label(self) -> str:
        """What a question is about: a host, or one port of this machine."""
        if self.is_local:
            return f"{LOCALHOST}:{self.port}"
        return f"[{self.host}]" if ":" in self.host else self.host

    def matches(self, pattern: str) -> bool:
        if (parsed := split(pattern)) is None:
            return False
        host, port = parsed
        if port not in (None, self.port):
            return False
        if host.startswith("*"):
            return not self.is_local and self.host.endswith(host[1:])
        return canonical(host) == self.host


class Gate(Protocol):
    """The session's side of the network."""

    def is_granted(self, destination: Destination) -> bool: ...

    async def admits(self, destination: Destination) -> bool:
        """May ask the user."""

    def explain(self, failure: str) -> None:
        """Pass on why a connection failed."""

    def has_jobs(self) -> bool:
        """While it has, open ports appear on the user's loopback."""

    def announce(self, port: int, outer_port: int, age: float) -> bool:
        """Tell of a port that has been open for some seconds. If the answer is no, it is offered again."""


def split(text: str) -> tuple[str, int | None] | None:
    """The host and port of `host`, `host:port` or a URL; `None` if it is none of these."""
    bare = re.sub(r"^\w+://([^/]*).*", r"\1", text.strip().lower())
    match = re.fullmatch(_HOST_AND_PORT, bare, re.ASCII)
    if not match or int(match["port"] or 0) > 65535:
        return None
    return match["v6"] or match["name"].rstrip("."), int(match["port"]) if match["port"] else None


def canonical(host: str) -> str:
    address = address_of(host)
    if address is None:
        return LOCALHOST if host.endswith(f".{LOCALHOST}") else host
    return LOCALHOST if address.is_loopback or address.is_unspecified else str(address)


def is_barred(host: str) -> bool:
    """Whether it is an address that no grant opens."""
    address = address_of(host)
    if address is None:
        return False
    if address.is_link_local or address.is_multicast:
        return True
    return any(address in ipaddress.ip_network(network) for network in _METADATA)


def address_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped:
        return address.ipv4_mapped
    return address
