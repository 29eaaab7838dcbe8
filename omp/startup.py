"""Importing is nearly all of a short run. This spares libraries the part of it that omp has no use for."""

import gc
import re
import sys
from functools import partial
from importlib import import_module
from typing import Any

# httpx imports its own command line, and httpcore imports trio, whenever they can.
UNUSED_IMPORTS = ("httpx._main", "trio")

# Compiling their patterns takes a twentieth of a one-shot run. A test checks that they use one only
# through its attributes, and so cannot tell that it is compiled later.
PATTERN_HOARDERS = ("yaml.reader", "yaml.resolver", "yaml.constructor", "http.cookiejar")

_compile = re.compile


def lighten_imports() -> None:
    gc.set_threshold(100_000, 10, 10)  # collecting during imports frees nothing
    sys.modules.update(dict.fromkeys(UNUSED_IMPORTS))  # type: ignore[arg-type]
    re.compile = _compile_when_needed  # type: ignore[assignment]


def import_msgspec() -> None:
    """It loads typing_extensions if it can, for names that `typing` has had since Python 3.11."""
    if "typing_extensions" not in sys.modules:
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        try:
            import_module("msgspec")
        finally:
            del sys.modules["typing_extensions"]


def resume_collecting() -> None:
    gc.freeze()
    gc.set_threshold(2000, 10, 10)


def _compile_when_needed(pattern: Any, flags: int = 0) -> object:
    if sys._getframe(1).f_globals.get("__name__") in PATTERN_HOARDERS:
        return _LatePattern(pattern, flags)
    return _compile(pattern, flags)


class _LatePattern:
    def __init__(self, pattern: Any, flags: int) -> None:
        self._compiled = partial(_compile, pattern, flags)

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := getattr(self._compiled(), name))
        return found
