"""`/help`"""

from collections.abc import Callable, Collection

from omp.agent.command import Command
from omp.agent.session import SHELL_ESCAPE, Session
from omp.base.text import one_line
from omp.llm.messages import View

WIDEST_NAME = 23


def help_command(
    session: Callable[[], Session], keys: dict[str, str], hidden: Collection[str] = ()
) -> Command:
    async def show(_: str) -> None:
        commands = {
            _usage(command): command.help
            for name, command in session().commands().items()
            if name not in hidden
        }
        session().host.show(View("Commands", _listing(commands)))
        if keys:
            session().host.show(View("Keys", _listing(keys)))

    return Command("help", "List commands and keys" if keys else "List commands", show)


def _usage(command: Command) -> str:
    slash = "" if command.name == SHELL_ESCAPE else "/"
    return one_line(f"{slash}{command.name} {command.usage}")


def _listing(meanings: dict[str, str]) -> str:
    """Two columns. A long name gets a line of its own."""
    width = min(max(map(len, meanings)), WIDEST_NAME)
    lines = []
    for name, meaning in meanings.items():
        if len(name) > width:
            lines.append(name)
        lines.append(f"{name if len(name) <= width else '':{width}}  {one_line(meaning, 200)}")
    return "\n".join(lines)
