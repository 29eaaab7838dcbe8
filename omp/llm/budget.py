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

    def require_price(self, model: Model) -> None:
        if self.limit is not None and model.price is None:
            raise OmpError(
                f"--max-cost needs a price, and that of {model.selector} is unknown. "
                "Give it a `cost` in models.yml."
            )

    def check(self, model: Model) -> None:
        """Raise unless a request to the model may be sent."""
        self.require_price(model)
        costs_money = model.price and (model.price.input or model.price.output)
        if self.limit is not None and self.spent >= self.limit and costs_money:
            raise OmpError(f"Stopped at the limit of --max-cost {self.limit:g}: ${self.spent:.4f} is spent.")

    def charge(self, reply: Reply, request_bytes: int) -> Usage:
        """A reply that was cut, or came without counts, is not free: it is charged by its size."""
        usage = reply.usage
        if reply.parts and not usage.total_tokens:
            written = sum(len(piece) for part in reply.parts for piece in part.pieces)
            usage = reply.model.usage(request_bytes // BYTES_PER_TOKEN, written // BYTES_PER_TOKEN)
        self.spent += usage.cost.total
        return usage
