"""Which TCP ports of a network are open. Asking the kernel takes a hundredth of the time of /proc/net/tcp."""

import socket
import struct
from collections.abc import Iterator

# From sock_diag(7) and netlink(7).
NETLINK_SOCK_DIAG = 4
SOCK_DIAG_BY_FAMILY = 20
REQUEST_DUMP = 0x301
LISTENING = 1 << 10
HEADER = struct.Struct("=IHHII")
QUERY = struct.Struct("=BBBBI48x")
ENTRY = struct.Struct("!4xH2x16s")

IPV4 = "127.0.0.1"
IPV6 = "::1"
Address = tuple[str, int]


def on_loopback(diagnostics: socket.socket) -> set[Address]:
    """The loopback addresses that accept connections, in the network that the socket belongs to."""
    found = set()
    for family in (socket.AF_INET, socket.AF_INET6):
        for port, packed in _listening(diagnostics, family):
            address = socket.inet_ntop(family, packed[:4] if family == socket.AF_INET else packed)
            address = address.removeprefix("::ffff:")
            if address in ("0.0.0.0", "::"):
                found.add((IPV4, port))
            if address in ("::", IPV6):
                found.add((IPV6, port))
            if address.startswith("127."):
                found.add((address, port))
    return found


def _listening(diagnostics: socket.socket, family: int) -> Iterator[tuple[int, bytes]]:
    header = HEADER.pack(HEADER.size + QUERY.size, SOCK_DIAG_BY_FAMILY, REQUEST_DUMP, 0, 0)
    diagnostics.send(header + QUERY.pack(family, socket.IPPROTO_TCP, 0, 0, LISTENING))
    while True:
        answer = diagnostics.recv(1 << 16)
        offset = 0
        while offset < len(answer):
            length, kind, *_ = HEADER.unpack_from(answer, offset)
            if kind != SOCK_DIAG_BY_FAMILY:  # the end, or an error
                return
            yield ENTRY.unpack_from(answer, offset + HEADER.size)
            offset += (length + 3) & ~3
