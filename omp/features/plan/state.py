"""Plan mode as the log holds it."""

from msgspec import Struct

STATE = "plan_mode"


class State(Struct, frozen=True, rename="camel"):
    planning: bool = False
    working_model: str = ""
    """The one to go back to, if the `plan` role took its place."""
    plan_model: str = ""
    approved: str = ""
