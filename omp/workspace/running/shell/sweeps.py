"""The files that a command shows or copies without naming them, as `grep -r x .` and `cp -r . x` do."""

import asyncio
import os
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

from msgspec import Struct

from omp.base.errors import OmpError
from omp.workspace.running.shell import effects
from omp.workspace.running.shell.parse import Part, Word, parse
from omp.workspace.search import files, globs

MAX_FILES = 500_000
_GREPS = ("grep", "egrep", "fgrep")
_FINDERS = ("rg", "ag")
_SHOW = {*_GREPS, *_FINDERS, "cat", "head", "tail", "awk", "strings"}
_COPY = ("cp", "rsync", "scp")
_ARCHIVE = ("tar", "zip")
_LETTERS_WITH_VALUE = "ABCefgmtT"
_WORDS_WITH_VALUE = {"--include", "--exclude", "--exclude-dir", "--glob", "--regexp", "--type", "--context"}
_NO_TEXT = {"-l", "-c", "-q", "--files", "--files-with-matches", "--name-only", "--count", "--quiet"}


class Sweep(Struct, frozen=True):
    folder: Path
    include: list[str] = []
    exclude: list[str] = []
    heeds_ignore_files: bool = False


class _Arguments:
    def __init__(self, words: tuple[Word, ...]) -> None:
        self.options: dict[str, list[str]] = {}
        self.operands: list[Word] = []
        rest = iter(words)
        for word in rest:
            if word.text == "--":
                self.operands += rest
            elif word.text.startswith("-"):
                self._add(word.text, rest)
            else:
                self.operands.append(word)

    def has(self, *names: str) -> bool:
        return any(name in self.options for name in names)

    def values(self, *names: str) -> list[str]:
        return [value for name in names for value in self.options.get(name, ())]

    def _add(self, text: str, rest: Iterator[Word]) -> None:
        if text.startswith("--"):
            name, _, value = text.partition("=")
            takes_value = name in _WORDS_WITH_VALUE
        else:
            flags, *valued = re.split(f"([{_LETTERS_WITH_VALUE}])", text[1:], maxsplit=1)
            self.options |= {f"-{flag}": [] for flag in flags}
            if not valued:
                return
            name = f"-{valued[0]}"
            value = valued[1]
            takes_value = True
        if takes_value and not value:
            value = next(rest, Word("")).text
        self.options.setdefault(name, []).append(value)


async def files_swept(command: str, cwd: Path) -> list[str]:
    found: list[str] = []
    for sweep in _sweeps(command, cwd):
        found += await _files_of(sweep)
    return found


def _sweeps(command: str, cwd: Path) -> Iterator[Sweep]:
    parts = [part for part in parse(command).parts if part.words]
    feeds_a_viewer = any("xargs" in part.wrappers and _program(part) in _SHOW for part in parts)
    # Behind a pipe, these search their input and not the folder.
    pipes = iter(re.findall(r"((?<!\|)\|\s*)?\b(?:rg|ag)\s", command))
    for part in parts:
        program = _program(part)
        if effects.is_cd(part):
            cwd = effects.locate(part.words[-1].text, cwd)
        elif program in (*_COPY, *_ARCHIVE):
            yield from _of_copy(program, part, cwd)
        elif program == "find":
            yield from _of_find(part, cwd, feeds_a_viewer)
        elif part.line.startswith("git ls-files") and feeds_a_viewer:
            yield Sweep(cwd, heeds_ignore_files=True)
        elif start := re.match(r"git (--no-pager )?grep ", part.line):
            arguments = _Arguments(part.words[len(start[0].split()) :])
            yield from _of_search("git", arguments, cwd, has_input=False)
        elif re.match(r"(ba|z)?sh -\w*c ", part.line) and len(part.words) > 2:
            yield from _sweeps(part.words[2].text, cwd)
        elif program in (*_GREPS, *_FINDERS):
            is_piped = program in _FINDERS and bool(next(pipes, ""))
            has_input = is_piped or "xargs" in part.wrappers
            yield from _of_search(program, _Arguments(part.words[1:]), cwd, has_input=has_input)


