"""JSON from outside, and omp's small versioned state files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from omp.base import storage
from omp.base.errors import OmpError
from omp.base.text import clean

T = TypeVar("T")
S = TypeVar("S", bound=msgspec.Struct)
MAX_NESTING = 200  # code that walks a value recurses
_TOO_DEEP = f"JSON is nested over {MAX_NESTING} levels deep"


def decode(data: str | bytes, decoder: "msgspec.json.Decoder[T]") -> T:
    """Decode JSON in which a lone surrogate, legal but unencodable, becomes U+FFFD."""
    try:
        return decoder.decode(data)
    except msgspec.ValidationError:
        raise
    except (ValueError, msgspec.DecodeError, RecursionError):
        import json

        try:
            repaired = clean(json.dumps(json.loads(data), ensure_ascii=False))
            return decoder.decode(repaired)
        except RecursionError:
            raise msgspec.DecodeError(_TOO_DEEP) from None
        except ValueError as error:
            raise msgspec.DecodeError(str(error)) from None


_ANY: "msgspec.json.Decoder[Any]" = msgspec.json.Decoder()


def loads(data: str | bytes) -> Any:
    value = decode(data, _ANY)
    level: list[Any] = [[value]]
    for _ in range(MAX_NESTING + 1):
        children = (each.values() if type(each) is dict else each for each in level)
        if not (level := [child for group in children for child in group if type(child) in (dict, list)]):
            return value
    raise msgspec.DecodeError(_TOO_DEEP)


def dumps(value: object) -> str:
    """One line of JSON that is safe for a terminal and for readers that split at U+2028."""
    line = msgspec.json.encode(value, enc_hook=str).decode()
    if line.isprintable():
        return line
    return line.translate({code: f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029)})


def read_state(path: Path, kind: type[T], version: int = 1) -> T:
    """Load a state file of the shape `{"version": N, ...}`; a missing file gives the defaults."""
    try:
        stored = loads(path.read_bytes())
        if isinstance(stored, dict) and stored.get("version") != version:
            raise OmpError(f"{path} has format version {stored.get('version')}. Upgrade omp to read it.")
        return msgspec.convert(stored, kind)
    except FileNotFoundError:
        return kind()
    except msgspec.DecodeError as error:
        raise OmpError(f"{path} is damaged ({error}). Repair or delete it.") from None


def write_state(path: Path, state: msgspec.Struct, version: int = 1, *, durable: bool = True) -> None:
    data = msgspec.json.encode({"version": version, **msgspec.to_builtins(state)})
    storage.write_private(path, msgspec.json.format(data) + b"\n", durable=durable)


@contextmanager
def changing_state(path: Path, kind: type[S]) -> Iterator[S]:
    """Read a state file and write it back, with no other process in between."""
    with storage.locked(path):
        yield (state := read_state(path, kind))
        write_state(path, state)
