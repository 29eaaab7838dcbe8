"""One run of a hook command: an event on its stdin, and a verdict on its stdout."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from omp.base import jsonio, process
from omp.base.errors import OmpError
from omp.base.text import one_line, strip_colours
from omp.features.hooks.handlers import Handler
from omp.workspace.sources.claude import hooks as claude

MAX_OUTPUT_BYTES = 4 << 20
MAX_REASON_CHARS = 4000
NO_REASON = "no reason was given"
_HEEDED_ON = {"block": ("tool_call", "stop"), "arguments": ("tool_call",), "result": ("tool_result",)}
_BLOCKING_CODE = 2
_PRINT_CONTEXT = ("SessionStart", "UserPromptSubmit")


class Verdict(Struct, frozen=True):
    """What a hook wants, in whichever form it said so."""

    block: str = ""
    """Why it objects."""
    permission: Literal["allow", "ask"] | None = None
    permission_reason: str = ""
    arguments: dict[str, Any] | None = None
    tool_input: dict[str, Any] | None = None
    """New arguments under Claude Code's names."""
    result: str | None = None
    message: str = ""
    """For the model."""
    notice: str = ""
    """For the user."""
    halt: str = ""
    """Why the whole run must end."""


class _Reply(Struct, frozen=True, forbid_unknown_fields=True):
    """An unknown key is an error: a guard with a misspelt `block` must not let calls through."""

    block: bool | str = False
    arguments: dict[str, Any] | None = None
    result: str | None = None
    message: str = ""


class _Capture(bytearray):
    def take(self, data: bytes) -> None:
        if len(self) <= MAX_OUTPUT_BYTES:
            self.extend(data)

    @property
    def text(self) -> str:
        return strip_colours(self.decode("utf-8-sig", "replace")).strip()


async def run(handler: Handler, event: dict[str, Any], folder: Path) -> Verdict:
    """Raises `OmpError` with words that continue "The hook ..."."""
    stdout = _Capture()
    stderr = _Capture()
    argv = ["sh" if handler.own_event else "bash", "-c", handler.command]
    line = jsonio.dumps(event) + "\n"
    environment = {**os.environ, "OMP_PROJECT": str(folder), "CLAUDE_PROJECT_DIR": str(folder)}
    try:
        async with asyncio.timeout(handler.seconds):
            code = await process.stream(
                argv, folder, stdout.take, stderr.take, env=environment, stdin=line.encode()
            )
    except TimeoutError:
        key = "timeoutSeconds" if handler.own_event else "timeout"
        raise OmpError(f"timed out after {handler.seconds:g} s ({key})") from None
    except (OSError, ValueError) as error:
        raise OmpError(f"could not start: {error}") from None
    said = (stderr.text or stdout.text)[-MAX_REASON_CHARS:]
    if code == _BLOCKING_CODE and not handler.own_event:
        return _objection(stdout.text, said)
    if code and (handler.own_event or not stdout.text.startswith("{")):
        raise OmpError(f"exited with code {code}: {said}".removesuffix(": "))
    if len(stdout) > MAX_OUTPUT_BYTES:
        raise OmpError(f"printed more than {MAX_OUTPUT_BYTES >> 20} MB")
    if handler.own_event:
        return _verdict(stdout.text, handler.own_event)
    if stdout.text.startswith("{"):
        with _refusing(stdout.text):
            return _claude_verdict(jsonio.loads(stdout.text))
    return Verdict(message=stdout.text if handler.event in _PRINT_CONTEXT else "")


@contextmanager
def _refusing(text: str) -> Iterator[None]:
    try:
        yield
    except msgspec.DecodeError as error:
        raise OmpError(f"printed `{one_line(text, 60)}`, which is no valid reply ({error})") from None


def _verdict(text: str, event: str) -> Verdict:
    """Plain text is a message, except from a guard, where it could be hiding a refusal."""
    if not text or not (event == "tool_call" or text.startswith("{")):
        return Verdict(message=text)
    with _refusing(text):
        return _own_verdict(jsonio.loads(text), event)


def _own_verdict(given: object, event: str) -> Verdict:
    if isinstance(given, dict) and claude.is_reply(given):
        return _claude_verdict(given)
    reply = msgspec.convert(given, _Reply)
    for key, events in _HEEDED_ON.items():
        if getattr(reply, key) and event not in events:
            raise OmpError(f"replied with `{key}`, which works only on {' and '.join(events)}")
    if reply.block is True:
        return Verdict(block=reply.message or NO_REASON)
    return Verdict(reply.block or "", arguments=reply.arguments, result=reply.result, message=reply.message)


def _objection(stdout: str, said: str) -> Verdict:
    """Exit code 2 objects whatever was printed, though a reply may give the reason."""
    try:
        verdict = _claude_verdict(jsonio.loads(stdout))
    except msgspec.DecodeError:
        verdict = Verdict()
    if verdict.block in ("", NO_REASON):
        return replace(verdict, block=said or NO_REASON)
    return verdict


def _claude_verdict(given: object) -> Verdict:
    reply = msgspec.convert(given, claude.Reply)
    specific = reply.hook_specific_output or claude.Specific()
    decision = specific.permission_decision or reply.decision
    reason = specific.permission_decision_reason or reply.reason or ""
    verdict = Verdict(
        tool_input=specific.updated_input,
        result=_as_result(specific.updated_tool_output or specific.updated_mcp_tool_output),
        message=specific.additional_context or "",
        notice=reply.system_message or "",
    )
    if answer := specific.decision:
        decision = answer.behavior
        reason = answer.message or reason
        if answer.interrupt and decision == "deny":
            verdict = replace(verdict, halt=reason or NO_REASON)
    if not reply.goes_on:
        verdict = replace(verdict, halt=reply.stop_reason or NO_REASON)
    if decision == "deny" or reply.decision in ("deny", "block"):
        return replace(verdict, block=reason or NO_REASON)
    if decision in ("ask", "defer"):
        return replace(verdict, permission="ask", permission_reason=reason)
    if decision:
        return replace(verdict, permission="allow")
    return verdict


def _as_result(output: Any) -> str | None:
    if output is None or isinstance(output, str):
        return output
    if isinstance(output, dict) and "stdout" in output:
        return f"{output['stdout']}\n{output.get('stderr') or ''}".strip()
    return jsonio.dumps(output)
