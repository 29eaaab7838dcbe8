"""The saved state of all files, from which a prompt starts."""

from pathlib import Path

import msgspec
from msgspec import Struct

from omp.features.undo.repository import Identity
from omp.features.undo.scanner import Listings

FORMAT = 2


class Manifest(Struct):
    version: int = FORMAT
    roots: list[bytes] = []
    index: Identity = (0, 0, 0)
    """Of git's index, when the borrowed contents were last known to be in it."""
    listings: Listings = {}


def read_manifest(path: Path) -> Manifest:
    """One that is missing or damaged is empty, so everything is looked at anew."""
    try:
        manifest = msgspec.msgpack.decode(path.read_bytes(), type=Manifest)
    except (OSError, msgspec.DecodeError):
        return Manifest()
    return manifest if manifest.version == FORMAT else Manifest()
