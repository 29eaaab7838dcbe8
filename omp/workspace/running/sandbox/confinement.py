"""Where a command runs."""

from enum import Enum, auto


class Confinement(Enum):
    NONE = auto()
    """There is no sandbox, or the approval mode uses none."""
    SANDBOX = auto()
    LEFT = auto()
    """The model asks to leave a sandbox that is there."""
