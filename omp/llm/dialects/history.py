"""A conversation as one model may be shown it, whichever models wrote it, encoded once."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from itertools import groupby
from typing import Any
from zlib import crc32

from msgspec.json import encode as to_json
from msgspec.structs import replace

from omp.llm.messages import (
    LOADED_TOOLS,
    AssistantMessage,
    Block,
    Content,
    CustomMessage,
    Image,
    Message,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)
from omp.llm.request import Model, ToolSpec

NO_VISION = Text("[An image is left out here: this model cannot see images.]")
REFUSED = Text("[An image is left out here: the provider refused it, or a request with so many.]")
NOTHING = Text("(empty)")  # several providers refuse empty content
LONGEST_ID = 40
LONGEST_NAME = 64


class History:
    def __init__(self, model: Model, encode_turn: Callable[[list[Message]], list[Any]]) -> None:
        self._model = model
        self._encode_turn = encode_turn
        self._forget()

    def _forget(self) -> None:
        self._seen: list[Message] = []
        self._last_turn: list[Message] = []
        self._items: list[bytes] = []
        self._wire_ids: dict[str, str] = {}
        self._taken_ids: set[str] = set()
        self.late_tools: dict[str, ToolSpec] = {}

    def encode(self, messages: Sequence[Message], tools: Sequence[ToolSpec] = ()) -> list[bytes]:
        """The JSON items of `messages`. Only what follows the last request's is encoded.

        A result that loaded some of `tools` reaches the dialect with their specs under `LOADED_TOOLS`.
        """
        specs = {tool.name: tool for tool in tools}
        has_changed = any(specs.get(name) != spec for name, spec in self.late_tools.items())
        if has_changed or list(messages[: len(self._seen)]) != self._seen:
            self._forget()
        added = messages[len(self._seen) :]
        self._seen += added
        waiting = self._last_turn + [self._portable(message, specs) for message in added]
        turns = [list(turn) for _, turn in groupby(waiting, lambda m: isinstance(m, AssistantMessage))]
        self._last_turn = turns.pop() if turns else []  # it may yet grow
        for turn in turns:
            self._items += self._encoded(turn)
        return self._items + self._encoded(self._last_turn)

    def _encoded(self, turn: list[Message]) -> list[bytes]:
        return [to_json(item) for item in self._encode_turn(turn)] if turn else []

    def _portable(self, message: Message, specs: dict[str, ToolSpec]) -> Message:
        if isinstance(message, AssistantMessage):
            blocks = message.content if self._may_replay(message) else _unsigned(message.content)
            return replace(message, content=tuple(map(self._renamed, blocks)))
        content = self._visible(message)
        if not isinstance(message, ToolResult):
            return replace(message, content=content)
        loaded = {name: specs[name] for name in message.details.get(LOADED_TOOLS, ()) if name in specs}
        self.late_tools |= loaded
        return replace(
            message,
            content=content,
            tool_call_id=self._wire_ids.get(message.tool_call_id, message.tool_call_id),
            tool_name=_name(message.tool_name),
            details={LOADED_TOOLS: list(loaded.values())},
        )

    def _may_replay(self, reply: AssistantMessage) -> bool:
        """Signed reasoning goes back only to the model that signed it."""
        model = self._model
        own = (reply.provider, reply.model, reply.api) == (model.provider, model.id, model.api)
        return own and bool(reply.timestamp >= model.compat.get("replayReasoningSince", 0))

    def _visible(self, message: UserMessage | CustomMessage | ToolResult) -> Content:
        left_out = self._model.compat.get("leftOutImages")
        keys = image_keys(message) if left_out else {}
        blocks: list[Text | Image] = []
        for index, block in enumerate(message.content):
            if isinstance(block, Text):
                if block.text.strip():
                    blocks.append(block)
            elif not self._model.images:
                blocks.append(NO_VISION)
            elif left_out and keys[index] in left_out:
                blocks.append(REFUSED)
            else:
                blocks.append(block)
        return tuple(blocks) or (NOTHING,)

    def _renamed(self, block: Block) -> Block:
        """Give a call an id that is well-formed and unique, and the same in each request."""
        if not isinstance(block, ToolCall):
            return block
        wire_id = block.id
        short = self._model.compat.get("requiresMistralToolIds")
        is_well_formed = _is_short_id if short else _is_plain
        while wire_id in self._taken_ids or not is_well_formed(wire_id):
            digest = sha256(f"{wire_id} {len(self._taken_ids)}".encode()).hexdigest()
            wire_id = digest[:9] if short else f"call_{digest[:24]}"
        self._taken_ids.add(wire_id)
        self._wire_ids[block.id] = wire_id
        return replace(block, id=wire_id, name=_name(block.name))


def image_keys(message: Message) -> dict[int, str]:
    """A name for each image, by its place, that is the same after a resume and differs for a later copy."""
    return {
        index: f"{message.timestamp}-{index}-{crc32(block.data.encode()):08x}"
        for index, block in enumerate(message.content)
        if isinstance(block, Image)
    }


def _unsigned(blocks: tuple[Block, ...]) -> tuple[Block, ...]:
    return tuple(
        Text(block.text) if isinstance(block, Text) else replace(block, thought_signature=None)
        for block in blocks
        if isinstance(block, ToolCall) or (isinstance(block, Text) and block.text)
    )


def _is_plain(word: str, longest: int = LONGEST_ID) -> bool:
    return len(word) <= longest and word.isascii() and word.replace("_", "a").replace("-", "a").isalnum()


def _is_short_id(word: str) -> bool:
    return len(word) == 9 and word.isascii() and word.isalnum()


def _name(tool: str) -> str:
    """A model may have called a tool by a name that no provider accepts back."""
    if _is_plain(tool, LONGEST_NAME):
        return tool
    return "".join(letter if _is_plain(letter) else "_" for letter in tool[:LONGEST_NAME]) or "unnamed"
