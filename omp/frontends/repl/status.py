"""The line under the prompt: the model, the share of its window in use, the cost and the time."""

import time

from omp.agent.events import Event, MessageAdded, Rewound, RunEnded, RunStarted, Shown
from omp.agent.host import Host
from omp.agent.usage import context_tokens, total_cost
from omp.base.text import compact_number

SHORTEST_NAME = 8
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class StatusLine:
    def __init__(self) -> None:
        self.started = 0.0
        self._replied = False
        self._reply_time = ""
        self._cost: float | None = None

    def on_event(self, event: Event) -> None:
        match event:
            case RunStarted():
                self.started, self._replied = time.monotonic(), False
            case RunEnded():
                self._cost = None
                if self._replied:  # the time spent in a command's picker is of no interest
                    self._reply_time = _duration(time.monotonic() - self.started)
            case MessageAdded():
                self._cost, self._replied = None, True
            case Shown() | Rewound():
                self._cost = None

    def text(self, host: Host, width: int) -> str:
        if self._cost is None:
            self._cost = total_cost(host.log.entries)
        used, window = context_tokens(host.log.messages), host.model.context_window
        parts = [host.model.selector, f"{used / window:.0%} of {compact_number(window)}"]
        if self._cost or host.model.price:
            parts.append(f"${self._cost:.2f}")
        parts += filter(None, (extension.status() for extension in host.extensions))
        if host.running:
            elapsed = time.monotonic() - self.started
            parts = [f"{SPINNER[int(elapsed * 10) % 10]} {_duration(elapsed)}", *parts, "Esc stops"]
        elif self._reply_time:
            parts.append(self._reply_time)
        return _fitted(parts, host.model.selector, width)


def _fitted(parts: list[str], model: str, width: int) -> str:
    """The model's name gives way, so that what follows it stays in sight."""
    room = width - len(" · ".join(parts)) + len(model)
    if room < len(model):
        name = f"…{model[1 - room :]}" if room >= SHORTEST_NAME else ""
        parts = [name if part == model else part for part in parts]
    return " · ".join(filter(None, parts))


def _duration(seconds: float) -> str:
    return f"{seconds:.0f}s" if seconds < 60 else f"{int(seconds // 60)}m {int(seconds % 60):02}s"
