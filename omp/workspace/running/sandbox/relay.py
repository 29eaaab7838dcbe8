"""Accepting connections, and passing bytes between two sockets."""

import asyncio
import fcntl
import os
import socket
import struct
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress

CHUNK_BYTES = 1 << 20
RETRY_SECONDS = 0.5
Handler = Callable[[socket.socket], Awaitable[None]]


class Door:
    """Serves each connection to a listening socket in a task of its own."""

    def __init__(self, listener: socket.socket, handle: Handler) -> None:
        self.port: int = listener.getsockname()[1]
        self._listener = listener
        self._handle = handle
        self._tasks: set[asyncio.Task[None]] = set()
        self._loop = asyncio.get_running_loop()
        listener.setblocking(False)
        listener.listen(socket.SOMAXCONN)
        self._watch()

    def close(self) -> None:
        self._loop.remove_reader(self._listener)
        self._listener.close()
        for task in self._tasks:
            task.cancel()

    def _watch(self) -> None:
        if self._listener.fileno() >= 0:
            self._loop.add_reader(self._listener, self._accept)

    def _accept(self) -> None:
        try:
            client, _ = self._listener.accept()
        except (BlockingIOError, ConnectionAbortedError):
            return
        except OSError:  # out of descriptors, and trying again at once would spin
            self._loop.remove_reader(self._listener)
            self._loop.call_later(RETRY_SECONDS, self._watch)
            return
        task = self._loop.create_task(self._serve(client))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: client.close())

    async def _serve(self, client: socket.socket) -> None:
        try:
            _prepare(client)
            await self._handle(client)
        except OSError:
            reset(client)


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


async def dial(address: str, port: int, unconnected: socket.socket | None = None) -> socket.socket:
    """Connect to a numeric address, with a socket of another network if one is given."""
    connection = unconnected or socket.socket(family_of(address))
    try:
        _prepare(connection)
        await asyncio.get_running_loop().sock_connect(connection, (address, port))
    except BaseException:
        connection.close()
        raise
    return connection


def reset(connection: socket.socket) -> None:
    """Have closing it tell the peer of an error, not of an orderly end."""
    with suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


async def join(one: socket.socket, other: socket.socket) -> None:
    """Until both sides have finished, or one has failed."""
    directions = [asyncio.create_task(pump(one, other)), asyncio.create_task(pump(other, one))]
    try:
        await asyncio.gather(*directions)
    finally:
        for direction in directions:
            direction.cancel()
        await asyncio.wait(directions)


async def pump(source: socket.socket, target: socket.socket) -> None:
    """Pass on all that arrives, and then its end."""
    if sys.platform == "linux":
        await _splice(source, target)
    else:
        loop = asyncio.get_running_loop()
        while data := await loop.sock_recv(source, CHUNK_BYTES):
            await loop.sock_sendall(target, data)
            await asyncio.sleep(0)  # neither call yields while data flows
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


async def _splice(source: socket.socket, target: socket.socket) -> None:
    """The kernel moves the bytes through a pipe, and none is copied into omp."""
    loop = asyncio.get_running_loop()
    await _ready(source, loop.add_reader, loop.remove_reader)
    exit_end, entry_end = os.pipe()
    try:
        with suppress(OSError):  # a user may have only so many large pipes
            fcntl.fcntl(entry_end, fcntl.F_SETPIPE_SZ, CHUNK_BYTES)
        while True:
            try:
                waiting = os.splice(source.fileno(), entry_end, CHUNK_BYTES, flags=os.SPLICE_F_NONBLOCK)
            except BlockingIOError:
                await _ready(source, loop.add_reader, loop.remove_reader)
                continue
            if not waiting:
                return
            while waiting:
                try:
                    waiting -= os.splice(exit_end, target.fileno(), waiting, flags=os.SPLICE_F_NONBLOCK)
                except BlockingIOError:
                    await _ready(target, loop.add_writer, loop.remove_writer)
            await asyncio.sleep(0)
    finally:
        os.close(exit_end)
        os.close(entry_end)


async def _ready(
    connection: socket.socket, add: Callable[..., None], remove: Callable[[int], object]
) -> None:
    ready = asyncio.Event()
    number = connection.fileno()
    add(number, ready.set)
    try:
        await ready.wait()
    finally:
        remove(number)


def _prepare(connection: socket.socket) -> None:
    connection.setblocking(False)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
