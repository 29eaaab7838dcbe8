"""Listing and searching a tree with ripgrep, or else with git. Both respect ignore files and skip links."""

import asyncio
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from omp.base import executables, process, storage
from omp.base.errors import OmpError
from omp.base.project import find_project
from omp.workspace import git
from omp.workspace.editing.encodings import Stored
from omp.workspace.search import globs

SEARCH_SECONDS = 60
MAX_LINE_BYTES = 4000
MAX_DECODED_BYTES = 32 << 20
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
# What follows a file's name. A line of context has no column.
_RIPGREP_FIELDS = rb"(?P<line>\d+)(?:-|:(?P<column>\d+):)"
_GIT_FIELDS = rb"(?P<line>\d+)\0(?:(?P<column>\d+)\0)?"
_ESCAPE_OR_CLASS = r"\\.|\[(?:\\.|[^\]\\])*\]"
_REPOSITORY = ("--untracked", "--exclude-standard")
_EVERYTHING = ("--no-index", "--no-exclude-standard")


class Match(Struct, frozen=True):
    name: str
    """Relative to the folder searched."""
    number: int
    line: str
    offset: int
    """Where the match starts; 0 if that is near the place at which long lines are cut, or past it."""
    is_context: bool = False


class Query(Struct, frozen=True):
    pattern: str
    glob: str = ""
    kind: str = ""
    """One of ripgrep's types of file, such as `py`."""
    ignore_case: bool = False
    multiline: bool = False
    before: int = 0
    after: int = 0
    """Lines of context."""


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
    query: Query, target: Path, on_match: Callable[[Match], bool], *, ordered: bool = False
) -> None:
    """Report each matching line and its context, until `on_match` returns false."""
    options = ["--line-number", "--column"]
    options += [f"--before-context={query.before}", f"--after-context={query.after}"]
    layout = _RIPGREP_FIELDS if executables.find("rg") else _GIT_FIELDS
    if ordered and executables.find("rg"):  # git always sorts
        options.append("--sort=path")

    def take(name: str, rest: bytes) -> bool:
        fields = re.match(layout, rest)
        if fields is None:
            return True
        text = rest[fields.end() :]
        shown = text[:MAX_LINE_BYTES].decode("utf-8-sig", "replace").removesuffix("\r")
        column = int(fields["column"] or 0)
        before = text[: column - 1] if 0 < column <= MAX_COLUMN else b""
        offset = len(before.decode("utf-8-sig", "replace"))
        return on_match(Match(name, int(fields["line"]), shown, offset, is_context=not column))

    await _grep(query, target, options, take)


async def count_matches(query: Query, target: Path, *, up_to_one: bool = False) -> dict[str, int]:
    """The number of matching lines, for each file that has some."""
    counts = {}

    def take(name: str, rest: bytes) -> bool:
        if rest.strip().isdigit():
            counts[name] = int(rest)
        return True

    quick = up_to_one and executables.find("rg")
    await _grep(query, target, ["--count", "--max-count=1"] if quick else ["--count"], take)
    return counts


async def _grep(
    query: Query, target: Path, options: list[str], on_line: Callable[[str, bytes], bool]
) -> None:
    """Like `_grep_bytes`. Text beyond ASCII is looked for in decoded copies of files that are not UTF-8."""
    if query.pattern.isascii() or not executables.find("rg"):
        await _grep_bytes(query, target, options, on_line)
        return
    suspects: list[str] = []

    def note(name: str, rest: bytes) -> bool:
        suspects.append(name)
        return True

    not_utf8 = replace(query, pattern=r"^[\s\S]*$", multiline=False)
    await _grep_bytes(not_utf8, target, ["--invert-match", "--count", "--max-count=1"], note)
    with tempfile.TemporaryDirectory(prefix="omp-") as copies:
        folder = target if target.is_dir() else target.parent
        decoded = {
            name for name in suspects if await asyncio.to_thread(_decode, folder / name, Path(copies, name))
        }
        await _grep_bytes(query, target, options, lambda name, rest: name in decoded or on_line(name, rest))
        if decoded:
            await _grep_bytes(query, Path(copies), options, on_line)


def _decode(source: Path, copy: Path) -> bool:
    """Make a UTF-8 copy, if the file has another encoding."""
    with suppress(OSError, OmpError):
        stored = Stored.of(storage.read_bytes(source, MAX_DECODED_BYTES))
        if stored.encoding:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(stored.utf8)
            return True
    return False


async def _grep_bytes(
    query: Query, target: Path, options: list[str], on_line: Callable[[str, bytes], bool]
) -> None:
    """Pass on each line of the output as a file's name and the rest, until `on_line` returns false."""
    folder = target if target.is_dir() else target.parent
    argv = await _command(query, target, options)
    wanted = globs.matcher(query.glob or "*")
    enough = asyncio.Event()
    stray = bytearray()  # a notice, a separator, or the start of a name that has line breaks

    def take(lines: bytes) -> None:
        for line in lines.split(b"\n"):
            path, is_named, rest = line.partition(b"\0")
            if not is_named:
                stray.extend(line + b"\n")
                continue
            if stray and os.path.lexists(folder / os.fsdecode(bytes(stray) + path)):
                path = bytes(stray) + path
            stray.clear()
            name = os.fsdecode(path).removeprefix("./")
            if not enough.is_set() and wanted(name) and not on_line(name, rest):
                enough.set()
                running.cancel()

    # Types add up, so beside one that was asked for, the glob is left to `wanted`.
    running = asyncio.create_task(_run(argv, "" if query.kind else query.glob, folder, _records(b"\n", take)))
    try:
        await running
    except asyncio.CancelledError:
        if not enough.is_set() or (task := asyncio.current_task()) is None or task.cancelling():
            raise


async def _command(query: Query, target: Path, options: list[str]) -> list[str]:
    names = [] if target.is_dir() else [f"./{target.name}"]
    pattern = query.pattern
    if executables.find("rg"):
        argv = [*_RIPGREP, *_RIPGREP_LINES]
        if query.multiline:
            argv.append("--multiline")
            pattern = re.sub(_ESCAPE_OR_CLASS, _with_any_line_end, pattern.replace("\n", "\\n"))
        if query.kind:
            argv.append(f"--type={query.kind}")
    elif query.multiline or query.kind:
        raise OmpError("A search across lines, or by type, needs ripgrep, which is not installed.")
    else:
        scope = _EVERYTHING if names else await _git_scope(target)
        argv = [*_GIT_GREP, *scope, "-I", "--perl-regexp"]
        pattern = f"(*ANYCRLF){pattern}"  # so that `$` matches before CRLF
    if query.ignore_case:
        argv.append("--ignore-case")
    return [*argv, *options, "-e", pattern, "--", *names]


def _with_any_line_end(part: re.Match[str]) -> str:
    return r"(?:\r?\n)" if part[0] == r"\n" else part[0]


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
