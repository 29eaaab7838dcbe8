"""Writing out the files that extensions leave open.

An extension is part of a reference cycle. When Python collects one, it may close a file's descriptor
before the buffer above it, and then drops what was written.
"""

import gc
import io
from collections.abc import Iterable
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from omp.agent.host import Host

MAX_OBJECTS = 100_000
_BUFFERS = (io.BufferedWriter, io.BufferedRandom)
_COMPRESSORS = ("gzip", "bz2", "lzma")


def flush_held_by(extension: object) -> None:
    """For when its session ends, which may be long before the process does."""
    held = [extension]
    seen = {id(extension)}
    for holder in held:
        for item in gc.get_referents(holder):
            leads_elsewhere = issubclass(type(item), Host | ModuleType | FunctionType | type)
            if gc.is_tracked(item) and not leads_elsewhere and id(item) not in seen:
                seen.add(id(item))
                held.append(item)
        if len(held) > MAX_OBJECTS:
            break
    _finish(_files_among(held), close_compressed=False)


def finish_all() -> None:
    """For the end of the process, after the extensions' own exit handlers."""
    _finish(_files_among(gc.get_objects()), close_compressed=True)


def _files_among(objects: Iterable[Any]) -> list[io.IOBase]:
    """By `type`, since `isinstance` would wake lazy proxies."""
    return [each for each in objects if issubclass(type(each), io.IOBase)]


def _finish(files: list[io.IOBase], *, close_compressed: bool) -> None:
    """From the top layer down. A compressed file is whole only once it is closed."""
    steps = [file.flush for file in files if isinstance(file, io.TextIOWrapper)]
    if close_compressed:
        steps += (file.close for file in files if type(file).__module__ in _COMPRESSORS)
    steps += (file.flush for file in files if isinstance(file, _BUFFERS))
    for step in steps:
        with suppress(OSError, ValueError):  # closed already, or its reader has gone
            step()
