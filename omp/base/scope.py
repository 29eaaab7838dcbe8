"""What one runtime has learned that all of its code must heed, however deep the call.

It travels with the running task, so two runtimes in one process share nothing. Outside any scope there is
no default: code that would mask with an empty list of keys fails instead.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Scope:
    def __init__(self) -> None:
        self.secrets: set[str] | None = None
        """The values to mask; `None` until they are first needed."""
        self.secrets_by_word: dict[str, set[str]] = {}
        """Those beyond the first few hundred, under their longest stretch of letters and digits."""
        self.linked_secrets: set[str] = set()
        """The files that a link with a secret name leads to."""
        self.secret_contents: dict[str, tuple[object, bool]] = {}
        """For a file whose name leaves doubt: its state when it was read, and whether it held a secret."""
        self.project_roots: set[str] = set()
        """The folders in which a sandboxed command could have planted a program."""
        self.executables: dict[str, str | None] = {}
        self.runs_extensions = False
        """Whether a user's Python code has been loaded."""

    @contextmanager
    def entered(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Scope] = ContextVar("omp.scope")


def current() -> Scope:
    return _current.get()


def current_or_new() -> Scope:
    return _current.get(None) or Scope()
