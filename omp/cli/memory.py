"""`omp memory`"""

import sys
import time
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

import click

from omp.api.settings import load_settings
from omp.base.errors import OmpError
from omp.base.text import clean, one_line
from omp.cli import common
from omp.cli.common import json_option, yes_option
from omp.features.memory.backend import Services, open_backend, require_memory
from omp.features.memory.operations import LISTED_ITEMS, RECALLED_ITEMS, Console, Operations
from omp.features.memory.settings import BACKEND

FREE_TEXT = {"ignore_unknown_options": True, "help_option_names": ["--help"]}
LOGGED_PROGRESS_SECONDS = 2
global_option = click.option(
    "--global", "is_global", is_flag=True, help="Your personal memory, which every project sees."
)
Limit = click.IntRange(1, 1_000_000_000)


class _Terminal(Console):
    def __init__(self, as_json: bool = False, yes: bool = False) -> None:
        self.as_json = as_json
        self._yes = yes
        self._logged_at = time.monotonic()

    def result(self, text: str) -> None:
        self.progress("")
        common.result(text)

    def remark(self, text: str) -> None:
        self.progress("")
        common.remark(text)

    def progress(self, text: str) -> None:
        """On a terminal, one line that is redrawn; in a log, a line now and then."""
        if sys.stderr.isatty():
            click.echo(f"\r\x1b[K{one_line(text, 70)}", nl=False, err=True)
        elif text and time.monotonic() - self._logged_at > LOGGED_PROGRESS_SECONDS:
            self._logged_at = time.monotonic()
            common.remark(text)

    async def confirm(self, question: str) -> None:
        common.confirm(question, self._yes)


def _run(
    work: Callable[[Operations], Awaitable[None]],
    *,
    is_global: bool = False,
    as_json: bool = False,
    yes: bool = False,
) -> None:
    settings = load_settings()
    console = _Terminal(as_json, yes)
    require_memory(settings)
    settings.validate()
    import asyncio

    from omp.features.memory.sidemodel import CommandModel

    async def main() -> None:
        model = CommandModel(settings)
        backend = open_backend(Services(settings, model, console.remark))
        try:
            await work(Operations(backend, console, "global" if is_global else "project"))
        finally:
            console.progress("")
            await backend.close()
            await model.close()

    # Not `asyncio.run`, which would hold Ctrl-C back at a question, and wait for threads after it.
    asyncio.new_event_loop().run_until_complete(main())


def _joined(words: tuple[str, ...]) -> str:
    return clean(" ".join(words))


@common.completer
def _complete_id(context: click.Context) -> Iterable[str]:
    """Tab asks no server, so it knows only local memory."""
    from omp.features.memory.local.library import Library

    if (settings := load_settings())[BACKEND] != "local":
        return ()
    items = Library(settings).items("global" if context.params.get("is_global") else "project", LISTED_ITEMS)
    return {item.id: item.text for item in reversed(items)}


@click.group()
def memory() -> None:
    """Search and manage long-term memory.

    Memory belongs to the project, and is off until you set memory.backend to local or hindsight.
    """


@memory.command(context_settings=FREE_TEXT)
@click.argument("query", nargs=-1, required=True)
@click.option("--limit", type=Limit, default=RECALLED_ITEMS, metavar="N", help="At most N memories.")
@json_option
def recall(query: tuple[str, ...], limit: int, as_json: bool) -> None:
    """Find the memories that match QUERY, best first."""
    settings = load_settings()
    if settings[BACKEND] == "local":  # importing asyncio would take longer than this whole search
        from omp.features.memory.local.library import Library

        console = _Terminal(as_json)
        console.matches(Library(settings).search(_joined(query), limit, console.progress))
    else:
        _run(lambda operations: operations.recall(_joined(query), limit), as_json=as_json)


@memory.command(context_settings=FREE_TEXT)
@click.argument("text", nargs=-1, required=True)
@global_option
def retain(text: tuple[str, ...], is_global: bool) -> None:
    """Remember TEXT."""
    _run(lambda operations: operations.retain(_joined(text)), is_global=is_global)


@memory.command(context_settings=FREE_TEXT)
@click.argument("question", nargs=-1, required=True)
@json_option
def reflect(question: tuple[str, ...], as_json: bool) -> None:
    """Answer QUESTION from memory, with sources."""
    _run(lambda operations: operations.reflect(_joined(question)), as_json=as_json)


@memory.command()
@json_option
def status(as_json: bool) -> None:
    """Show where memory is, how much it holds, and what work is pending."""
    _run(Operations.status, as_json=as_json)


@memory.command()
def view() -> None:
    """Show the summary that each session starts with, or else the latest memories."""
    _run(Operations.view)


@memory.command("list")
@click.option("--limit", type=Limit, default=LISTED_ITEMS, metavar="N", help="At most N memories.")
@global_option
@json_option
def list_(limit: int, is_global: bool, as_json: bool) -> None:
    """List memories, latest first."""
    _run(lambda operations: operations.list(limit), is_global=is_global, as_json=as_json)


@memory.command()
@click.argument("name", metavar="ID", shell_complete=_complete_id)
@global_option
@click.option("-y", "--yes", is_flag=True, hidden=True, expose_value=False)
def forget(name: str, is_global: bool) -> None:
    """Delete one memory."""
    _run(lambda operations: operations.forget(clean(name)), is_global=is_global)


@memory.command()
def sync() -> None:
    """Do pending work now: summarise finished sessions, or deliver the outbox."""
    _run(Operations.sync)


@memory.command("import")
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path), default="-")
@global_option
def import_(file: Path, is_global: bool) -> None:
    """Add the memories in FILE, or on standard input: all of them, or none.

    Each line is {"text": ..., "source": ..., "timestamp": ...}; only the text is required.
    """
    if str(file) != "-" and not file.is_fifo():
        _run(lambda operations: operations.import_file(file), is_global=is_global)
    else:
        _run(lambda operations: operations.import_text(_piped(file), "input"), is_global=is_global)


def _piped(file: Path) -> str:
    from omp.features.memory.intake import MAX_IMPORT_BYTES

    if str(file) == "-" and sys.stdin.isatty():
        raise click.UsageError("Name a FILE, or pipe one in.")
    with click.open_file(str(file), "rb") as pipe:
        data = common.read_input(pipe, MAX_IMPORT_BYTES)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise OmpError(f"The input is not UTF-8 text, from byte {error.start:,} on.") from None


@memory.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path), required=False)
@global_option
@yes_option
def export(file: Path | None, is_global: bool, yes: bool) -> None:
    """Print every memory, or write them to FILE, in the format that import reads."""
    _run(lambda operations: operations.export(file), is_global=is_global, yes=yes)


@memory.command()
@global_option
@yes_option
def clear(is_global: bool, yes: bool) -> None:
    """Delete the project's whole memory. Other projects and your global memory are untouched."""
    _run(Operations.clear, is_global=is_global, yes=yes)
