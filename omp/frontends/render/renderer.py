"""Turns events into finished lines, and knows what is still in motion."""

import os
import shutil
from collections.abc import Callable
from typing import Self, TextIO

from msgspec import Struct

from omp.agent.events import (
    Event,
    MessageAdded,
    Notice,
    Progress,
    ReplyDiscarded,
    RunEnded,
    Shown,
    ToolProgress,
    ToolStarted,
)
from omp.agent.report import report_of
from omp.base import secrets
from omp.base.text import compact_number, cut_off, one_line, printable, strip_colours
from omp.frontends.render.markdown import MarkdownStream
from omp.frontends.render.style import (
    BOLD,
    CYAN,
    DIM,
    GREEN,
    ITALIC,
    RED,
    YELLOW,
    clip,
    diff_rows,
    paint,
    summary,
    wants_colour,
    width_of,
    wrap,
    wrap_code,
    wrap_row,
)
from omp.llm.messages import AssistantMessage, Text, Thinking, ToolResult, UserMessage, View, text_of
from omp.llm.reply import Delta

PROMPT_LINES = 12
DIFF_LINES = 40
OUTPUT_LINES = 4
KEPT_OUTPUT_CHARS = 200_000
EXCERPT_CHARS = 2000
LOGGED_TITLE_CHARS = 500
_NOTICE_STYLES = {
    "info": ("", (DIM,)),
    "warning": (paint("! ", BOLD, YELLOW), ()),
    "error": (paint("✗ ", RED), (RED,)),
}


class _RunningCall(Struct):
    tool: str
    title: str
    output: str = ""


