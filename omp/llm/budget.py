"""`--max-cost`: what a runtime may spend, over all its sessions, subagents and background calls."""

from omp.base.errors import OmpError
from omp.base.text import BYTES_PER_TOKEN
from omp.llm.messages import Usage
from omp.llm.reply import Reply
from omp.llm.request import Model


class Budget:
    def __init__(self, limit: float | None) -> None:
        self.limit = limit
        self.spent = 0.0
        self._charged: set[str] = set()
        """The models that have cost something, whatever their price says."""

    def require_price(self, model: Model) -> None:
        if self.limit is not None and model.price is None:
            raise OmpError(
                f"--max-cost needs a price, and that of {model.selector} is unknown. "
                "Give it a `cost` in models.yml."
            )

    def check(self, model: Model) -> None:
        """Raise unless a request to the model may be sent."""
        self.require_price(model)
        has_price = model.price and (model.price.input or model.price.output)
        costs_money = has_price or model.selector in self._charged
        if self.limit is not None and self.spent >= self.limit and costs_money:
            raise OmpError(f"Stopped at the limit of --max-cost {self.limit:g}: ${self.spent:.4f} is spent.")

    def charge(self, reply: Reply, request_bytes: int) -> Usage:
        """A reply that was cut, or came without counts, is not free: it is charged by its size."""
        usage = reply.usage
        if reply.parts and not (usage.total_tokens and reply.stop_reason):
            usage = max(usage, _estimate(reply, request_bytes), key=_weight)
        if usage.cost.total:
            self._charged.add(reply.model.selector)
        self.spent += usage.cost.total
        return usage


def _estimate(reply: Reply, request_bytes: int) -> Usage:
    """Claude and Gemini count the prompt at the start, and the output only at the end."""
    counted = reply.usage
    written = sum(len(piece) for part in reply.parts for piece in part.pieces) // BYTES_PER_TOKEN
    prompt = counted.input if counted.total_tokens else request_bytes // BYTES_PER_TOKEN
    return reply.model.usage(prompt, written, counted.cache_read, counted.cache_write)


def _weight(usage: Usage) -> tuple[float, int]:
    return usage.cost.total, usage.total_tokens
