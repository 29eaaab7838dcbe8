"""The command line. Each subcommand is the module of its name, imported only when it is used."""

from importlib import import_module

import click

from omp.base.version import VERSION

COMMANDS = ("chat", "config", "memory", "models", "sessions", "mcp", "acp", "trust", "doctor")


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"omp.cli.{cmd_name}"), cmd_name)
        _summarise(command)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            from omp.cli.chat import chat

            if any(error.option_name in parameter.opts for parameter in chat.params):
                ctx.fail(f"{error.option_name} follows a command, as in `omp chat {error.option_name}`.")
            raise

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from omp.base.errors import did_you_mean

            hint = did_you_mean(args[0], COMMANDS) or " A prompt follows `omp chat`."
            ctx.fail(f"There is no command `{args[0]}`.{hint}")
        return super().resolve_command(ctx, args)


def _summarise(command: click.Command) -> None:
    """Lists of commands give each one's whole first sentence, which Click would cut short."""
    command.short_help = command.get_short_help_str(limit=200)
    for child in getattr(command, "commands", {}).values():
        _summarise(child)


@click.group(
    cls=LazyGroup,
    short_help="A terminal coding agent with long-term memory.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(VERSION, message="omp %(version)s")
def cli() -> None:
    """A terminal coding agent with long-term memory.

    Start with `omp chat`.
    """
