"""A reply as it streams in. Dialects write to it; the transport reads deltas and the message from it."""

from typing import Literal

import msgspec
from msgspec import Struct

from omp.base import jsonio
from omp.base.ids import short_id
from omp.llm.messages import (
    AssistantMessage,
    Block,
    RedactedThinking,
    StopReason,
    Text,
    Thinking,
    ToolCall,
    Usage,
)
from omp.llm.request import Model

Kind = Literal["text", "thinking", "tool"]


class Delta(Struct, frozen=True, tag="delta", omit_defaults=True):
    """More of a reply. For a tool call, `text` is a fragment of its JSON arguments."""

    kind: Kind
    text: str
    tool: str = ""
    block: int = 0


class Part(Struct):
    """A block under construction."""

    kind: Kind
    pieces: list[str] = []
    id: str = ""
    name: str = ""
    signature: str | None = None
    redacted: bool = False
    reported: int = 0

    @property
    def has_content(self) -> bool:
        return self.kind == "tool" or bool(self.signature) or any(self.pieces)


class Reply:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.parts: list[Part] = []
        self.usage = Usage()
        self.stop_reason: StopReason | None = None
        """Set once the provider has said that the reply is whole."""
        self.ended = False
        """Set by the last frame that the dialect expects."""
        self.signs_of_life = 0
        """Counts the frames which show that the model is at work, though they add nothing yet."""
        self.continuation: str | None = None
        """Set if the provider paused the reply, and goes on when it gets this back."""

    def open(self, kind: Kind) -> Part:
        self.parts.append(part := Part(kind))
        return part

    def current(self, kind: Kind) -> Part:
        """The last block if it is of this kind, or a new one."""
        return self.parts[-1] if self.parts and self.parts[-1].kind == kind else self.open(kind)

    @property
    def text(self) -> str:
        return "".join(piece for part in self.parts if part.kind == "text" for piece in part.pieces)

    def count(self, input: int, output: int, cache_read: int = 0, cache_write: int = 0) -> None:
        self.usage = self.model.usage(input, output, cache_read, cache_write)

    def take_deltas(self) -> list[Delta]:
        """What arrived since the last call, joined, so that a fast stream costs listeners little."""
        deltas = []
        for index, part in enumerate(self.parts):
            if part.reported < len(part.pieces):
                text = "".join(part.pieces[part.reported :])
                if text or (part.kind == "tool" and not part.reported):
                    deltas.append(Delta(part.kind, text, part.name, index))
                part.reported = len(part.pieces)
        return deltas

    def message(self) -> AssistantMessage:
        cut = self.parts[-1] if self.stop_reason == "length" and self.parts else None
        blocks = tuple(_block(part, part is cut) for part in self.parts if part.has_content)
        reason = self.stop_reason or "stop"
        if reason != "length":
            reason = "toolUse" if any(isinstance(block, ToolCall) for block in blocks) else "stop"
        return self._message(blocks, reason)

    def unfinished(self, reason: StopReason, error: str | None = None) -> AssistantMessage:
        """What was said before an abort or a failure. Calls are left out: they never ran."""
        blocks = tuple(_block(part, True) for part in self.parts if part.kind != "tool" and part.has_content)
        return self._message(blocks, reason, error)

    def _message(
        self, blocks: tuple[Block, ...], reason: StopReason, error: str | None = None
    ) -> AssistantMessage:
        model = self.model
        return AssistantMessage(blocks, model.api, model.provider, model.id, self.usage, reason, error)


def _block(part: Part, cut: bool) -> Block:
    text = "".join(part.pieces)
    if part.kind == "text":
        return Text(text, part.signature)
    if part.redacted:
        return RedactedThinking(part.signature or "")
    if part.kind == "thinking":
        return Thinking(text, part.signature)
    call = ToolCall(part.id or f"call_{short_id()}", part.name or "unnamed", {}, part.signature)
    try:
        arguments = jsonio.loads(text if cut else text.strip() or "{}")
        if isinstance(arguments, dict):
            return msgspec.structs.replace(call, arguments=arguments)
        problem = "they are not a JSON object"
    except msgspec.DecodeError as error:
        problem = "the reply reached its length limit inside them" if cut else f"invalid JSON: {error}"
    return msgspec.structs.replace(call, malformed=problem)
