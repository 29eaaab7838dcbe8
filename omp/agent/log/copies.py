"""Making a session out of another."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

import msgspec

from omp.agent.log import reader, upkeep
from omp.agent.log.entries import Header
from omp.agent.log.log import artifacts_of, create_file, file_name, new_header


def fork(source: Path, cwd: Path, folder: Path, title: str) -> Path:
    """Copy every branch and the artifacts, so that deleting either session does the other no harm."""
    with source.open("rb") as file:
        header = new_header(cwd, reader.read_header(file, source).id)
        target = folder / file_name(header)
        old = artifacts_of(source)
        new = artifacts_of(target)
        old_name, new_name = (msgspec.json.encode(str(each))[1:-1] for each in (old, new))
        save(target, header, (line.replace(old_name, new_name) for line in file), title)
    if old.is_dir():
        shutil.copytree(old, new, symlinks=True)
    return target


def save(path: Path, header: Header, lines: Iterable[bytes], title: str) -> None:
    os.close(create_file(path, header, lines))
    if title:
        upkeep.rename(path, title)
