"""A stdio server's process and its log. It needs no SDK, so the program can start while that loads."""

import asyncio
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from omp.base import paths, secrets, storage
from omp.base.errors import OmpError
from omp.base.project import find_project
from omp.base.reporting import explain
from omp.base.text import one_line, printable, strip_colours
from omp.features.mcp.config import Definition
from omp.features.mcp.variables import as_strings
from omp.workspace import trust
from omp.workspace.running.child import Child

INHERITED = (
    *("HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"),
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"),
    # The desktop, for a server that opens a browser.
    *("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "XDG_SESSION_TYPE"),
    "DBUS_SESSION_BUS_ADDRESS",
)
MAX_MESSAGE_BYTES = 32 << 20
TOO_LARGE = f"it sent more than the limit of {MAX_MESSAGE_BYTES >> 20} MB at once."
MAX_LOG_LINE_BYTES = 1 << 16
MAX_STRAY_LINES = 50_000  # since omp last sent something
EXIT_SECONDS = 0.3  # for a server to leave by itself once its input ends


def log_path(name: str) -> Path:
    return paths.home() / "logs" / f"mcp-{re.sub(r'[^A-Za-z0-9_.-]', '_', name)[:100]}.log"


class Lines:
    """Cuts a byte stream at line feeds, and nowhere else."""

    def __init__(self) -> None:
        self.rest = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0] = bytes(self.rest + lines[0])
            self.rest.clear()
        self.rest += rest
        return lines


class StdioServer:
    def __init__(self, name: str) -> None:
        self._log = log_path(name)
        self._child: Child | None = None
        self._stdout = Lines()
        self._stderr = Lines()
        self._messages: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._unread = 0
        self._stray_lines = 0
        self._last_words = ""
        self.ending = ""
        """Why no more messages will come."""

    @asynccontextmanager
    async def running(self, definition: Definition, root: Path) -> AsyncIterator[None]:
        await self._start(definition, root)
        try:
            yield
        finally:
            if self._child:
                await self._child.stop(EXIT_SECONDS)

    def send(self, line: bytes) -> None:
        self._stray_lines = 0
        if self._child:
            self._child.write(line + b"\n")

    async def receive(self) -> bytes | None:
        """The next line that looks like a message, or `None` at the end."""
        line = await self._messages.get()
        if line is None:
            self._messages.put_nowait(None)
        else:
            self._unread -= len(line)
        return line

    def discard(self, lines: list[bytes]) -> None:
        """Log lines of stdout that are no messages. A program that prints nothing else is given up."""
        self._write_log(lines)
        self._stray_lines += len(lines)
        if self._stray_lines > MAX_STRAY_LINES:
            self._abandon(f"it floods stdout with text that is not MCP. See {paths.display(self._log)}.")

    def _write_log(self, lines: list[bytes]) -> None:
        text = secrets.mask(b"\n".join(lines)[: storage.MAX_LOG_BYTES].decode(errors="replace"))
        if text := printable(strip_colours(text)).strip():
            self._last_words = text.rpartition("\n")[2]
            with suppress(OSError):  # a full disk must not stop the server
                storage.append_to_log(self._log, text)

    async def _start(self, definition: Definition, root: Path) -> None:
        argv = [definition.command, *map(str, definition.args)]
        inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
        folder = paths.resolve(definition.cwd, root)
        try:
            trust.check_start(find_project(root), argv, folder)  # the model may have edited its script since
        except OmpError as error:
            self._end(f"it {error}")
            return
        try:
            self._child = await Child.start(
                argv,
                folder,
                self._on_stdout,
                self._on_stderr,
                env=inherited | as_strings(definition.env),
            )
        except (OSError, ValueError) as error:
            cause = explain(error) if isinstance(error, OSError) else error
            self._end(f"it cannot be started: {cause}. Check its command, args and cwd.")
        else:
            self._child.life.add_done_callback(self._on_exit)

    def _on_exit(self, life: asyncio.Task[int]) -> None:
        if life.cancelled():
            return
        code = life.result()
        self._write_log([bytes(self._stderr.rest)])
        how = f"exited with code {code}" if code >= 0 else f"was killed by signal {-code}"
        said = f" ({one_line(self._last_words, 200)}). See {paths.display(self._log)}"
        self._end(f"it {how}{said if self._last_words and code >= 0 else ''}.")

    def _on_stdout(self, data: bytes) -> None:
        if self.ending:
            return
        rubbish = []
        for line in self._stdout.feed(data):
            if line.lstrip().startswith(b"{") and b'"jsonrpc"' in line:
                self._unread += len(line)
                self._messages.put_nowait(line)
            else:
                rubbish.append(line)
        self.discard(rubbish)
        if self._unread + len(self._stdout.rest) > MAX_MESSAGE_BYTES:
            self._abandon(TOO_LARGE)

    def _on_stderr(self, data: bytes) -> None:
        self._write_log(self._stderr.feed(data))  # whole lines, since half a key would escape its mask
        del self._stderr.rest[MAX_LOG_LINE_BYTES:]

    def _abandon(self, reason: str) -> None:
        self._stdout.rest.clear()
        while not self._messages.empty():
            self._messages.get_nowait()
        self._end(reason)

    def _end(self, reason: str) -> None:
        self.ending = self.ending or reason
        self._messages.put_nowait(None)
