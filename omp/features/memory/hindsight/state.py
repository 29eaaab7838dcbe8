"""What this machine remembers about its use of Hindsight."""

from contextlib import AbstractContextManager
from pathlib import Path

from msgspec import Struct

from omp.base import jsonio, paths


class State(Struct):
    user: str = ""
    """Whose global memories these are, unless a setting says."""
    missions: dict[str, str] = {}
    """What this machine last set, by account and bank. Only a mission of its own is ever cleared."""
    retain_missions: dict[str, str] = {}
    retagged: list[str] = []
    """The accounts and tags whose documents are under the tags of today."""
    names: dict[str, list[str]] = {}
    """The names that each repository has had by its remotes, so that a new address hides no memories."""
    cleared: dict[str, str] = {}
    """When each tag was cleared. A resumed session must not bring earlier turns back."""


def read_state() -> State:
    return jsonio.read_state(_path(), State)


def changing_state() -> AbstractContextManager[State]:
    return jsonio.changing_state(_path(), State)


def _path() -> Path:
    return paths.home() / "hindsight" / "state.json"
