"""Moving between sessions, and between the branches of one."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from omp.agent.command import Command, Switch
from omp.agent.extension import Extension
from omp.agent.frontend import Option, Question
from omp.agent.host import Host
from omp.agent.log import store
from omp.agent.log.entries import TitleChange
from omp.agent.log.reader import damage_report
from omp.base.errors import OmpError
from omp.llm.messages import UserMessage

SESSIONS_IN_PICKER = 1000


class History(Extension):
    def for_helper(self, host: Host) -> Extension | None:
        return None

    async def start(self) -> None:
        if damaged := self.host.log.damaged_lines:
            self.host.warn(damage_report(damaged))

    def on_prompt(self, message: UserMessage) -> UserMessage:
        if path := self.host.log.path:
            store.mark_latest(self.host.project, path)
        return message

    def commands(self) -> Iterable[Command]:
        yield Command("new", "Start a new session", self._new, exclusive=True)
        yield Command(
            "resume", "Go on with an earlier session", self._resume, "[ID]", self._ids, exclusive=True
        )
        yield Command("name", "Name this session", self._name, "[TITLE]")
        yield Command("fork", "Go on in a copy of this session", self._fork, "[TITLE]", exclusive=True)
        yield Command(
            "tree", "Show the conversation's branches, and go to one", self._tree, "[N]", exclusive=True
        )

    async def _new(self, _: str) -> Switch:
        return Switch(None)

    async def _resume(self, reference: str) -> Switch | None:
        if reference:
            return Switch(store.find(reference.strip(), self.host.project))
        options = tuple(
            Option(other.path, f"{datetime.fromtimestamp(other.modified):%Y-%m-%d %H:%M}  {other.title}")
            for other in self._others()
        )
        if not options:
            raise OmpError("This project has no earlier sessions.")
        answer = await self.host.ask(Question("Resume which session?", options))
        return Switch(Path(answer.key)) if answer else None

    async def _name(self, title: str) -> None:
        from omp.agent.log import upkeep

        log = self.host.log
        if title := upkeep.as_title(title):
            log.append(TitleChange(title))
        elif log.path and log.path.exists():
            title = store.summarise(log.path).title
        elif named := log.latest(TitleChange):
            title = named.title
        self.host.inform(f"This session is called “{title}”." if title else "This session has no name yet.")

    async def _fork(self, title: str) -> Switch:
        from omp.agent.log import upkeep
        from omp.agent.log.copies import fork

        path = self.host.log.path
        if path is None or not path.exists():
            raise OmpError("There is no saved conversation to fork.")
        title = upkeep.as_title(title or f"Fork of {store.summarise(path).title}")
        copy = fork(path, self.host.cwd, store.folder_for(self.host.project), title)
        self.host.inform(
            f"Forked as {store.session_id(copy)[-12:]}; {self.host.log.id[-12:]} stays as it is."
        )
        return Switch(copy)

    async def _tree(self, number: str) -> None:
        from omp.features.history.tree import navigate

        await navigate(self.host, number.strip())

    def _ids(self, before: str) -> Iterable[str]:
        return {} if before else {other.id: other.title for other in self._others()}

    def _others(self) -> list[store.Summary]:
        own = str(self.host.log.path)
        others = [other for other in store.summaries(self.host.project) if other.path != own]
        return others[:SESSIONS_IN_PICKER]