class Renderer:
    def __init__(
        self, write: Callable[[list[str]], None], width: Callable[[], int], *, brief: bool = False
    ) -> None:
        self.hide_thinking = False
        self._write = write
        self._width = width
        self._brief = brief
        self._stream: MarkdownStream | None = None
        self._streaming = ""
        self._streamed = False
        self._preparing = ("", 0)
        self._running: dict[str, _RunningCall] = {}
        self._progress: dict[str, str] = {}
        self._last_block = ""
        self._proposed = View()
        """What was printed for a question. The lines of its call do not repeat it."""

    @classmethod
    def for_stream(cls, stream: TextIO, *, brief: bool = False) -> Self:
        colour = wants_colour(stream)

        def write(lines: list[str]) -> None:
            text = "\n".join(lines)
            print(text if colour else strip_colours(text), file=stream, flush=True)

        width = shutil.get_terminal_size().columns if os.isatty(stream.fileno()) else 10_000
        return cls(write, lambda: width, brief=brief)

    def on_event(self, event: Event) -> None:
        match event:
            case Delta("tool", text, tool):
                self._end_stream()
                earlier_tool, size = self._preparing
                self._preparing = (tool, len(text) + (size if tool == earlier_tool else 0))
            case Delta(kind, text):
                self._streamed = True
                self._feed(kind, text)
            case MessageAdded(AssistantMessage() as reply):
                self._end_reply(reply)
            case ReplyDiscarded():
                self._end_reply(None)
                self._block("notice", [paint("(reply discarded)", DIM)])
            case MessageAdded(UserMessage() as message):
                self.prompt(message.typed)
            case MessageAdded(ToolResult() as result):
                self._running.pop(result.tool_call_id, None)
                self._block("tool", self._result(result))
                self._proposed = View()
            case ToolStarted(call, title):
                self._running[call.id] = _RunningCall(call.name, title)
            case ToolProgress(call_id, text) if call_id in self._running:
                running = self._running[call_id]
                running.output += text
                if len(running.output) > 2 * KEPT_OUTPUT_CHARS:
                    running.output = f"[… earlier output]\n{running.output[-KEPT_OUTPUT_CHARS:]}"
            case Progress(key, text):
                self._progress[key] = text
                self._progress = {key: text for key, text in self._progress.items() if text}
            case Shown(view):
                self.view(view)
            case Notice(level, text):
                self._notice(level, text)
            case RunEnded("failed", error):
                self._notice("error", error)
            case RunEnded("aborted"):
                self._notice("info", "Interrupted.")

    def live(self) -> list[str]:
        """The unfinished lines: the reply's tail, running tools and progress."""
        rows = self._stream.preview() if self._stream else []
        tool, size = self._preparing
        if tool:
            rows.append(paint(f"○ {one_line(tool)} · {compact_number(size)} characters", DIM))
        for call in self._running.values():
            if call.tool == "ask":  # its question is on the screen
                continue
            rows.append(f"{paint('○', YELLOW)} {self._title(call.title)}")
            rows += self._excerpt(call.output[-EXCERPT_CHARS:])
        for text in self._progress.values():
            rows += self._excerpt(text)
        # The blank line that will stand above them once they are finished, so that nothing jumps.
        follows_on = self._last_block in ("", self._streaming if self._stream else "tool")
        return rows if follows_on or not rows else ["", *rows]

    def runs(self, tool: str) -> bool:
        return any(call.tool == tool for call in self._running.values())

    def running_calls(self) -> list[View]:
        """Each with its output so far."""
        return [
            View(f"{call.title} (still running)", secrets.mask(strip_colours(call.output)).rstrip())
            for call in self._running.values()
        ]

    def prompt(self, typed: str) -> None:
        lines = [cut_off(line, 2000) for line in _clipped(printable(typed).split("\n"), PROMPT_LINES)]
        self._block("prompt", self._marked(paint("› ", BOLD, CYAN), lines, BOLD), apart=True)

    def view(self, view: View) -> None:
        title = printable(view.title)
        width = self._width()
        if view.style == "line":
            rows = [row for line in title.split("\n") for row in wrap(paint(line, DIM), width, "", "  ")]
            self._block("notice", rows)
            return
        lines = printable(view.body).split("\n") if view.body else []
        if view.style in ("markdown", "card"):
            width -= 2
            stream = MarkdownStream(lambda: width)
            body = stream.feed(view.body) + stream.finish()
        elif view.style == "diff":
            body = list(diff_rows(lines, width))
        else:
            body = [row for line in lines for row in wrap_row(line, width)]
        if view.style == "divider":
            rows = [paint(f"── {title} ".ljust(min(width, 80) - 1, "─"), DIM), *body]
        else:
            heading = title.split("\n") if title else []
            rows = [paint(row, BOLD) for line in heading for row in wrap_code(line, width)] + body
        if view.style == "card":
            rows = [paint("▌ ", YELLOW) + row for row in rows]
        self._block("view", rows, apart=True)

    def propose(self, view: View) -> None:
        """Print what a question is about."""
        self.view(view)
        self._proposed = view

    def gap(self) -> None:
        """Set whatever comes next apart."""
        self._last_block = self._last_block and "gap"

    def _block(self, kind: str, lines: list[str], *, apart: bool = False) -> None:
        """Write lines, with a blank one wherever the kind of output changes."""
        if lines:
            gap = self._last_block and not self._brief and (apart or kind != self._last_block)
            self._last_block = kind
            self._write(["", *lines] if gap else lines)

    def _feed(self, kind: str, text: str) -> None:
        if kind == "thinking" and self.hide_thinking:
            return
        if self._stream is None or kind != self._streaming:
            self._end_stream()
            codes = (DIM, ITALIC) if kind == "thinking" else ()
            self._stream = MarkdownStream(self._width, *codes)
            self._streaming = kind
        self._block(kind, self._stream.feed(text))

    def _end_stream(self) -> None:
        if self._stream:
            self._block(self._streaming, self._stream.finish())
        self._stream = None

    def _end_reply(self, reply: AssistantMessage | None) -> None:
        for block in reply.content if reply and not self._streamed else ():
            if isinstance(block, Text):
                self._feed("text", block.text)
            elif isinstance(block, Thinking):
                self._feed("thinking", block.thinking)
        self._end_stream()
        self._streamed = False
        self._preparing = ("", 0)

    def _notice(self, level: str, text: str) -> None:
        mark, codes = _NOTICE_STYLES[level]
        self._block("notice", self._marked(mark, printable(text).split("\n"), *codes))

    def _marked(self, mark: str, lines: list[str], *codes: str) -> list[str]:
        """Lines that hang from a mark."""
        indent = " " * width_of(mark)
        rows: list[str] = []
        for line in lines:
            rows += wrap(paint(line, *codes), self._width(), indent if rows else mark, indent)
        return rows

    def _title(self, title: str, reserved: int = 0) -> str:
        name, _, subject = summary(title, max(20, min(self._width(), 200) - 3 - reserved)).partition(" ")
        proposed = self._proposed
        if (
            subject
            and proposed.style != "diff"
            and proposed.title[:LOGGED_TITLE_CHARS] == title[:LOGGED_TITLE_CHARS]
        ):
            subject = paint("(as above)", DIM)
        return f"{paint(name, BOLD)} {subject}".rstrip()

    def _result(self, result: ToolResult) -> list[str]:
        report = report_of(result)
        outcome = summary(report.outcome, min(40, self._width() // 3))
        below = ""
        if result.is_error and not outcome:
            below = text_of(result.content).partition("\n")[0]
        elif outcome != one_line(report.outcome, 300) and not self._brief:  # such as the user's answer
            below = report.outcome
            outcome = ""
        mark = paint("✗", RED) if result.is_error else paint("●", GREEN)
        colour = RED if result.is_error else DIM
        ending = f" · {outcome}" if outcome else ""
        rows = [f"{mark} {self._title(report.title, width_of(ending))}{paint(ending, colour)}"]
        if self._brief:
            return rows
        if below:
            rows += wrap(paint(one_line(below, 300), colour), self._width(), "  ", "  ")
        if report.diff and report.diff != self._proposed.body:
            lines = (cut_off(line, 300) for line in _clipped(printable(report.diff).split("\n"), DIFF_LINES))
            rows += (f"  {row}" for row in diff_rows(lines, self._width() - 2))
        for step in report.todos or ():
            codes = (DIM,) if step.status == "completed" else ()
            rows += wrap(paint(one_line(step.line, 1000), *codes), self._width(), "  ", " " * 6)
        return rows + self._excerpt(report.preview)

    def _excerpt(self, output: str) -> list[str]:
        """The last few lines, each cut to the width; of a redrawn progress bar, its latest state."""
        lines = [
            line.rstrip("\r").rpartition("\r")[2] for line in output.rstrip().split("\n")[-OUTPUT_LINES:]
        ]
        return [
            paint(f"  {clip(printable(line).expandtabs(4), self._width() - 3)}", DIM)
            for line in lines
            if line
        ]


def _clipped(lines: list[str], limit: int) -> list[str]:
    return lines if len(lines) <= limit + 1 else [*lines[:limit], f"… {len(lines) - limit:,} more lines"]
