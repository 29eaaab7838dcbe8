"""What is asked of a model, and which model it is."""

import re
import time
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from omp.llm.messages import Cost, Message, Usage
from omp.llm.settings import Thinking

MAX_TOKENS = 10**12  # no true count or window is larger
MAX_DOLLARS = 1e9  # nor any price or charge
LEVELS: tuple[Thinking, ...] = ("off", "minimal", "low", "medium", "high", "xhigh", "max")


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
    cloud: Literal["aws", "google"] | None = None
    """Whose credentials and regions apply, for a model without a key."""
    moved: bool = False
    """The environment gave the provider another address."""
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
    levels: tuple[str, ...] = ()
    """The thinking levels that it takes, if they are known."""
    retires: str = ""
    """The day on which its provider withdraws it, if that is announced."""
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
        """The thinking level to ask for: the chosen one, or the nearest that the model takes."""
        wanted = self.thinking
        if wanted == "auto" or not (self.reasoning and self.compat.get("supportsReasoningEffort", True)):
            return "auto"
        if not self.levels or wanted in self.levels:
            return wanted
        # Someone who asks for a little thinking does not mean none. A tie goes to the higher level.
        thinking = [level for level in reversed(LEVELS[1:]) if level in self.levels]
        if not thinking:
            return "auto"
        return min(thinking, key=lambda level: abs(LEVELS.index(level) - LEVELS.index(wanted)))

    def usage(self, input: int, output: int, cache_read: int = 0, cache_write: int = 0) -> Usage:
        """These tokens, with what they cost now."""
        price = self.price or Cost()
        hour = time.gmtime().tm_hour
        for rate in self.rates:
            is_its_time = not rate.hours or hour in rate.hours
            if is_its_time and input + cache_read + cache_write > rate.above_tokens:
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

    def tool_meant(self, name: str) -> str:
        """Open models wrap a tool's name, as in `functions.read:0`, `read<|channel|>commentary`."""
        offered = [tool.name for tool in self.tools]
        if name in offered:
            return name
        bare = re.sub(r"^(functions?|tools?|default_api)[.:/]|:\d+$", "", name.partition("<|")[0].strip())
        return next((known for known in offered if known.lower() == bare.lower()), bare or name)
