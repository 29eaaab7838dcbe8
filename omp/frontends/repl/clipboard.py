"""The system's clipboard, through the programs that each desktop has for it."""

import asyncio
import base64
import os
import re
import subprocess
import sys
from collections.abc import Iterator

from omp.base import executables

PATIENCE_SECONDS = 5
MAX_SEQUENCE_BYTES = 74_000  # as base64, the most that common terminals take
_PNG = b"\x89PNG"
_Programs = dict[str, list[tuple[str, ...]]]
_COPYING: _Programs = {
    "macOS": [("pbcopy",)],
    "Wayland": [("wl-copy",)],
    "X11": [("xclip", "-selection", "clipboard"), ("xsel", "--clipboard", "--input")],
}
_PASTING_IMAGES: _Programs = {
    "macOS": [("osascript", "-e", "the clipboard as «class PNGf»")],
    "Wayland": [("wl-paste", "--type", "image/png")],
    "X11": [("xclip", "-selection", "clipboard", "-target", "image/png", "-out")],
}


async def copy(text: str) -> bool:
    """Whether a program took the text."""
    for argv in _programs(_COPYING):
        # It stays behind to serve the clipboard, so it gets no pipe to hold open, and omp does not stop it.
        if await _run(argv, text.encode(), subprocess.DEVNULL) is not None:
            return True
    return False


def copying_sequence(text: str) -> str | None:
    """What asks the terminal itself to copy, which also works over SSH. `None` if the text is too long."""
    data = text.encode()
    if len(data) > MAX_SEQUENCE_BYTES:
        return None
    return f"\x1b]52;c;{base64.b64encode(data).decode()}\x1b\\"


async def image() -> bytes | None:
    """The clipboard's picture as PNG, if it holds one."""
    for argv in _programs(_PASTING_IMAGES):
        data = await _run(argv, b"", subprocess.PIPE) or b""
        if in_hex := re.match(rb"\S*data PNGf((?:[0-9A-F]{2})++)", data):  # how AppleScript prints bytes
            data = bytes.fromhex(in_hex[1].decode())
        if data.startswith(_PNG):
            return data
    return None


def _desktops() -> Iterator[str]:
    if sys.platform == "darwin" and not os.environ.get("SSH_CONNECTION"):
        yield "macOS"
    if os.environ.get("WAYLAND_DISPLAY"):
        yield "Wayland"
    if os.environ.get("DISPLAY"):
        yield "X11"


def _programs(by_desktop: _Programs) -> Iterator[list[str]]:
    for desktop in _desktops():
        for name, *arguments in by_desktop[desktop]:
            if found := executables.find(name):
                yield [found, *arguments]


async def _run(argv: list[str], given: bytes, stdout: int) -> bytes | None:
    """The output, or `None` if it failed."""

    def run() -> bytes | None:
        try:
            finished = subprocess.run(
                argv,
                input=given,
                stdout=stdout,
                stderr=subprocess.DEVNULL,
                cwd="/",
                timeout=PATIENCE_SECONDS,
                start_new_session=True,
                check=True,
            )
        except (OSError, subprocess.SubprocessError):
            return None
        return finished.stdout or b""

    return await asyncio.to_thread(run)
