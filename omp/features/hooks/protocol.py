"""One run of a hook command: an event on its stdin, and a verdict on its stdout."""

import asyncio
import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from omp.base import jsonio, process
from omp.base.errors import OmpError
from omp.base.text import one_line, strip_colours
from omp.features.hooks.settings import Hook

VERSION = 1
MAX_OUTPUT_BYTES = 4 << 20
MAX_REASON_CHARS = 4000
_HEEDED_ON = {"block": ("tool_call", "stop"), "arguments": ("tool_call",), "result": ("tool_result",)}


class Verdict(Struct, frozen=True, forbid_unknown_fields=True):
    """An unknown key is an error: a guard with a misspelt `block` must not let calls through."""

    block: bool | str = False
    arguments: dict[str, Any] | None = None
    result: str | None = None
    message: str = ""

    @property
    def reason(self) -> str:
        return self.block if isinstance(self.block, str) else self.message or "no reason was given"


class _Capture(bytearray):
    def take(self, data: bytes) -> None:
        if len(self) <= MAX_OUTPUT_BYTES:
            self.extend(data)

    @property
    def text(self) -> str:
        return strip_colours(self.decode("utf-8-sig", "replace")).strip()


async def run(hook: Hook, event: dict[str, Any], folder: Path) -> Verdict:
    """Raises `OmpError` with words that continue "The hook ..."."""
    stdout = _Capture()
    stderr = _Capture()
    line = jsonio.dumps({"version": VERSION, "event": hook.event, **event}) + "\n"
    environment = {**os.environ, "OMP_PROJECT": str(folder)}
    try:
        async with asyncio.timeout(hook.timeout_seconds):
            code = await process.stream(
                ["sh", "-c", hook.command],
                folder,
                stdout.take,
                stderr.take,
                env=environment,
                stdin=line.encode(),
            )
    except TimeoutError:
        raise OmpError(f"timed out after {hook.timeout_seconds:g} s (timeoutSeconds)") from None
    except (OSError, ValueError) as error:
        raise OmpError(f"could not start: {error}") from None
    if code:
        said = (stderr.text or stdout.text)[-MAX_REASON_CHARS:]
        raise OmpError(f"exited with code {code}{f': {said}' if said else ''}")
    if len(stdout) > MAX_OUTPUT_BYTES:
        raise OmpError(f"printed more than {MAX_OUTPUT_BYTES >> 20} MB")
    return _verdict(stdout.text, hook.event)


def _verdict(text: str, event: str) -> Verdict:
    """Plain text is a message, except from a guard, where it could be hiding a refusal."""
    if not text or not (event == "tool_call" or text.startswith("{")):
        return Verdict(message=text)
    try:
        verdict = msgspec.convert(jsonio.loads(text), Verdict)
    except msgspec.DecodeError as error:
        raise OmpError(f"printed `{one_line(text, 60)}`, which is no valid reply ({error})") from None
    for key, events in _HEEDED_ON.items():
        if getattr(verdict, key) and event not in events:
            raise OmpError(f"replied with `{key}`, which works only on {' and '.join(events)}")
    return verdict
