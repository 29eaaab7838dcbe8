"""What the commands of a session and its helpers share: a private network, and the package caches."""

import asyncio
import os
import socket as sockets
import sys
from pathlib import Path
from typing import Self

from omp.base import process
from omp.base.errors import OmpError
from omp.base.text import one_line
from omp.workspace.running.sandbox import relay

ANSWER_SECONDS = 10
ISOLATION = ("--unshare-user", "--unshare-net", "--cap-add", "CAP_NET_BIND_SERVICE", "--dev-bind", "/", "/")


def python(program: str) -> list[str]:
    """Run one of the programs beside this module, with no library that a project could have supplied."""
    source = Path(__file__).with_name(program).read_text("utf-8")
    return [os.path.realpath(sys.executable), "-I", "-S", "-c", source]


class Namespace:
    def __init__(self, channel: sockets.socket, life: asyncio.Task[int], entrance: list[str]) -> None:
        self._channel = channel
        self._life = life
        self.entrance = entrance
        """The words that run a command line in it."""

    @classmethod
    async def open(cls, bwrap: str, nsenter: str, mounts: list[str]) -> Self:
        ours, theirs = sockets.socketpair(type=sockets.SOCK_SEQPACKET)
        ours.setblocking(False)
        said = bytearray()
        argv = [bwrap, *ISOLATION, *mounts, *python("keeper.py")]
        life = asyncio.create_task(
            process.stream(argv, Path("/"), said.extend, env={}, stdin=theirs.fileno())
        )
        life.add_done_callback(lambda _: theirs.close())
        try:
            pid = (await asyncio.get_running_loop().sock_recv(ours, 20)).decode()
            if not pid:
                await life
                raise OmpError(
                    f"Not run: the sandbox did not start ({one_line(said.decode(errors='replace'))})."
                )
        except BaseException:
            await cls(ours, life, []).close()
            raise
        ours.settimeout(ANSWER_SECONDS)
        kinds = ["--user", "--net", "--mount"] if mounts else ["--user", "--net"]
        return cls(ours, life, [nsenter, "--target", pid, *kinds, "--preserve-credentials", "--"])

    @property
    def alive(self) -> bool:
        return not self._life.done()

    def socket(self, family: int, kind: int = sockets.SOCK_STREAM, protocol: int = 0) -> sockets.socket:
        return self._request(f"{family:d} {kind:d} {protocol:d}  0")

    def bound(self, address: str, port: int) -> sockets.socket:
        return self._request(f"{relay.family_of(address):d} {sockets.SOCK_STREAM:d} 0 {address} {port}")

    async def close(self) -> None:
        self._channel.close()
        self._life.cancel()
        await asyncio.wait([self._life])

    def _request(self, request: str) -> sockets.socket:
        self._channel.send(request.encode())
        answer, handles, _, _ = sockets.recv_fds(self._channel, 20, 1)
        if not handles:
            number = int(answer or 0)
            raise OSError(number, os.strerror(number))
        os.set_inheritable(handles[0], False)
        return sockets.socket(fileno=handles[0])
