"""The files that an isolated subagent made and git ignores, which no patch carries."""

import filecmp
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from omp.base import storage
from omp.workspace import rebuilt

LEFT_BY_CHECKS = {".coverage", "htmlcov", ".nyc_output", ".eslintcache", "tsconfig.tsbuildinfo"}
COVERAGE_REPORTS = {"lcov.info", "lcov-report", "coverage-final.json", "clover.xml", ".resultset.json"}
"""One of these tells a tool's `coverage` folder from a project's own."""


def set_aside(copy: Path, listed: Iterable[str], aside: Path) -> list[str]:
    """Move them out of the copy, but for what a tool rebuilds. `listed` are files and folders."""
    found = {str(path.relative_to(copy)) for name in listed for path in _files_at(copy, Path(name))}
    for name in found:
        storage.make_private_dir((aside / name).parent)
        (copy / name).rename(aside / name)
    return sorted(found)


def deliver(aside: Path, names: Iterable[str], root: Path) -> list[str]:
    """Move them into the project. Returns those that stay behind, since they would replace another file."""
    kept = []
    for name in names:
        try:
            _move(aside / name, root / name)
        except OSError:
            kept.append(name)
    for folder, _, _ in os.walk(aside, topdown=False):
        with suppress(OSError):
            os.rmdir(folder)
    return kept


def _move(source: Path, target: Path) -> None:
    if target.is_file() and filecmp.cmp(source, target, shallow=False):
        source.unlink()
    elif os.path.lexists(target) or Path(os.path.realpath(target.parent)) != target.parent:
        raise FileExistsError(target)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)


def _files_at(copy: Path, name: Path) -> Iterator[Path]:
    if not any(_is_disposable(copy / folder) for folder in name.parents[:-1]):
        yield from _files_in(copy / name)


def _files_in(path: Path) -> Iterator[Path]:
    if _is_disposable(path):
        return
    if path.is_symlink() or path.is_file():
        yield path
    elif path.is_dir():
        for inner in path.iterdir():
            yield from _files_in(inner)


def _is_disposable(path: Path) -> bool:
    if path.name in LEFT_BY_CHECKS:
        return True
    if path.is_symlink() or not path.is_dir():
        return False
    if path.name == "coverage" and not COVERAGE_REPORTS.isdisjoint(os.listdir(path)):
        return True
    return rebuilt.is_rebuilt(path)
