"""`omp memory`"""

import os
import sys
import time
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from omp.api.settings import load_settings
from omp.base.errors import OmpError
from omp.base.text import clean, one_line, printable
from omp.cli import common
from omp.cli.common import json_option, yes_option
from omp.features.memory.backend import Services, open_backend, require_memory
from omp.features.memory.console import LISTED_ITEMS, RECALLED_ITEMS, Console
from omp.features.memory.settings import BACKEND

if TYPE_CHECKING:
    from omp.features.memory.operations import Operations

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

    async def agrees(self, question: str) -> bool:
        if not self._yes and not sys.stdin.isatty():
            raise OmpError(f"{question} Pass --yes to confirm.")
        return self._yes or click.confirm(printable(question), err=True)

    async def edit(self, text: str) -> str:
        has_editor = sys.stdin.isatty() or "VISUAL" in os.environ or "EDITOR" in os.environ
        edited = click.edit(f"{text}\n", require_save=False) if has_editor else None
        if edited is None:
            raise OmpError("There is no editor to open. Give the new text after the id.")
        return edited


def _run(
    work: Callable[["Operations"], Awaitable[None]],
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

    from omp.features.memory.keeper import Keeper
    from omp.features.memory.operations import Operations
    from omp.features.memory.sidemodel import CommandModel

    async def main() -> None:
        model = CommandModel(settings)
        backend = open_backend(Services(settings, model, console.remark))
        try:
            await work(Operations(Keeper(backend), console, "global" if is_global else "project"))
        finally:
            console.progress("")
            if spending := model.spending():
                console.remark(spending)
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
        from omp.features.memory.serving import Serving

        console = _Terminal(as_json)
        text = _joined(query)
        found = Library(settings).search(text, limit, console.progress)
        console.matches(Serving(settings.project, console.remark).results(text, found, limit), text)
    else:
        _run(lambda operations: operations.recall(_joined(query), limit), as_json=as_json)


@memory.command(context_settings=FREE_TEXT)
@click.argument("text", nargs=-1, required=True)
@click.option("--rule", "is_rule", is_flag=True, help="Make it an instruction that every session gets.")
@global_option
def retain(text: tuple[str, ...], is_rule: bool, is_global: bool) -> None:
    """Remember TEXT. An older fact that it plainly overrules is no longer served."""
    _run(lambda operations: operations.retain(_joined(text), is_rule=is_rule), is_global=is_global)


@memory.command(context_settings=FREE_TEXT)
@click.argument("name", metavar="ID", shell_complete=_complete_id)
@click.argument("text", nargs=-1)
@global_option
def edit(name: str, text: tuple[str, ...], is_global: bool) -> None:
    """Correct a memory: with TEXT, or else in your editor."""
    _run(lambda operations: operations.edit(clean(name), _joined(text)), is_global=is_global)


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
    _run(lambda operations: operations.status(), as_json=as_json)


@memory.command()
def view() -> None:
    """Show the summary and rules that each session starts with, or else the latest memories."""
    _run(lambda operations: operations.view())


@memory.command("list")
@click.option("--limit", type=Limit, default=LISTED_ITEMS, metavar="N", help="At most N memories.")
@click.option("--rules", "only_rules", is_flag=True, help="Only the rules in force.")
@global_option
@json_option
def list_(limit: int, only_rules: bool, is_global: bool, as_json: bool) -> None:
    """List memories, latest first."""
    _run(
        lambda operations: operations.list_items(limit, only_rules=only_rules),
        is_global=is_global,
        as_json=as_json,
    )


@memory.command()
@click.argument("name", metavar="[ID]", required=False, shell_complete=_complete_id)
@click.option("--match", metavar="TEXT", help="Every memory that contains TEXT, after a preview.")
@global_option
@yes_option
def forget(name: str | None, match: str | None, is_global: bool, yes: bool) -> None:
    """Delete a memory for good, with what restates it in summaries and conversations."""
    if name is not None and match is None:
        _run(lambda operations: operations.forget(clean(name)), is_global=is_global)
    elif match is not None and name is None:
        _run(lambda operations: operations.forget_matching(clean(match)), is_global=is_global, yes=yes)
    else:
        raise click.UsageError("Give either an ID or --match TEXT.")


@memory.command()
@click.argument("names", metavar="[ID]...", nargs=-1, shell_complete=_complete_id)
@yes_option
def share(names: tuple[str, ...], yes: bool) -> None:
    """Write facts and rules to .omp/memory.jsonl, which every clone recalls.

    You see them first. Conversations are never shared.
    """
    _run(lambda operations: operations.share(names), yes=yes)


@memory.command()
@click.option("-y", "--yes", is_flag=True, help="Show and accept them all.")
def review(yes: bool) -> None:
    """Accept or decline the rules that the repository shares, and the skills that memory proposes."""
    _run(lambda operations: operations.review(), yes=yes)


@memory.command()
def sync() -> None:
    """Do pending work now: summarise finished sessions, or deliver the outbox."""
    _run(lambda operations: operations.sync())


@memory.command("import")
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path), default="-")
@click.option(
    "--from",
    "agent",
    type=click.Choice(["claude", "codex"], case_sensitive=False),
    help="What Claude Code or Codex remembers of this project.",
)
@global_option
def import_(file: Path, agent: str | None, is_global: bool) -> None:
    """Add the memories in FILE, or on standard input: all of them, or none.

    Each line is {"text": ..., "source": ..., "timestamp": ...}; only the text is required.
    FILE may also be a Markdown memory file, or a session file of Claude Code or Codex.
    """
    if agent and str(file) != "-":
        raise click.UsageError("Give either a FILE or --from.")
    if agent:
        _run(lambda operations: operations.import_from(agent), is_global=is_global)
    elif str(file) != "-" and not file.is_fifo():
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
    _run(lambda operations: operations.clear(), is_global=is_global, yes=yes)
