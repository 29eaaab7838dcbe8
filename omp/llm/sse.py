"""Feeding sseclient-py, which is synchronous, from an asynchronous stream of bytes."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec import DecodeError, Struct

from omp.base import jsonio, secrets, storage
from omp.base.errors import OmpError
from omp.llm.failures import ModelError

MAX_FRAME_BYTES = 64 << 20
REMEMBERED_BYTES = 512 << 10
_BLANK_LINES = (b"\n\n", b"\n\r\n", b"\r\r")


class FrameBuffer:
    """Cuts a stream into blocks of whole frames, and scans each byte once."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> bytes:
        unscanned = max(0, len(self._pending) - 2)
        self._pending += chunk
        end = 0
        for blank in _BLANK_LINES:
            if (start := self._pending.rfind(blank, max(unscanned, end))) >= 0:
                end = start + len(blank)
        if len(self._pending) - end > MAX_FRAME_BYTES:
            raise ModelError(f"The provider sent an event of over {MAX_FRAME_BYTES >> 20} MB.", "fatal")
        return self._take(end)

    def flush(self) -> bytes:
        """The last frame of a stream that ended without a blank line; it may be cut short."""
        return self._take(len(self._pending))

    def _take(self, end: int) -> bytes:
        block = bytes(memoryview(self._pending)[:end])
        del self._pending[:end]
        return block


def data_in(block: bytes) -> list[str]:
    """The data of each frame. The parser's cost is by the line, so it is spared those that say nothing."""
    from sseclient import SSEClient

    if b"event:" in block[:64]:  # no dialect needs the names, which repeat what the data says
        block = re.sub(rb"\nevent:[^\r\n]*\r?(?=\n)", b"", block)
    if b"\r" not in block and not re.search(rb"\ndata(?<!\n\ndata)", block):
        # Each frame has one line of data, so they can be parsed as one frame and split again.
        joined = SSEClient([b"\n".join(filter(None, block.splitlines()))]).events()
        return [line for event in joined for line in event.data.split("\n")]
    return [event.data for event in SSEClient([block]).events()]


class RawFrame(Struct, frozen=True):
    event: str | None
    data: str
    raw: list[str]


class Wiretap:
    """Shows observers each frame as it arrives, and remembers the latest. Unobserved, it parses nothing."""

    def __init__(self) -> None:
        self.observers: list[Callable[[RawFrame], object]] = []
        self._blocks: deque[bytes] = deque()
        self._size = 0
        self._file: int | None = None

    def feed(self, block: bytes) -> None:
        self._blocks.append(block[-REMEMBERED_BYTES:])
        self._size += len(self._blocks[-1])
        while self._size > REMEMBERED_BYTES:
            self._size -= len(self._blocks.popleft())
        for frame in _raw_frames(block) if self.observers else ():
            for observer in tuple(self.observers):
                with suppress(Exception):
                    observer(frame)

    def record_to(self, path: str) -> None:
        """Append each frame to a file, as a line of JSON."""
        try:
            file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        except OSError as error:
            raise OmpError(f"Cannot write the frames to {path}: {error.strerror}.") from None
        self._file = file
        self.observers.append(lambda frame: storage.write_all(file, f"{jsonio.dumps(frame)}\n".encode()))

    def close(self) -> None:
        self.observers.clear()
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def latest(self) -> list[RawFrame]:
        return [frame for block in self._blocks for frame in _raw_frames(block)]


def _raw_frames(block: bytes) -> Iterator[RawFrame]:
    from sseclient import SSEClient

    for frame in re.split(rb"\n\n+", re.sub(rb"\r\n?", b"\n", block).strip(b"\n")):
        if frame:
            text = secrets.mask(frame.decode(errors="replace"))
            lines = text.split("\n")
            event = next(SSEClient([text.encode()]).events(), None)
            if event is None:  # a comment
                yield RawFrame(None, "", lines)
            else:
                named = any(line.startswith("event:") for line in lines)
                yield RawFrame(event.event if named else _label(event.data), event.data, lines)


def _label(data: str) -> str | None:
    """An unnamed frame goes by what its JSON calls itself."""
    try:
        value = jsonio.loads(data)
    except DecodeError:
        return None
    label = (value.get("type") or value.get("object")) if isinstance(value, dict) else None
    return label if isinstance(label, str) else None
