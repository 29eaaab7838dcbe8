"""Writing the summary: by a model, a piece at a time, or as an outline that needs no model."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from omp.agent.events import Progress
from omp.agent.host import Host
from omp.agent.log.markdown import section
from omp.agent.report import report_of
from omp.base.errors import OmpError
from omp.base.text import BYTES_PER_TOKEN, one_line, prompt_beside, shorten
from omp.features.compaction import tokens
from omp.features.compaction.tokens import Meter
from omp.llm.failures import ModelError
from omp.llm.messages import AssistantMessage, Message, Text, ToolResult, UserMessage, text_of

TOOL_CHARS = 2000
MAX_PIECES = 24  # what lies further back is outlined, so that one pass has a bounded cost
SMALLEST_PIECE_BYTES = 1000
# Without these, a small model fills the headings with inventions about the last message.
QUESTIONS = (
    "What did the user ask for, from the first message on? What rules did they set? "
    "What has been done, and what is left?"
)


class Summariser:
    def __init__(self, host: Host, meter: Meter, ratio: float) -> None:
        self._host = host
        self._meter = meter
        self._ratio = min(ratio, tokens.MAX_RATIO)
        self._window = meter.window
        self._cut_off = False

    async def update(self, summary: str, messages: Sequence[Message], focus: str) -> tuple[str, str]:
        """Bring a summary up to date with more messages. Returns it, and the method that made it."""
        try:
            written = await self._by_model(summary, messages, focus)
        except OmpError as error:
            self._host.warn(f"The model wrote no summary, so an outline stands in. {error}")
            return outline(summary, messages, self._summary_bytes), "outline"
        # What a cut-off summary lacks is its end, which says how far the work has got.
        if self._cut_off:
            written = outline(written, messages, self._summary_bytes)
        return written, "summary"

    @property
    def _summary_bytes(self) -> int:
        return self._bytes(min(self._meter.budget(self._ratio).summary, self._window // 6))

    @property
    def _piece_bytes(self) -> int:
        """Half the window, which leaves room for the notes so far and for the reply."""
        return max(SMALLEST_PIECE_BYTES, self._bytes(self._window * 45 // 100))

    def _bytes(self, count: int) -> int:
        return int(count * BYTES_PER_TOKEN / self._ratio)

    async def _by_model(self, summary: str, messages: Sequence[Message], focus: str) -> str:
        sections: list[bytes] = []
        room = MAX_PIECES * self._piece_bytes
        for index in reversed(range(len(messages))):
            if room <= 0:
                summary = outline(summary, messages[: index + 1], self._summary_bytes)
                break
            sections.append(shorten(section(messages[index], TOOL_CHARS), room).encode())
            room -= len(sections[-1])
        transcript = b"".join(reversed(sections))
        done = 0
        while done < len(transcript):
            piece = _first_piece(transcript[done : done + self._piece_bytes + 1], self._piece_bytes)
            if len(piece) < len(transcript):
                self._host.emit(Progress("compaction", f"Compacting… {done / len(transcript):.0%}"))
            try:
                summary = await self._ask(summary, piece.decode(errors="ignore"), focus)
                done += len(piece)
            except ModelError as error:
                if error.kind != "overflow" or self._piece_bytes == SMALLEST_PIECE_BYTES:
                    raise
                refused = int(tokens.of_text(summary) + len(piece) / BYTES_PER_TOKEN * self._ratio)
                self._meter.rejected(error, max(refused, tokens.SMALLEST_WINDOW))
                self._window = min(refused, self._window // 2, self._meter.window)
        return summary

    async def _ask(self, summary: str, piece: str, focus: str) -> str:
        host = self._host
        limit = self._summary_bytes
        parts = [
            summary and f"<notes>\n{_fit(summary, limit)}\n</notes>",
            f"<transcript>\n{piece}</transcript>",
            f"Write the summary as updated notes, in at most {limit // 9} words. {QUESTIONS}",
            focus and f"The user asks you to focus on: {focus}",
        ]
        question = UserMessage((Text("\n\n".join(filter(None, parts))),))
        reply = await host.consult(
            "compaction",
            replace(host.model, thinking="auto"),
            prompt_beside(__file__, "summarise"),
            [question],
            max_tokens=min(self._window // 4, host.model.max_tokens or 16_384, 16_384),
        )
        if not (text := text_of(reply.content).strip()):
            raise OmpError("Its reply had no text.")
        self._cut_off |= reply.stop_reason == "length"
        return _fit(text, limit)


def outline(summary: str, messages: Sequence[Message], limit: int) -> str:
    """The earlier summary, then what was asked and done. The newest lines get the room first."""
    earlier = _fit(summary, limit // 2)
    room = limit - len(earlier.encode())
    lines = list(_outline_lines(messages))
    chosen = set()
    for wanted in ("- User:", "- "):
        for index in reversed(range(len(lines))):
            size = len(lines[index].encode()) + 1
            if lines[index].startswith(wanted) and size <= room and index not in chosen:
                chosen.add(index)
                room -= size
    return "\n".join([earlier, *(lines[index] for index in sorted(chosen))]).strip()


def _outline_lines(messages: Sequence[Message]) -> Iterator[str]:
    for message in messages:
        if isinstance(message, UserMessage):
            yield f"- User: {one_line(message.typed, 300)}"
        elif isinstance(message, AssistantMessage) and (text := text_of(message.content)):
            yield f"- Agent: {one_line(text, 200)}"
        elif isinstance(message, ToolResult):
            title = one_line(report_of(message).title)
            yield f"- {'Failed' if message.is_error else 'Ran'}: {title}"


def _first_piece(data: bytes, limit: int) -> bytes:
    """Ends before a heading, if one is in the second half."""
    if len(data) <= limit:
        return data
    heading = data.rfind(b"\n##", limit // 2, limit)
    return data[: heading + 1 if heading > 0 else limit]


def _fit(text: str, limit: int) -> str:
    size = len(text.encode())
    return text if size <= limit else shorten(text, len(text) * limit // size)
