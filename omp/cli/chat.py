"""`omp chat`"""

import re
import sys
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click
import msgspec

from omp.agent.settings import APPROVAL_MODE
from omp.base import jsonio
from omp.base.errors import OmpError
from omp.base.project import find_project
from omp.base.text import clean
from omp.cli.common import complete_model, complete_session, read_input, remark
from omp.llm.settings import THINKING

if TYPE_CHECKING:
    from omp.frontends.launch import Launch

MAX_STDIN_BYTES = 16 << 20
MAX_SCHEMA_BYTES = 1 << 20
UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}
PICK = ""  # `--resume` without a value


def _seconds(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,7}(?:\.\d+)?|\.\d+) ?([smh]?)", text.strip().lower())
    if match is None or not float(match[1]):
        raise click.BadParameter(f"{text!r} is not a time such as 90, 10m or 2h.")
    return float(match[1]) * UNIT_SECONDS[match[2]]


@click.command()
@click.argument("words", metavar="[PROMPT]", nargs=-1)
@click.option("-p", "--print", "print_mode", is_flag=True, help="Run the prompt, print the answer and exit.")
@click.option("-c", "--continue", "latest", is_flag=True, help="Go on with this project's latest session.")
@click.option(
    "-r",
    "--resume",
    metavar="[ID|PATH]",
    is_flag=False,
    flag_value=PICK,
    shell_complete=complete_session,
    help="Go on with a session; without a value, pick one.",
)
@click.option(
    "-m", "--model", default="", metavar="SELECTOR", shell_complete=complete_model, help="The model."
)
@click.option("--thinking", type=click.Choice(THINKING.choices), metavar="LEVEL", help=THINKING.help)
@click.option("--approval-mode", type=click.Choice(APPROVAL_MODE.choices), help=APPROVAL_MODE.help)
@click.option("--plan", is_flag=True, help="Start in read-only plan mode.")
@click.option("--advisor", is_flag=True, help="Have a second model review the work.")
@click.option("--json", "as_json", is_flag=True, help="Like --print, but write one JSON event a line.")
@click.option("--no-session", is_flag=True, help="Save no transcript.")
@click.option("--max-turns", type=click.IntRange(min=1), metavar="N", help="Stop a run after N replies.")
@click.option(
    "--max-time",
    "max_seconds",
    callback=_seconds,
    metavar="TIME",
    help="Stop a run after this long: 90, 10m or 2h.",
)
@click.option("--max-cost", type=click.FloatRange(min=0), metavar="USD", help="Stop at this cost.")
@click.option(
    "--raw-sse", type=click.Path(dir_okay=False), metavar="FILE", help="Write each wire frame to FILE."
)
@click.option("--tools", metavar="NAMES", help="Offer only these tools, as in read,grep,glob.")
@click.option(
    "--add-dir",
    "added",
    multiple=True,
    type=click.Path(exists=True, file_okay=False),
    metavar="FOLDER",
    help="Work in this folder as in the project. May be repeated.",
)
@click.option(
    "--append-system-prompt", "instructions", default="", metavar="TEXT", help="Add to the system prompt."
)
@click.option(
    "--output-schema",
    "schema_file",
    type=click.File("rb"),
    metavar="FILE",
    help="Like --print, but the answer is JSON that fits this JSON Schema.",
)
def chat(
    words: tuple[str, ...],
    print_mode: bool,
    latest: bool,
    resume: str | None,
    thinking: str | None,
    approval_mode: str | None,
    advisor: bool,
    as_json: bool,
    no_session: bool,
    max_cost: float | None,
    raw_sse: str | None,
    tools: str | None,
    added: tuple[str, ...],
    instructions: str,
    schema_file: IO[bytes] | None,
    **passed_on: Any,
) -> int:
    """Work with the agent in this project.

    Without a terminal this acts as --print. Piped input is attached to PROMPT.
    """
    from omp.agent.options import Options, real_folder
    from omp.frontends.launch import Launch

    interactive = not (print_mode or as_json or schema_file) and sys.stdin.isatty() and sys.stdout.isatty()
    if max_cost is not None and not max_cost >= 0:  # NaN passes a range check
        raise click.UsageError("--max-cost must be a number of dollars.")
    if latest and resume is not None:
        raise click.UsageError("Give either --continue or --resume.")
    if resume == PICK and not interactive:
        raise click.UsageError("Without a terminal, --resume needs an id from `omp sessions list`.")
    flags = {THINKING.key: thinking, APPROVAL_MODE.key: approval_mode, "advisor.enabled": advisor}
    options = Options(
        cwd=Path.cwd(),
        resume=_session_file(latest, resume),
        save=not no_session,
        added_folders=tuple(map(real_folder, added)),
        tools=None if tools is None else frozenset(tools.replace(",", " ").lower().split()),
        instructions=clean(instructions),
        output_schema=_read_schema(schema_file) if schema_file else None,
        **passed_on,
    )
    launch = Launch(options, {key: value for key, value in flags.items() if value}, max_cost, raw_sse)
    prompt = " ".join(words)
    if interactive:
        return _converse(launch, prompt, pick=resume == PICK)
    from omp.frontends import oneshot

    texts = [text for text in (prompt, _piped_input(bool(prompt))) if text.strip()]
    if not texts:
        raise click.UsageError("There is no prompt. Give one as an argument or on standard input.")
    return oneshot.run(launch, *texts, as_json=as_json)


def _converse(launch: "Launch", prompt: str, *, pick: bool) -> int:
    from omp.cli.trust import offer_trust
    from omp.frontends import repl

    offer_trust()
    try:
        return repl.run(launch, prompt, pick=pick)
    except OmpError as error:
        from omp.llm.catalog import NoModel  # not before: the prompt must not wait for it

        if not isinstance(error, NoModel):
            raise
    from omp.cli.firstrun import guided_set_up

    with guided_set_up():
        return repl.run(launch, prompt, pick=pick)


def _read_schema(file: IO[bytes]) -> dict[str, Any]:
    data = read_input(file, MAX_SCHEMA_BYTES)
    try:
        schema = jsonio.loads(data)
    except msgspec.DecodeError as error:
        raise OmpError(f"{file.name} is not valid JSON: {error}.") from None
    if not isinstance(schema, dict):
        raise OmpError(f'{file.name} must hold a JSON Schema, such as {{"type": "object"}}.')
    return schema


def _session_file(latest: bool, reference: str | None) -> Path | None:
    from omp.agent.log import store

    if reference:
        return store.find(reference, find_project())
    found = store.latest(find_project()) if latest else None
    if latest and not found:
        remark("This project has no session yet, so a new one starts.")
    return found


def _piped_input(has_prompt: bool) -> str:
    from select import select

    if sys.stdin is None or sys.stdin.isatty():
        return ""
    if has_prompt and not select([sys.stdin], [], [], 3)[0]:
        remark("Waiting for standard input to end. If there is none, add `< /dev/null`.")
    data = read_input(sys.stdin.buffer, MAX_STDIN_BYTES, "Name the file in the prompt instead.")
    return data.decode("utf-8-sig", "replace").rstrip()
