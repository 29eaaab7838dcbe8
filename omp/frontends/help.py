"""`/help`"""

from collections.abc import Collection, Iterable

from omp.agent.command import Command
from omp.agent.extension import Extension
from omp.agent.session import SHELL_ESCAPE, Session
from omp.base.text import one_line
from omp.llm.messages import View

WIDEST_NAME = 23


class Help(Extension):
    def __init__(self, session: Session, keys: dict[str, str], hidden: Collection[str] = ()) -> None:
        super().__init__(session.host)
        self._session, self._keys, self._hidden = session, keys, hidden

    def commands(self) -> Iterable[Command]:
        yield Command("help", "List commands and keys" if self._keys else "List commands", self._help)

    async def _help(self, _: str) -> None:
        commands = {
            one_line(f"{'' if name == SHELL_ESCAPE else '/'}{name} {command.usage}"): command.help
            for name, command in self._session.commands().items()
            if name not in self._hidden
        }
        self.host.show(View("Commands", _listing(commands)))
        if self._keys:
            self.host.show(View("Keys", _listing(self._keys)))


def _listing(meanings: dict[str, str]) -> str:
    """Two columns. A long name gets a line of its own."""
    width = min(max(map(len, meanings)), WIDEST_NAME)
    lines = []
    for name, meaning in meanings.items():
        if len(name) > width:
            lines.append(name)
        lines.append(f"{name if len(name) <= width else '':{width}}  {one_line(meaning, 200)}")
    return "\n".join(lines)
