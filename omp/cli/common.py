"""What subcommands share: output, confirmation and shell completion."""

import sys
from collections.abc import Callable, Iterable
from typing import IO, TYPE_CHECKING, Any

import click

from omp.api.settings import load_settings
from omp.base import jsonio
from omp.base.errors import OmpError
from omp.base.project import find_project
from omp.base.text import columns, one_line, printable
from omp.llm.settings import ROLES

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")
Completer = Callable[[click.Context, click.Parameter, str], list["CompletionItem"]]


def project_option(help: str) -> Callable[[Any], Any]:
    return click.option("--project", "in_project", is_flag=True, help=help)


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
    """Make a shell completion callback that stays silent when a file is broken. A dict gives meanings too."""

    def complete(context: click.Context, parameter: click.Parameter, start: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        try:
            offered = candidates(context)
            meanings = offered if isinstance(offered, dict) else dict.fromkeys(offered, "")
        except (OmpError, OSError):
            return []
        words = (word for word in meanings if word.startswith(start) and word.isprintable())
        return [CompletionItem(word, help=one_line(meanings[word])) for word in words]

    return complete


def known_models() -> list[str]:
    """Tab asks no server, so of a server's models it knows those that have a role."""
    from omp.llm.catalog import Catalog

    settings = load_settings()
    chosen = (settings[role] for role in ROLES.values() if "/" in settings[role])
    return [*(model.selector for model in Catalog(settings).models), *chosen]


complete_model = completer(lambda _: known_models())


@completer
def complete_session(context: click.Context) -> Iterable[str]:
    from omp.agent.log import store

    return {session.id: session.title for session in store.summaries(find_project())}
