"""Accepting connections, and passing bytes between two sockets."""

import asyncio
import fcntl
import os
import select
import socket
import struct
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

CHUNK_BYTES = 1 << 20
COPY_BYTES = 1 << 16
# How often a waiting thread looks whether it has been stopped.
IDLE_MS = 1000
BLOCKED_MS = 50
RETRY_SECONDS = 0.5
T = TypeVar("T")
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
        await asyncio.gather(*directions, return_exceptions=True)


async def pump(source: socket.socket, target: socket.socket) -> None:
    """Pass on all that arrives, and then its end. A thread does it, which is faster than the event loop."""
    stream = _Stream(source, target)
    with ThreadPoolExecutor(1, "omp-relay") as pool:  # it waits for the thread, which needs the sockets open
        try:
            await asyncio.get_running_loop().run_in_executor(pool, stream.flow)
        except asyncio.CancelledError:
            stream.stop()
            raise


class _Stream:
    """The sockets stay non-blocking, since the event loop may be using their other direction."""

    def __init__(self, source: socket.socket, target: socket.socket) -> None:
        self._source = source
        self._target = target
        self._stopped = False
        self._readable = select.poll()
        self._readable.register(source, select.POLLIN)
        self._writable = select.poll()
        self._writable.register(target, select.POLLOUT)

    def flow(self) -> None:
        copied = 0
        while data := memoryview(self._read(self._source.recv, COPY_BYTES)):
            copied += len(data)
            while data:
                data = data[self._write(self._target.send, data) :]
            if copied > CHUNK_BYTES and sys.platform == "linux":  # a pipe costs two descriptors
                self._splice()
                break
        with suppress(OSError):
            self._target.shutdown(socket.SHUT_WR)

    def stop(self) -> None:
        self._stopped = True
        with suppress(OSError):
            self._source.shutdown(socket.SHUT_RD)  # it wakes the thread

    def _splice(self) -> None:
        """The kernel moves the rest through a pipe, and none of it is copied into omp."""
        exit_end, entry_end = os.pipe()
        try:
            with suppress(OSError):  # a user may have only so many large pipes
                fcntl.fcntl(entry_end, fcntl.F_SETPIPE_SZ, CHUNK_BYTES)
            while waiting := self._read(os.splice, self._source.fileno(), entry_end, CHUNK_BYTES):
                while waiting:
                    waiting -= self._write(os.splice, exit_end, self._target.fileno(), waiting)
        finally:
            os.close(exit_end)
            os.close(entry_end)

    def _read(self, step: Callable[..., T], *arguments: object) -> T:
        return self._when(self._readable, IDLE_MS, partial(step, *arguments))

    def _write(self, step: Callable[..., T], *arguments: object) -> T:
        return self._when(self._writable, BLOCKED_MS, partial(step, *arguments))

    def _when(self, ready: "select.poll", milliseconds: int, step: Callable[[], T]) -> T:
        while not self._stopped:
            if ready.poll(milliseconds) and not self._stopped:
                with suppress(BlockingIOError):
                    return step()
        raise ConnectionAbortedError


def _prepare(connection: socket.socket) -> None:
    connection.setblocking(False)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
