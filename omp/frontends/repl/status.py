"""The line under the prompt: the model, the share of its window in use, the cost and the time."""

import time

from omp.agent.events import Event, MessageAdded, Rewound, RunEnded, RunStarted, Shown
from omp.agent.log.usage import context_tokens, total_cost
from omp.agent.session import Session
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
                self.started = time.monotonic()
                self._replied = False
            case RunEnded():
                self._cost = None
                if self._replied:  # the time spent in a command's picker is of no interest
                    self._reply_time = _duration(time.monotonic() - self.started)
            case MessageAdded():
                self._cost = None
                self._replied = True
            case Shown() | Rewound():
                self._cost = None

    def text(self, session: Session, width: int) -> str:
        host = session.host
        if self._cost is None:
            self._cost = total_cost(host.log.entries)
        used = context_tokens(host.log.messages)
        window = host.model.context_window
        parts = [host.model.selector, f"{used / window:.0%} of {compact_number(window)}"]
        if self._cost or host.model.price:
            parts.append(f"${self._cost:.2f}")
        if status := session.extensions.status():
            parts.append(status)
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
