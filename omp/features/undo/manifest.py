"""The saved state of all files, from which a prompt starts."""

import zlib
from pathlib import Path

import msgspec
from msgspec import Struct

from omp.features.undo.scanner import Listings

FORMAT = 2


class Manifest(Struct):
    version: int = FORMAT
    roots: list[bytes] = []
    index: bytes = b""
    """The listing of git's index, which has the ids of the borrowed contents."""
    listings: Listings = {}


def encode_manifest(manifest: Manifest) -> bytes:
    data = msgspec.msgpack.encode(manifest)
    return data + _checksum(data)


def read_manifest(path: Path) -> Manifest:
    """One that is missing or damaged is empty, so everything is looked at anew."""
    try:
        stored = memoryview(path.read_bytes())
        if _checksum(stored[:-4]) != stored[-4:]:
            return Manifest()
        manifest = msgspec.msgpack.decode(stored[:-4], type=Manifest)
    except (OSError, msgspec.DecodeError):
        return Manifest()
    return manifest if manifest.version == FORMAT else Manifest()


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(4)
