"""Naming and deleting a saved session that is not open."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from omp.agent.log import reader, store, titles
from omp.agent.log.entries import TitleChange
from omp.agent.log.log import Log, artifacts_of, open_exclusively
from omp.base import secrets
from omp.base.text import one_line

MAX_TITLE_CHARS = 70


def as_title(text: str) -> str:
    return one_line(secrets.mask(text), MAX_TITLE_CHARS)


def rename(path: Path, title: str) -> None:
    log = Log.resume(path)
    try:
        log.append(TitleChange(title))
    finally:
        log.close()


def delete(path: Path, confirm: Callable[[], None] = lambda: None) -> None:
    """With the files that belong to it. `confirm` is called once it is known that this can be done."""
    with os.fdopen(open_exclusively(path), "rb") as file:
        reader.read_header(file, path)
        confirm()
        path.unlink()
    titles.forget(path.parent)
    if store.is_own(path):  # beside a file that was copied elsewhere, a folder of its name may be anything
        shutil.rmtree(artifacts_of(path), ignore_errors=True)
