"""A stdio server's process and its log."""

import asyncio
import os
import re
from contextlib import suppress
from pathlib import Path

from omp.base import paths, secrets, storage
from omp.base.errors import OmpError
from omp.base.jsonrpc import Json, encode
from omp.base.project import find_project
from omp.base.reporting import explain
from omp.base.text import one_line, printable, strip_colours
from omp.features.mcp.config import Definition
from omp.features.mcp.errors import ServerError
from omp.features.mcp.link import MAX_MESSAGE_BYTES, TOO_LARGE, Link, Receiver, decode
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


class StdioLink(Link):
    def __init__(self, name: str, receiver: Receiver, definition: Definition, root: Path) -> None:
        super().__init__(name, receiver)
        self._definition = definition
        self._root = root
        self._log = log_path(name)
        self._child: Child | None = None
        self._stdout = Lines()
        self._stderr = Lines()
        self._stray_lines = 0
        self._last_words = ""
        self._abandoned = False

    async def open(self) -> None:
        definition = self._definition
        argv = [definition.command, *map(str, definition.args)]
        inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
        folder = paths.resolve(definition.cwd, self._root)
        try:
            trust.check_start(find_project(self._root), argv, folder)  # the model may have edited its script
        except OmpError as error:
            raise ServerError(self._name, f"it {error}") from None
        try:
            env = inherited | as_strings(definition.env)
            self._child = await Child.start(argv, folder, self._on_stdout, self._on_stderr, env=env)
        except (OSError, ValueError) as error:
            cause = explain(error) if isinstance(error, OSError) else error
            problem = f"it cannot be started: {cause}. Check its command, args and cwd."
            raise ServerError(self._name, problem) from None
        self._child.life.add_done_callback(self._on_exit)

    def send(self, message: Json) -> None:
        self._stray_lines = 0
        if self._child:
            self._child.write(encode(message) + b"\n")

    async def close(self) -> None:
        if self._child:
            await self._child.stop(EXIT_SECONDS)

    def _on_exit(self, life: asyncio.Task[int]) -> None:
        if life.cancelled():
            return
        code = life.result()
        self._write_log([bytes(self._stderr.rest)])
        if code < 0:
            self._receiver.lose(f"it was killed by signal {-code}.")
        elif self._last_words:
            said = one_line(self._last_words, 200)
            self._receiver.lose(f"it exited with code {code} ({said}). See {paths.display(self._log)}.")
        else:
            self._receiver.lose(f"it exited with code {code}.")

    def _on_stdout(self, data: bytes) -> None:
        if self._abandoned:
            return
        strays = []
        for line in self._stdout.feed(data):
            if b'"jsonrpc"' in line and (message := decode(line.decode(errors="replace"))):
                self._receiver.receive(message)
            else:
                strays.append(line)
        self._write_log(strays)
        self._stray_lines += len(strays)
        if self._stray_lines > MAX_STRAY_LINES:
            self._abandon(f"it floods stdout with text that is not MCP. See {paths.display(self._log)}.")
        elif len(self._stdout.rest) > MAX_MESSAGE_BYTES:
            self._abandon(TOO_LARGE)

    def _on_stderr(self, data: bytes) -> None:
        self._write_log(self._stderr.feed(data))  # whole lines, since half a key would escape its mask
        del self._stderr.rest[MAX_LOG_LINE_BYTES:]

    def _write_log(self, lines: list[bytes]) -> None:
        text = secrets.mask(b"\n".join(lines)[: storage.MAX_LOG_BYTES].decode(errors="replace"))
        if text := printable(strip_colours(text)).strip():
            self._last_words = text.rpartition("\n")[2]
            with suppress(OSError):  # a full disk must not stop the server
                storage.append_to_log(self._log, text)

    def _abandon(self, reason: str) -> None:
        self._abandoned = True
        self._stdout.rest.clear()
        self._receiver.lose(reason)