def _of_search(program: str, given: _Arguments, cwd: Path, *, has_input: bool) -> Iterator[Sweep]:
    is_plain_grep = program in _GREPS
    if given.has(*_NO_TEXT) or (is_plain_grep and not given.has("-r", "-R", "--recursive")):
        return
    operands = given.operands if given.has("-e", "-f", "--regexp") else given.operands[1:]
    targets = [path for path in _located(operands, cwd) if os.path.exists(path)]
    if not targets and not has_input:
        targets = [cwd]
    patterns = given.values("--include", "-g", "--glob")
    include = [pattern for pattern in patterns if not pattern.startswith("!")]
    exclude = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    exclude += given.values("--exclude", "--exclude-dir")
    if program in _FINDERS and not (include or given.has("--hidden", "-.", "-u")):
        exclude.append(".*")
    heeds_ignore_files = not (is_plain_grep or given.has("-u", "--no-ignore", "--no-index"))
    yield from (Sweep(path, include, exclude, heeds_ignore_files) for path in targets if path.is_dir())


def _of_copy(program: str, part: Part, cwd: Path) -> Iterator[Sweep]:
    """A copy has another name, which no rule covers."""
    exclude = []
    operands = []
    for before, word in pairwise(part.words):
        if before.text == "--exclude" or word.text.startswith("--exclude="):
            exclude.append(word.text.removeprefix("--exclude=").removeprefix("./"))
        elif before.text == "-C":
            cwd = effects.locate(word.text, cwd)
        elif not word.text.startswith("-"):
            operands.append(word)
    sources = operands[:-1] if program in _COPY else operands
    yield from (Sweep(path, exclude=exclude) for path in _located(sources, cwd) if path.is_dir())


def _of_find(part: Part, cwd: Path, feeds_a_viewer: bool) -> Iterator[Sweep]:
    texts = [word.text for word in part.words]
    pairs = list(pairwise(texts))
    if not feeds_a_viewer and not any(key.startswith("-exec") and value in _SHOW for key, value in pairs):
        return
    end = next((at for at, text in enumerate(texts) if text.startswith(("-", "!", "(", "\\("))), len(texts))
    is_negated = not {"!", "-not", "-prune"}.isdisjoint(texts)
    include = [] if is_negated else [value for key, value in pairs if key == "-name"]
    yield from (Sweep(path, include) for path in _located(list(part.words[1:end]), cwd) or [cwd])


async def _files_of(sweep: Sweep) -> list[str]:
    """Absolute paths."""
    # What a pattern leaves out may be a folder, with all that is in it.
    unwanted = [glob for each in sweep.exclude if each for glob in (each, f"{each.rstrip('/')}/")]
    is_excluded = _any_of(unwanted)
    is_included = _any_of(sweep.include or ["*"])
    if sweep.heeds_ignore_files:
        names = await files.list_files(sweep.folder)
    else:
        names = await asyncio.to_thread(_walk, sweep.folder, is_excluded)
    folder = os.path.join(sweep.folder, "")
    return [folder + name for name in names if is_included(name) and not is_excluded(name)]


def _walk(folder: Path, is_excluded: Callable[[str], bool]) -> list[str]:
    found: list[str] = []
    for parent, children, names in os.walk(folder):
        inner = os.path.join(parent, "").removeprefix(os.path.join(folder, ""))
        children[:] = [name for name in children if name != ".git" and not is_excluded(inner + name)]
        found += (inner + name for name in names)
        if len(found) > MAX_FILES:
            raise OmpError(f"Not run: {folder} has too many files to check against the `Read` rules.")
    return found


def _any_of(patterns: list[str]) -> Callable[[str], bool]:
    matchers = [globs.matcher(pattern) for pattern in patterns]
    return lambda name: any(matches(name) for matches in matchers)


def _located(words: list[Word], cwd: Path) -> list[Path]:
    return [effects.locate(name, cwd) for word in words for name in effects.expand(word, cwd)]


def _program(part: Part) -> str:
    return os.path.basename(part.words[0].text)
