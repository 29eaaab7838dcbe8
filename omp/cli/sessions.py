"""`omp sessions`"""

import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from omp.base.errors import OmpError
from omp.base.project import find_project
from omp.cli import common

if TYPE_CHECKING:
    from omp.agent.log.reader import Transcript

session_argument = click.argument(
    "reference", metavar="[ID]", default="", shell_complete=common.complete_session
)
all_option = click.option("--all", "everywhere", is_flag=True, help="Those of every project.")


@click.group()
def sessions() -> None:
    """List, search, read, export, import and delete saved conversations.

    ID is the start or the end of a session's id, or its file's path. Where it may be left out, the
    default is this project's latest session.
    """


@sessions.command("list")
@all_option
@common.json_option
def list_(everywhere: bool, as_json: bool) -> None:
    """List this project's sessions, latest first."""
    from omp.agent.log import store

    found = store.summaries(None if everywhere else find_project())
    if as_json:
        common.print_json(found)
    elif found:
        common.result("\n".join([f"{each.id}  {_date(each.modified)}  {each.title}" for each in found]))
    else:
        common.remark("No sessions yet.")


@sessions.command()
@click.argument("words", nargs=-1, required=True)
@all_option
@click.option(
    "--limit",
    type=click.IntRange(1, 10**9),
    default=20,
    show_default=True,
    metavar="N",
    help="The most sessions to list.",
)
@common.json_option
def search(words: tuple[str, ...], everywhere: bool, limit: int, as_json: bool) -> None:
    """Find sessions with a message that holds all WORDS, in any letter case; latest first."""
    from itertools import islice

    from omp.agent.log import store
    from omp.base.text import clean
    from omp.features.history.search import search as matches

    if not (wanted := clean(" ".join(words)).split()):
        raise click.UsageError("Give a word to search for.")
    found = list(islice(matches(store.summaries(None if everywhere else find_project()), wanted), limit))
    if as_json:
        common.print_json(found)
        return
    for each in found:
        more = f" (+{each.messages - 1:,} more)" if each.messages > 1 else ""
        common.result(f"{each.id}  {_date(each.modified)}  {each.title}\n  {each.role}: {each.excerpt}{more}")
    if not found:
        common.remark("No session matches." + " --all searches every project." * (not everywhere))


@sessions.command()
@session_argument
@common.json_option
def show(reference: str, as_json: bool) -> None:
    """Print a session's conversation."""
    from omp.agent.events import events_of
    from omp.frontends.render.renderer import Renderer

    transcript = _read(_find(reference))
    if as_json:
        common.print_json(transcript.entries)
        return
    renderer = Renderer.for_stream(sys.stdout)
    for entry in transcript.entries:
        for event in events_of(entry):
            renderer.on_event(event)


@sessions.command()
@session_argument
@click.option(
    "--format",
    "kind",
    type=click.Choice(["markdown", "md", "html"], case_sensitive=False),
    help="By default, html if FILE is named so, and else markdown.",
)
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write to FILE."
)
@common.yes_option
def export(reference: str, kind: str | None, output: Path | None, yes: bool) -> None:
    """Write a session as Markdown, or as one self-contained HTML page."""
    from omp.agent.log import store
    from omp.base import storage
    from omp.features.history.export import as_html, as_markdown

    path = _find(reference)
    is_html = kind == "html" if kind else output is not None and output.suffix.lower() in (".html", ".htm")
    render = as_html if is_html else as_markdown
    parts = (part.encode() for part in render(_read(path), store.summarise(path).title or "Session"))
    if output is None:
        sys.stdout.buffer.writelines(parts)
        return
    if not output.parent.is_dir():
        raise OmpError(f"There is no folder {output.parent}.")
    if output.exists():
        if not output.is_file() or output.samefile(path):
            raise OmpError(f"{output} cannot take the export. Name another file, or leave out --output.")
        common.confirm(f"Replace {output}?", yes)
    storage.replace_file(output, b"".join(parts), 0o600)
    common.remark(f"Wrote {output}.")


@sessions.command("import")
@click.argument("path", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def import_(path: Path) -> None:
    """Copy a session file of oh-my-pi into this project, and print its new id."""
    from omp.agent.log import store
    from omp.features.history.importer import import_session

    imported = import_session(path, find_project())
    for problem in imported.problems:
        common.remark(problem)
    common.result(store.session_id(imported.path))
    common.remark(f"Go on with: omp chat -r {store.session_id(imported.path)[-12:]}")


@sessions.command()
@click.argument("reference", metavar="ID", shell_complete=common.complete_session)
@common.yes_option
def delete(reference: str, yes: bool) -> None:
    """Delete a session and the files that belong to it."""
    import shutil

    from omp.agent.log import reader, store, titles
    from omp.agent.log.log import artifacts_of, open_exclusively

    path = store.find(reference, find_project())
    with os.fdopen(open_exclusively(path), "rb") as file:
        reader.read_header(file, path)
        common.confirm(f"Delete session {store.session_id(path)} ({store.summarise(path).title})?", yes)
        path.unlink()
    titles.forget(path.parent)
    if store.is_own(path):  # beside a file that was copied elsewhere, a folder of its name may be anything
        shutil.rmtree(artifacts_of(path), ignore_errors=True)


def _find(reference: str) -> Path:
    from omp.agent.log import store

    project = find_project()
    if path := store.find(reference, project) if reference else store.latest(project):
        return path
    raise OmpError("This project has no sessions yet.")


def _read(path: Path) -> "Transcript":
    from omp.agent.log import reader

    transcript = reader.read(path)
    if transcript.damaged_lines:
        common.remark(reader.damage_report(transcript.damaged_lines))
    return transcript


def _date(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(timestamp))
