"""What subcommands share: output, confirmation and shell completion."""

import sys
from collections.abc import Callable, Iterable
from typing import IO, Any

import click

from omp.base import jsonio
from omp.base.errors import OmpError
from omp.base.paths import find_project
from omp.base.settings.layers import Settings
from omp.base.text import columns, printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")
Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def project_option(help: str) -> Callable[[Any], Any]:
    return click.option("--project", "in_project", is_flag=True, help=help)


def load_settings() -> Settings:
    return Settings(find_project())


def result(text: str) -> None:
    click.echo(printable(text))


def remark(text: str) -> None:
    click.echo(printable(text), err=True)


def print_json(value: object) -> None:
    click.echo(jsonio.dumps(value))


def print_table(rows: list[list[str]]) -> None:
    result(columns([[printable(cell).replace("\n", " ") for cell in row] for row in rows]))


def read_input(pipe: IO[bytes], limit: int, advice: str = "") -> bytes:
    if len(data := pipe.read(limit + 1)) > limit:
        raise OmpError(f"The input is larger than the limit of {limit >> 20} MB. {advice}".rstrip())
    return data


def confirm(question: str, yes: bool) -> None:
    """Go on only with consent to something destructive."""
    if not yes and not sys.stdin.isatty():
        raise OmpError(f"{question} Pass --yes to confirm.")
    if not yes and not click.confirm(printable(question), err=True):
        raise OmpError("Nothing was changed.")


def completer(candidates: Callable[[click.Context], Iterable[str]]) -> Completer:
    """Make a shell completion callback that stays silent when a file is broken."""

    def complete(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
        try:
            return [word for word in candidates(context) if word.startswith(start) and word.isprintable()]
        except (OmpError, OSError):
            return []

    return complete


@completer
def complete_model(context: click.Context) -> Iterable[str]:
    from omp.llm.catalog import Catalog

    return (model.selector for model in Catalog(load_settings()).models)


@completer
def complete_session(context: click.Context) -> Iterable[str]:
    from omp.agent.log import store

    return map(store.session_id, store.session_files(find_project()))
