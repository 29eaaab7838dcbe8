"""`omp sessions`"""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from omp.base.errors import OmpError
from omp.base.project import Project, find_project
from omp.base.reporting import explain
from omp.base.text import count
from omp.cli import common

if TYPE_CHECKING:
    from omp.agent.log.reader import Transcript

FORMATS_BY_SUFFIX = {".html": "html", ".htm": "html", ".json": "atif"}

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
        hint = "" if everywhere else " --all searches every project."
        common.remark(f"No session matches.{hint}")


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
    type=click.Choice(["markdown", "md", "html", "atif"], case_sensitive=False),
    help="By default, html or atif if FILE is named .html or .json, and else markdown.",
)
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write to FILE."
)
@common.yes_option
def export(reference: str, kind: str | None, output: Path | None, yes: bool) -> None:
    """Write a session as Markdown, as one self-contained HTML page, or as an ATIF trajectory."""
    from omp.agent.log import store
    from omp.base import storage
    from omp.features.history.atif import as_atif
    from omp.features.history.export import as_html, as_markdown

    path = _find(reference)
    if kind is None and output:
        kind = FORMATS_BY_SUFFIX.get(output.suffix.lower())
    render = {"html": as_html, "atif": as_atif}.get(kind or "", as_markdown)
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
@click.argument(
    "files", metavar="[PATH]...", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option(
    "--from",
    "agent",
    type=click.Choice(["claude", "codex"], case_sensitive=False),
    help="Find this project's sessions of Claude Code or Codex, and copy the new ones.",
)
def import_(files: tuple[Path, ...], agent: str | None) -> None:
    """Copy session files of oh-my-pi, Claude Code or Codex into this project, and print their new ids."""
    from omp.agent.log import store
    from omp.features.history.adoption import adopt
    from omp.features.history.importer import import_session
    from omp.workspace.sources import history

    if not (files or agent):
        raise click.UsageError("Give a session file, or --from claude or --from codex.")
    project = find_project()
    ids = []
    for source in files or _not_yet_imported(agent or "", project):
        try:
            imported = adopt(source, project) if history.agent_of(source) else import_session(source, project)
        except (OmpError, OSError) as error:
            if files:
                raise
            common.remark(f"Skipped {explain(error)}")
            continue
        for problem in imported.problems:
            common.remark(problem)
        ids.append(store.session_id(imported.path))
        common.result(ids[-1])
    if len(ids) == 1:
        common.remark(f"Go on with: omp chat -r {ids[0][-12:]}")
    else:
        common.remark(f"Imported {count(len(ids), 'session')}. `omp chat -r` picks one to go on with.")


def _not_yet_imported(agent: str, project: Project) -> list[Path]:
    from omp.features.history.adoption import Copies
    from omp.workspace.sources import history

    found = history.session_files(agent, project)
    if not found:
        raise OmpError(
            f"{history.AGENTS[agent]} has no sessions of {project.root}. Name a file to import it."
        )
    copies = Copies(project)
    new = [path for path in found if not copies.are_current(agent, path)]
    if len(new) < len(found):
        common.remark(f"Already here: {count(len(found) - len(new), 'session')}.")
    return new


@sessions.command()
@click.argument("reference", metavar="ID", shell_complete=common.complete_session)
@common.yes_option
def delete(reference: str, yes: bool) -> None:
    """Delete a session and the files that belong to it."""
    from omp.agent.log import store, upkeep

    path = store.find(reference, find_project())

    def confirm() -> None:
        common.confirm(f"Delete session {store.session_id(path)} ({store.summarise(path).title})?", yes)

    upkeep.delete(path, confirm)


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
