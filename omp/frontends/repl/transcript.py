"""`/output` and `/copy`: getting at what the screen shortened or styled."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from omp.agent.command import Command, one_of
from omp.agent.host import Host
from omp.agent.log.entries import message_in
from omp.agent.report import report_of
from omp.base import secrets
from omp.base.errors import OmpError
from omp.base.text import count, strip_colours
from omp.frontends.repl import clipboard
from omp.llm.messages import AssistantMessage, ToolResult, View, text_of

MAX_PRINTED_BYTES = 2 << 20
M = TypeVar("M")


class Transcript:
    def __init__(
        self,
        host: Callable[[], Host],
        running_calls: Callable[[], list[View]],
        tell_terminal: Callable[[str], None],
    ) -> None:
        self.calls_back = 0
        """How far Ctrl-O has gone."""
        self._host = host
        self._running_calls = running_calls
        self._tell_terminal = tell_terminal

    def commands(self) -> Iterable[Command]:
        yield Command("output", "Print the last call's whole output, or the Nth last's", self._output, "[N]")
        yield Command("copy", "Copy the last reply, or its last code", self._copy, "[code]", one_of("code"))

    def step_back(self, *, from_newest: bool) -> View:
        self.calls_back = 1 if from_newest else self.calls_back + 1
        return self._call(self.calls_back)

    def _call(self, back: int) -> View:
        """The output of a call; 1 is the newest, which may still be running."""
        running = self._running_calls()
        if back <= len(running):
            return running[-back]
        results = list(self._newest_first(ToolResult))
        total = len(running) + len(results)
        if back > total:
            raise OmpError(f"There is no earlier call: this conversation has {count(total, 'call')}.")
        result = results[back - len(running) - 1]
        report = report_of(result)
        if report.diff and not result.is_error:
            return View(report.title, report.diff, "diff")
        title = " · ".join(filter(None, (report.title, report.outcome)))
        return View(title, _whole(text_of(result.content), self._host().log.artifacts()).rstrip())

    async def _output(self, line: str) -> None:
        if not re.fullmatch(r"([1-9][0-9]{0,8})?", line):
            raise OmpError("Give a number: 1 is the last call, and 2 the one before it.")
        self._host().show(self._call(int(line or 1)))

    async def _copy(self, line: str) -> None:
        if line not in ("", "code"):
            raise OmpError("Use `/copy` for the last reply, or `/copy code` for its last block of code.")
        replies = (text_of(reply.content).strip() for reply in self._newest_first(AssistantMessage))
        text = next(filter(None, replies), "")
        if not text:
            raise OmpError("There is no reply to copy yet.")
        if line:
            text = _last_code(text)
        size = count(len(text.splitlines()), "line")
        if await clipboard.copy(text):
            self._host().inform(f"Copied {size}.")
        elif sequence := clipboard.copying_sequence(text):
            self._tell_terminal(sequence)
            self._host().inform(f"Asked the terminal to copy {size}. In tmux, that needs `set-clipboard on`.")
        else:
            raise OmpError("That is too long for the terminal to copy. Install wl-clipboard or xclip.")

    def _newest_first(self, kind: type[M]) -> Iterator[M]:
        for entry in reversed(self._host().log.entries):
            if isinstance(message := message_in(entry), kind):
                yield message


def _last_code(reply: str) -> str:
    from markdown_it import MarkdownIt

    blocks = [token.content for token in MarkdownIt().parse(reply) if token.type == "fence"]
    if not blocks:
        raise OmpError("The last reply has no block of code.")
    return blocks[-1].removesuffix("\n")


def _whole(text: str, artifacts: Path) -> str:
    """A result that was cut for the model names the file that has all of it."""
    note = re.search(rf"(?m)^\[.*whole output is in ({re.escape(str(artifacts))}/[\w-]+\.log)\]$", text)
    if note is None:
        return text
    try:
        with open(note[1], "rb") as file:
            data = file.read(MAX_PRINTED_BYTES + 1)
    except OSError:
        return text
    whole = secrets.mask(strip_colours(data[:MAX_PRINTED_BYTES].decode(errors="replace")))
    if len(data) > MAX_PRINTED_BYTES:
        return f"{whole}\n[These are the first {MAX_PRINTED_BYTES >> 20} MB. All of it is in {note[1]}]"
    return whole
