"""The one measure of a context's size, and the budgets that follow from a window."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from omp.agent.host import Host
from omp.agent.log.entries import CustomEntry, ModelChange
from omp.base.text import BYTES_PER_TOKEN
from omp.features.compaction.settings import KEEP_RECENT_TOKENS, THRESHOLD_TOKENS
from omp.llm.failures import ModelError
from omp.llm.messages import (
    SUMMARY,
    AssistantMessage,
    Block,
    Image,
    Message,
    Text,
    Thinking,
    ToolCall,
    is_note,
)
from omp.llm.sizing import stated_window

IMAGE_TOKENS = 1200
MESSAGE_TOKENS = 8  # the role and other framing
MAX_RATIO = 2.5  # by which a real tokenizer exceeds the estimate on more than a few messages
SMALLEST_WINDOW = 8000
WINDOW_RECORD = "narrowed_window"


def of_text(text: str) -> int:
    return (len(text) if text.isascii() else len(text.encode(errors="replace"))) // BYTES_PER_TOKEN


def of_json(value: object) -> int:
    return len(msgspec.json.encode(value)) // BYTES_PER_TOKEN


def of_block(block: Block | Image) -> int:
    if isinstance(block, Text):
        return of_text(block.text)
    if isinstance(block, ToolCall):
        return MESSAGE_TOKENS + of_json(block)
    if isinstance(block, Image):
        return IMAGE_TOKENS
    return of_text(block.thinking if isinstance(block, Thinking) else block.data)


def of_message(message: Message) -> int:
    if isinstance(message, AssistantMessage) and message.stop_reason == "error":
        return 0  # it is never sent
    return MESSAGE_TOKENS + sum(map(of_block, message.content))


class Budget(Struct, frozen=True):
    """All in the provider's tokens."""

    window: int
    threshold: int
    """Compaction starts above this."""
    target: int
    """A pass has freed enough if it gets down to this."""
    recent: int
    summary: int


class Meter:
    """Estimates the context from its bytes, and corrects the estimate by what the provider reports."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._messages: list[Message] = []
        self._counted = 0
        self._estimate = 0
        self._fixed: int | None = None
        self._report: tuple[int, int] | None = None
        """The provider's latest count of this context, and the estimate at that point."""
        self._ratio = 1.0
        self._reports = 0
        self._believed: dict[str, int] = {}
        """Each model's window before it was narrowed."""

    def refresh(self) -> None:
        """The system prompt or the tools may have changed."""
        self._fixed = None

    @property
    def fixed(self) -> int:
        """The estimate of the system prompt and the tools."""
        if self._fixed is None:
            request = self._host.next_request()
            self._fixed = of_text(request.system) + of_json(request.tools)
        return self._fixed

    @property
    def ratio(self) -> float:
        """The provider's tokens for each estimated one."""
        self._catch_up()
        if self._report is None:
            return min(self._ratio, MAX_RATIO)
        reported, estimated = self._report
        ratio = max(1, reported / (self.fixed + estimated))
        # If the first reply after a pass is over the threshold again, the provider's count is the only guide.
        disproved = self._reports == 1 and self._follows_pass and reported > self.threshold
        self._ratio = ratio
        return ratio if disproved else min(ratio, MAX_RATIO)

    @property
    def reported(self) -> int | None:
        self._catch_up()
        return self._report[0] if self._report else None

    @property
    def estimate(self) -> int:
        """The size by the bytes alone."""
        self._catch_up()
        return self.fixed + self._estimate

    def size(self) -> int:
        """The size of the next request."""
        ratio = self.ratio
        reported, estimated = self._report or (0, self._estimate)
        return int(
            max(reported + (self._estimate - estimated) * min(ratio, MAX_RATIO), self.estimate * ratio)
        )

    def size_of(self, messages: Iterable[Message], ratio: float) -> int:
        return int((self.fixed + sum(map(of_message, messages))) * ratio)

    @property
    def window(self) -> int:
        return self._host.model.context_window

    def rejected(self, error: ModelError, guess: int) -> None:
        """Narrow the model's window to what the error states or, if that is no news, to the guess."""
        selector = self._host.model.selector
        if error.fallback not in ("", selector):
            return
        stated = stated_window(str(error))
        window = stated if 0 < stated < self.window else min(guess, self.window)
        self._narrow(window)
        if "rate_limit" not in error.said:  # an account's limit may be gone by the next time
            data = {"believed": self._believed[selector], "window": window}
            self._host.record(CustomEntry(WINDOW_RECORD, data, key=selector))

    def restore_window(self) -> None:
        """After a resume, unless the model was chosen anew or has been given another window."""
        log = self._host.log
        own = [each for each in log.records(WINDOW_RECORD) if each.key == self._host.model.selector]
        if not own or ((chosen := log.latest(ModelChange)) and chosen.timestamp > own[-1].timestamp):
            return
        match own[-1].data:
            case {"believed": self.window, "window": int(window)} if 0 < window < self.window:
                self._narrow(window)

    def _narrow(self, window: int) -> None:
        model = self._host.model
        self._believed.setdefault(model.selector, model.context_window)
        self._host.adjust_model(replace(model, context_window=window))

    @property
    def threshold(self) -> int:
        window = self.window
        room = window - max(window * 15 // 100, min(window // 4, 16_384))
        return min(self._host.settings[THRESHOLD_TOKENS] or room, window * 95 // 100)

    def budget(self, ratio: float) -> Budget:
        threshold = self.threshold
        room = max(0, threshold - int(self.fixed * ratio))
        recent = min(room * 3 // 10, self._host.settings[KEEP_RECENT_TOKENS])
        return Budget(self.window, threshold, threshold - room // 5, recent, max(200, min(room // 6, 8000)))

    @property
    def _follows_pass(self) -> bool:
        return is_note(self._messages[0], SUMMARY)

    def _catch_up(self) -> None:
        """Count only what is new, so that a round costs the same however long the context is."""
        messages = self._host.log.messages
        if messages is not self._messages:
            self._messages = messages
            self._report = None
            self._counted = 0
            self._estimate = 0
            self._reports = 0
        for message in messages[self._counted :]:
            self._estimate += of_message(message)
            if isinstance(message, AssistantMessage) and message.usage.total_tokens:
                self._report = (message.usage.total_tokens, self._estimate)
                self._reports += 1
        self._counted = len(messages)
