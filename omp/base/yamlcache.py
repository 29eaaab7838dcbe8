"""What the user's own YAML files parsed to last time. Importing PyYAML is a sixteenth of a whole short run.

The files may hold keys, so the cache keeps each string only as its place in the file.
"""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec import Struct

from omp.base import jsonio
from omp.base.errors import OmpError
from omp.base.version import VERSION

MAX_CHARS = 100_000  # each string is searched for from the start


class _Cached(Struct):
    digest: str = ""
    outline: Any = None


def parsed(text: str, file: Path, parse: Callable[[], Any]) -> Any:
    """What `parse` makes of the text. `file` is the cache, whose loss or damage only costs time."""
    digest = sha256(f"{VERSION} {text}".encode()).hexdigest()
    with suppress(OmpError, OSError, LookupError, TypeError, ValueError):
        cached = jsonio.read_state(file, _Cached)
        if cached.digest == digest:
            return _filled(cached.outline, text)
    value = parse()
    if len(text) <= MAX_CHARS:
        with suppress(OmpError, OSError, ValueError):
            jsonio.write_state(file, _Cached(digest, _outline(value, text)), durable=False)
    return value


def _outline(value: Any, text: str) -> Any:
    """Raises `ValueError` for a string that is not in the text as it is, and for what JSON cannot hold."""
    if isinstance(value, str):
        return {"start": text.index(value), "length": len(value)}
    if isinstance(value, dict):
        return {"pairs": [[_outline(key, text), _outline(item, text)] for key, item in value.items()]}
    if isinstance(value, list):
        return [_outline(item, text) for item in value]
    if jsonio.loads(jsonio.dumps(value)) != value:
        raise ValueError(value)
    return value


def _filled(outline: Any, text: str) -> Any:
    if isinstance(outline, list):
        return [_filled(item, text) for item in outline]
    if not isinstance(outline, dict):
        return outline
    if "pairs" in outline:
        return {_filled(key, text): _filled(item, text) for key, item in outline["pairs"]}
    return text[outline["start"] : outline["start"] + outline["length"]]
