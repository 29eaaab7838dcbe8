"""Listing and searching a tree with ripgrep, or else with git. Both respect ignore files and skip links."""

import asyncio
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from omp.base import executables, process
from omp.base.errors import OmpError
from omp.base.project import find_project
from omp.workspace import git
from omp.workspace.search import globs

SEARCH_SECONDS = 60
MAX_LINE_BYTES = 4000
MAX_COLUMN = 3000  # the cut may halve a key, which could then not be masked
_ANY_FILE = ("", "*", "**", "**/*")
_RIPGREP = (
    *("rg", "--no-config", "--hidden", "--no-require-git", "--glob=!.git", "--null"),
    *("--no-messages", "--no-ignore-messages"),
)
_RIPGREP_LINES = (
    *("--with-filename", "--no-heading", "--crlf", "--engine=auto"),
    *(f"--max-columns={MAX_LINE_BYTES}", "--max-columns-preview"),
)
_GIT_GREP = (
    *(*git.GIT, "-c", "grep.fullName=false", "--literal-pathspecs"),
    *("grep", "--null", "--no-color", "--no-recurse-submodules"),
)
_REPOSITORY = ("--untracked", "--exclude-standard")
_EVERYTHING = ("--no-index", "--no-exclude-standard")


class Match(Struct, frozen=True):
    name: str
    """Relative to the folder searched."""
    number: int
    line: str
    offset: int
    """Where the match starts; 0 if that is near the place at which long lines are cut, or past it."""


async def list_files(folder: Path, glob: str = "") -> list[str]:
    """The files below a folder, relative to it and in no order."""
    if ripgrep := executables.find("rg"):
        argv = [*_RIPGREP, "--files"]
    elif (scope := await _git_scope(folder)) == _REPOSITORY:
        argv = [*git.GIT, "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    else:  # no line can match this pattern, so git lists every file
        argv = [*_GIT_GREP, *scope, "-L", "-E", "-e", "a^"]
    wanted = globs.matcher(glob) if glob not in _ANY_FILE else None
    found: list[str] = []
    await _run(argv, glob, folder, _records(b"\0", lambda text: found.extend(filter(wanted, _names(text)))))
    if ripgrep:
        return found
    return [name for name in set(found) if _is_ordinary(f"{folder}/{name}")]


async def search(
    pattern: str,
    target: Path,
    on_match: Callable[[Match], bool],
    *,
    glob: str = "",
    ignore_case: bool = False,
) -> None:
    """Report each matching line, until `on_match` returns false."""
    folder, names = (target, []) if target.is_dir() else (target.parent, [f"./{target.name}"])
    if executables.find("rg"):
        argv = [*_RIPGREP, *_RIPGREP_LINES]
        separator = b":"
    else:
        scope = _EVERYTHING if names else await _git_scope(folder)
        argv = [*_GIT_GREP, *scope, "-I", "--perl-regexp"]
        separator = b"\0"
        pattern = f"(*ANYCRLF){pattern}"  # so that `$` matches before CRLF
    argv += ["--line-number", "--column", *["--ignore-case"] * ignore_case, "-e", pattern, "--", *names]
    wanted = globs.matcher(glob or "*")
    enough = asyncio.Event()

    stray = bytearray()  # a notice of ripgrep's, or the start of a name that has line breaks

    def take(lines: bytes) -> None:
        for line in lines.split(b"\n"):
            path, is_named, rest = line.partition(b"\0")
            if not is_named:
                stray.extend(line + b"\n")
                continue
            if stray and os.path.lexists(folder / os.fsdecode(bytes(stray) + path)):
                path = bytes(stray) + path
            stray.clear()
            number, _, rest = rest.partition(separator)
            column, _, text = rest.partition(separator)
            name = os.fsdecode(path).removeprefix("./")
            if enough.is_set() or not column.isdigit() or not wanted(name):
                continue
            shown = text[:MAX_LINE_BYTES].decode("utf-8-sig", "replace").removesuffix("\r")
            before = text[: int(column) - 1] if int(column) <= MAX_COLUMN else b""
            if not on_match(Match(name, int(number), shown, len(before.decode("utf-8-sig", "replace")))):
                enough.set()
                running.cancel()

    running = asyncio.create_task(_run(argv, glob, folder, _records(b"\n", take)))
    try:
        await running
    except asyncio.CancelledError:
        if not enough.is_set() or (task := asyncio.current_task()) is None or task.cancelling():
            raise


@contextmanager
def _narrowed(argv: list[str], glob: str) -> Iterator[list[str]]:
    """Spare ripgrep the files that cannot match. Its own `--glob` would bring ignored files back."""
    patterns = globs.portable(glob) if argv[0] == "rg" and glob not in _ANY_FILE else []
    names = [pattern.rpartition("/")[2].replace("**", "*") for pattern in patterns]
    if names:  # a type is quickest, but knows only names
        argv = ["rg", *(f"--type-add=wanted:{name}" for name in names), "--type=wanted", *argv[1:]]
    if names == patterns:
        yield argv
        return
    rules = [*names, *(f"!{name}/" for name in names), *(f"!{pattern}" for pattern in patterns)]
    with tempfile.NamedTemporaryFile("w", prefix="omp-") as file:
        print(*rules, sep="\n", file=file, flush=True)
        yield ["rg", f"--ignore-file={file.name}", *argv[1:]]


def _names(records: bytes) -> list[str]:
    return os.fsdecode(records).split("\0")


def _is_ordinary(path: str) -> bool:
    """git's index also lists links, submodules and files that are deleted by now."""
    return os.path.isfile(path) and not os.path.islink(path)


async def _git_scope(folder: Path) -> tuple[str, ...]:
    """Which files git is to search. An ignored folder that is asked for by name is searched whole."""
    if not executables.find("git") or not find_project(folder).git_dir:
        return "--no-index", "--exclude-standard"
    ignored = (await process.run([*git.GIT, "check-ignore", "--quiet", str(folder)], folder)).code == 0
    return _EVERYTHING if ignored else _REPOSITORY


def _records(terminator: bytes, on_records: Callable[[bytes], None]) -> process.Sink:
    """Pass output on in whole records, as it arrives."""
    pending = bytearray()

    def take(chunk: bytes) -> None:
        whole, found, rest = chunk.rpartition(terminator)
        if found:
            on_records(bytes(pending) + whole)
            pending.clear()
        if len(pending) < 4 * MAX_LINE_BYTES:  # the rest of an endless line would be cut anyway
            pending.extend(rest)

    return take


async def _run(argv: list[str], glob: str, folder: Path, on_output: process.Sink) -> None:
    if not executables.find(argv[0]):
        raise OmpError("Searching needs ripgrep or git. Install either one.")
    errors = bytearray()
    with suppress(TimeoutError), _narrowed(argv, glob) as command:
        async with asyncio.timeout(SEARCH_SECONDS):
            if await process.stream(command, folder, on_output, errors.extend) > 1 and errors:
                raise OmpError(errors[:1000].decode(errors="replace").strip())
            return
    raise OmpError(f"The search took over {SEARCH_SECONDS} s. Search a smaller folder.")
