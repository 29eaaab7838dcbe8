"""A secret as people write it in a file: the name of a variable, a `!command`, or the secret itself."""

import asyncio
import os
import re
from collections.abc import Iterable
from pathlib import Path

from omp.base import executables, process, secrets
from omp.base.errors import OmpError

COMMAND_SECONDS = 10


def names_variable(source: str) -> bool:
    return source.isupper() and (
        source in os.environ or bool(re.fullmatch(r"[A-Z][A-Z0-9]*(_[A-Z0-9]+)+", source))
    )


def written_value(source: str) -> str:
    """What a source that is no command stands for."""
    return os.environ.get(source, "").strip() if names_variable(source) else source


def register_known_keys(sources: Iterable[str]) -> None:
    """Mask each key that can be had without running anything."""
    for source in sources:
        if not source.startswith("!"):
            secrets.register(written_value(source))


def checked(key: str, provider: str) -> str:
    key = key.strip()
    if not (key and key.isascii() and key.isprintable()):
        raise OmpError(f"The API key of {provider} has characters that no key has. Copy it again.")
    secrets.register(key)
    return key


class Commands:
    """Runs each `!command` once, and again when its key is rejected."""

    def __init__(self) -> None:
        self._keys: dict[str, str] = {}
        self._sources: dict[str, str] = {}
        self._running = asyncio.Lock()

    async def key(self, source: str, owner: str, rejected: str | None = None) -> str:
        async with self._running:  # several agents may find a key expired at once
            if self._keys.get(source, rejected) == rejected:
                self._keys[source] = checked(await _run(source[1:], owner), owner)
                self._sources[self._keys[source]] = source
            return self._keys[source]

    def source_of(self, key: str) -> str | None:
        """The command that gave a key, now or earlier."""
        return self._sources.get(key)


async def _run(command: str, owner: str) -> str:
    env = os.environ | {"PATH": os.pathsep.join(executables.safe_search_path())}
    try:
        async with asyncio.timeout(COMMAND_SECONDS):
            finished = await process.run(["sh", "-c", command], Path.home(), env=env)
    except TimeoutError:
        raise OmpError(f"The apiKey command of {owner} took over {COMMAND_SECONDS} s.") from None
    if finished.code or not finished.stdout.strip():
        raise OmpError(f"The apiKey command of {owner} gave no key (exit code {finished.code}).")
    return finished.stdout.decode(errors="replace")
