"""Adding the copy's new objects to the real store. Each is checked against its name, and none is replaced."""

import asyncio
import hashlib
import os
import re
import shutil
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from omp.workspace.running.sandbox.git.repository import NotKept, Repository, files_below, opened

CHUNK_BYTES = 1 << 20
LOOSE = r"[0-9a-f]{2}/([0-9a-f]{38}|[0-9a-f]{62})"
LARGE_FILE = r"[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{64}"
PACK = r"pack/pack-[0-9a-f]+\.pack"


async def carry_over(copy: Path, repository: Repository) -> None:
    await asyncio.to_thread(_move_loose, copy, repository.common)
    for name, folder in files_below(copy, "objects"):
        if re.fullmatch(PACK, name):
            with opened(name, folder) as pack:
                await repository.run("index-pack", "--stdin", stdin=pack.fileno())
            os.unlink(os.path.basename(name), dir_fd=folder)


def _move_loose(copy: Path, real: Path) -> None:
    for name, folder in files_below(copy, "objects"):
        if re.fullmatch(LOOSE, name):
            _move(name, folder, real / "objects" / name, name.replace("/", ""), _inflated)
    for name, folder in files_below(copy, "lfs", "objects"):
        if re.fullmatch(LARGE_FILE, name):
            _move(name, folder, real / "lfs/objects" / name, os.path.basename(name), _chunks)


def _move(
    name: str, folder: int, target: Path, digest: str, content: Callable[[BinaryIO], Iterator[bytes]]
) -> None:
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f"tmp_obj_{os.urandom(6).hex()}")  # a name that `git gc` clears away
        try:
            with opened(name, folder) as source, draft.open("x+b") as file:
                shutil.copyfileobj(source, file, CHUNK_BYTES)
                file.seek(0)
                _check(content(file), digest)
            draft.chmod(draft.stat().st_mode & 0o444)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    os.unlink(os.path.basename(name), dir_fd=folder)


def _check(content: Iterator[bytes], digest: str) -> None:
    found = hashlib.new("sha1" if len(digest) == 40 else "sha256")
    try:
        for chunk in content:
            found.update(chunk)
    except zlib.error:
        raise NotKept(f"the object {digest[:12]} is damaged") from None
    if found.hexdigest() != digest:
        raise NotKept(f"the object {digest[:12]} is not what its name says")


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    return iter(partial(file.read, CHUNK_BYTES), b"")


def _inflated(file: BinaryIO) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    for chunk in _chunks(file):
        while chunk and not inflater.eof:
            yield inflater.decompress(chunk, CHUNK_BYTES)
            chunk = inflater.unconsumed_tail
    yield inflater.flush()
    if not inflater.eof or inflater.unused_data:
        raise zlib.error
