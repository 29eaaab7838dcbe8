"""Making any history one that a strict provider accepts."""

from collections.abc import Sequence

from omp.llm.messages import AssistantMessage, Message, Text, ToolCall, ToolResult

INTERRUPTED = "Interrupted: this call has no result. It may or may not have taken effect."


class Pairing:
    """Puts exactly one result behind each call, in call order, and drops stray results and failed replies."""

    def __init__(self) -> None:
        self._forget()

    def of(self, history: Sequence[Message]) -> list[Message]:
        """Of a history that extends the last one, only the new messages are looked at."""
        if list(history[: len(self._seen)]) != self._seen:
            self._forget()
        for message in history[len(self._seen) :]:
            self._add(message)
        return self._paired.copy()

    def _forget(self) -> None:
        self._seen: list[Message] = []
        self._paired: list[Message] = []
        self._waiting: dict[str, int] = {}

    def _add(self, message: Message) -> None:
        self._seen.append(message)
        if isinstance(message, ToolResult):
            if (place := self._waiting.pop(message.tool_call_id, None)) is not None:
                self._paired[place] = message
        elif not isinstance(message, AssistantMessage):
            self._paired.append(message)
        elif message.stop_reason != "error" and not message.is_empty:
            self._paired.append(message)
            for call in message.calls:
                self._waiting[call.id] = len(self._paired)
                self._paired.append(_unanswered(call))


def _unanswered(call: ToolCall) -> ToolResult:
    return ToolResult(call.id, call.name, (Text(INTERRUPTED),), is_error=True, timestamp=0)
