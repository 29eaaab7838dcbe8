"""What is asked of a model, and which model it is."""

import time
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from omp.llm.messages import Cost, Message, Usage
from omp.llm.settings import Thinking

MAX_TOKENS = 10**12  # no true count or window is larger
MAX_DOLLARS = 1e9  # nor any price or charge


class Rate(Struct, frozen=True):
    """A price that replaces the usual one for long prompts, or at some hours of the day (UTC)."""

    price: Cost
    above_tokens: int = 0
    hours: tuple[int, ...] = ()


class Model(Struct, frozen=True, kw_only=True):
    provider: str
    id: str
    api: str
    base_url: str
    api_keys: tuple[str, ...] = ()
    """As written in `models.yml`: variable names, `!commands` or literals."""
    key_variables: tuple[str, ...] = ()
    """Where the provider's key usually is."""
    auth: Literal["required", "optional", "none"] = "optional"
    headers: dict[str, str] = {}
    context_window: int = 128_000
    window_is_guess: bool = False
    """The server settles the window only when it loads the model."""
    truncates_silently: bool = False
    """Ollama cuts a prompt to its window without a word, and the model then answers something else."""
    max_tokens: int | None = None
    price: Cost | None = None
    rates: tuple[Rate, ...] = ()
    images: bool = False
    reasoning: bool = True
    """False if the model is known to refuse reasoning options."""
    thinking: Thinking = "auto"
    compat: dict[str, Any] = {}

    @property
    def selector(self) -> str:
        return f"{self.provider}/{self.id}"

    @property
    def label(self) -> str:
        """The selector with the thinking level, if one is chosen."""
        return self.selector if self.thinking == "auto" else f"{self.selector}:{self.thinking}"

    @property
    def effort(self) -> Thinking:
        """The thinking level to ask for."""
        return (
            self.thinking if self.reasoning and self.compat.get("supportsReasoningEffort", True) else "auto"
        )

    def usage(self, input: int, output: int, cache_read: int = 0, cache_write: int = 0) -> Usage:
        """These tokens, with what they cost now."""
        price = self.price or Cost()
        hour = time.gmtime().tm_hour
        for rate in self.rates:
            if input + cache_read + cache_write > rate.above_tokens and (
                not rate.hours or hour in rate.hours
            ):
                price = rate.price
        tokens = (_sane(input), _sane(output), _sane(cache_read), _sane(cache_write))
        per_million = (price.input, price.output, price.cache_read, price.cache_write)
        dollars = [number * rate / 1e6 for number, rate in zip(tokens, per_million, strict=True)]
        dollars.append(sum(dollars))
        return Usage(*tokens, sum(tokens), Cost(*dollars))


def _sane(tokens: int) -> int:
    return min(max(int(tokens), 0), MAX_TOKENS)


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]


class Request(Struct, frozen=True):
    model: Model
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    session_id: str = ""
    max_tokens: int | None = None

    @property
    def output_limit(self) -> int | None:
        return min(filter(None, (self.max_tokens, self.model.max_tokens)), default=None)
