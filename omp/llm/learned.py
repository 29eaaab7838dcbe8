"""What refusals have shown about how a model must be addressed."""

from typing import Any, Literal

from msgspec.structs import replace

from omp.llm.messages import Record
from omp.llm.request import Model

REPAIR_RECORD = "model_repair"


class Repair(Record, frozen=True):
    """Changes to a `Model`. Those that outlast the process are kept in the session's file."""

    api: str | None = None
    max_tokens: int | None = None
    reasoning: bool | None = None
    levels: tuple[str, ...] | None = None
    compat: dict[str, Any] = {}
    lasts: Literal["model", "conversation", "process", "request"] = "model"
    """Whether it is true of the model, of one conversation's history, of an account for now, or just once."""
    notice: str = ""
    """Set if the user gets less than they asked for."""
    suspects: tuple[str, ...] = ()
    """The images that it leaves out on a guess, and that the next guess puts back."""

    def applied_to(self, model: Model) -> Model:
        return replace(model, compat=model.compat | self.compat, **self._fields())

    def over(self, earlier: "Repair") -> "Repair":
        return replace(earlier, compat=earlier.compat | self.compat, **self._fields())

    def _fields(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in ("api", "max_tokens", "reasoning", "levels")}
        return {name: value for name, value in values.items() if value is not None}


class Learned:
    def __init__(self) -> None:
        self._repairs: dict[tuple[str, str, str], Repair] = {}

    def add(self, repair: Repair, selector: str, session: str) -> Repair:
        """Returns the sum of this repair and the earlier ones that last as it does."""
        key = _key(repair.lasts, selector, session)
        self._repairs[key] = repair.over(self._repairs.get(key, Repair(lasts=repair.lasts)))
        return self._repairs[key]

    def applied_to(self, model: Model, session: str) -> Model:
        for lasts in ("model", "conversation", "process") if self._repairs else ():
            if repair := self._repairs.get(_key(lasts, model.selector, session)):
                model = repair.applied_to(model)
        return model

    def forget_limits(self, selector: str) -> None:
        """A lowered limit has cut a reply. There may be more credit by now, so ask for the whole again."""
        self._repairs.pop(_key("process", selector, ""), None)


def _key(lasts: str, selector: str, session: str) -> tuple[str, str, str]:
    return lasts, selector, session if lasts == "conversation" else ""
