"""What every way to a server has in common: it carries JSON-RPC messages, and says when it cannot."""

from typing import Protocol

import msgspec

from omp.base import jsonio, jsonrpc
from omp.base.jsonrpc import Json
from omp.features.mcp.errors import ServerError

MAX_MESSAGE_BYTES = 32 << 20
TOO_LARGE = f"it sent more than the limit of {MAX_MESSAGE_BYTES >> 20} MB at once."


class Receiver(Protocol):
    def receive(self, message: Json) -> None: ...

    def fail(self, number: int, error: ServerError) -> None:
        """One request will get no response."""

    def lose(self, reason: str) -> None:
        """No more messages will come."""


class Link:
    def __init__(self, name: str, receiver: Receiver) -> None:
        self._name = name
        self._receiver = receiver
        self.version = ""
        """The protocol version in use."""
        self.schemas: dict[str, Json] = {}
        """Of each tool's arguments."""

    async def open(self) -> None:
        """Raises `ServerError`."""

    def send(self, message: Json) -> None:
        """Never waits. A failure goes to the receiver."""
        raise NotImplementedError

    def withdraw(self, number: int) -> None:
        self.send(jsonrpc.message("notifications/cancelled", {"requestId": number}))

    async def close(self) -> None: ...


def decode(text: str) -> Json | None:
    """`None` for what is no message."""
    try:
        message = jsonio.loads(text)
    except msgspec.DecodeError:
        return None
    return message if isinstance(message, dict) and "jsonrpc" in message else None
