"""Write the man pages and reference pages; with --check, fail if any is stale."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click
from click_man.core import generate_man_page

from omp import __version__
from omp.api.settings import SCHEMA
from omp.base.settings.setting import as_text
from omp.cli import cli

ROOT = Path(__file__).resolve().parent.parent
GENERATED = "<!-- Written by `make generate`. -->"
MAN_FILES = """.SH FILES
.TP
.I ~/.omp/
Settings (config.yml), models, keys, sessions and memories. OMP_HOME names another folder.
.TP
.I .omp/
A project's own settings, skills, rules, commands and agents.
.SH EXIT STATUS
0 for success, 1 for failure, 2 for a wrong command line, and 130 when interrupted."""


def contexts(
    command: click.Command, name: str, parent: click.Context | None = None
) -> Iterator[click.Context]:
    context = click.Context(command, parent, name, terminal_width=100, **command.context_settings)
    yield context
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from contexts(command.get_command(context, child), child, context)


def man_pages() -> Iterator[tuple[str, str]]:
    for context in contexts(cli, "omp"):
        title, rest = generate_man_page(context, __version__).split("\n", 1)
        name = context.command_path.replace(" ", "-")
        undated = f'.TH "{name.upper()}" "1" "" "omp {__version__}" "omp manual"'
        assert title.startswith(".TH")
        # click-man's own list misses lazy commands, and misnames their pages.
        body = rest.partition(".SH COMMANDS")[0].rstrip()
        yield f"man/{name}.1", "\n".join([undated, body, *related_pages(context), ""])


def related_pages(context: click.Context) -> Iterator[str]:
    def reference(command_path: str) -> str:
        return ".BR " + command_path.replace(" ", "\\-") + " (1)"

    if isinstance(group := context.command, click.Group):
        yield ".SH COMMANDS"
        for name in group.list_commands(context):
            summary = group.get_command(context, name).short_help
            yield from (".TP", reference(f"{context.command_path} {name}"), summary)
    yield from (".SH SEE ALSO", reference(context.parent.command_path)) if context.parent else (MAN_FILES,)


def command_reference() -> str:
    sections = (f"## {c.command_path}\n\n```text\n{c.get_help()}\n```\n" for c in contexts(cli, "omp"))
    return f"# Commands\n\n{GENERATED}\n\n" + "\n".join(sections)


def settings_reference() -> str:
    lines = [
        f"# Settings\n\n{GENERATED}\n",
        "[Configuration](configuration.md) has the layers. A project may set † keys without trust.\n",
        "| Key | Type | Default | Environment | Meaning |",
        "|---|---|---|---|---|",
    ]
    for key, setting in SCHEMA.items():
        default = f"`{as_text(setting.default)}`" if setting.default != "" else ""
        cells = (
            f"`{key}`" + " †" * setting.shareable,
            setting.type_name,
            default,
            f"`{setting.env}`",
            setting.help,
        )
        lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(lines) + "\n"


def main() -> None:
    pages = {"docs/commands.md": command_reference(), "docs/settings.md": settings_reference()}
    wanted = {ROOT / name: text for name, text in (*man_pages(), *pages.items())}
    extra = set(ROOT.glob("man/*")) - set(wanted)
    stale = {path for path, text in wanted.items() if not path.exists() or path.read_text() != text}
    if "--check" in sys.argv and (stale or extra):
        names = ", ".join(sorted(str(path.relative_to(ROOT)) for path in stale | extra))
        sys.exit(f"Stale: {names}. Run `make generate`.")
    for path in extra:
        path.unlink()
    for path in stale:
        path.write_text(wanted[path])


if __name__ == "__main__":
    main()
