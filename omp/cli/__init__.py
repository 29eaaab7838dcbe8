"""The command line. Each subcommand is the module of its name, imported only when it is used."""

from importlib import import_module

import click

from omp import __version__, startup

COMMANDS = ("chat", "config", "memory", "models", "sessions", "mcp", "acp", "trust", "doctor")


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        startup.import_msgspec()
        command: click.Command = getattr(import_module(f"omp.cli.{cmd_name}"), cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from omp.base.errors import did_you_mean

            ctx.fail(f"There is no command `{args[0]}`.{did_you_mean(args[0], COMMANDS)}")
        return super().resolve_command(ctx, args)


@click.group(
    cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, message="omp %(version)s")
def cli() -> None:
    """A terminal coding agent with long-term memory.

    Start with `omp chat`.
    """
