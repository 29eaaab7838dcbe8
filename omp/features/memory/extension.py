"""Keeps the backend that the settings name attached to the session. With `off`, nothing else is imported."""

from asyncio import Lock
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omp.agent.command import Command
from omp.agent.events import Outcome
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.log.entries import CustomEntry
from omp.agent.tool import Tool
from omp.base.errors import OmpError
from omp.base.settings.layers import Settings
from omp.features.memory.marks import BACKEND_MARK
from omp.features.memory.settings import BACKEND, VERBS
from omp.llm.messages import UserMessage

if TYPE_CHECKING:
    from omp.features.memory.attachment import Attachment


class Memory(Extension):
    attachment: "Attachment | None" = None
    _configuration: list[Any] | None = None

    def __init__(self, host: Host, *, follows_conversation: bool = True) -> None:
        super().__init__(host)
        self._follows_conversation = follows_conversation
        self._switching = Lock()

    def for_helper(self, host: Host) -> Extension:
        """It has the tools and the rules, but nothing is recalled for it unasked, or learned from it."""
        return Memory(host, follows_conversation=False)

    def readable(self) -> Iterable[Path]:
        folder = self.attachment and self.attachment.backend.folder
        return [folder] if folder else []

    def source_folders(self, kind: str) -> Iterable[Path]:
        settings = self.host.settings
        if kind == "skills" and settings[BACKEND] == "local":
            return [settings.project.state("memories") / "skills"]
        return []

    async def start(self) -> None:
        await self.follow_settings()

    async def follow_settings(self) -> None:
        """If memory's settings changed, let the old backend save its work, and attach the new one."""
        async with self._switching:
            host = self.host
            name = host.settings[BACKEND]
            configuration = _configuration(host.settings)
            if configuration == self._configuration:
                return
            await self.close()
            is_switch = self._configuration is not None
            self._configuration = configuration
            if self._mark_backend() or is_switch:  # a session may be resumed with another backend
                from omp.features.memory import withdrawal

                withdrawal.withdraw_all(host)
            if name != "off":
                from omp.features.memory.attachment import Attachment

                self.attachment = Attachment(
                    host, is_switch=is_switch, follows_conversation=self._follows_conversation
                )

    def on_prompt(self, message: UserMessage) -> UserMessage:
        self._mark_backend()  # a prompt typed after a switch is none of the old backend's business
        return message

    def tools(self) -> Iterable[Tool[Any]]:
        return self.attachment.tools if self.attachment else ()

    def prompt(self) -> str:
        return self.attachment.prompt() if self.attachment else ""

    def commands(self) -> Iterable[Command]:
        yield Command(
            "memory", "Search, change or switch long-term memory", self._run, "[COMMAND]", _complete
        )

    async def before_request(self) -> None:
        try:
            await self.follow_settings()
        except OmpError as error:
            self.host.warn(f"{error} This session goes on without memory.")
        if self.attachment:
            await self.attachment.before_request()

    async def after_run(self, outcome: Outcome) -> None:
        if self.attachment:
            self.attachment.save_conversation()
            await self.attachment.save_fixes(run_ended=True)

    async def before_cut(self) -> str:
        return self.attachment.before_cut() if self.attachment else ""

    async def close(self) -> None:
        attachment = self.attachment
        self.attachment = None
        if attachment:
            await attachment.close()

    def _mark_backend(self) -> bool:
        """Return whether the log named another one."""
        name = self.host.settings[BACKEND]
        is_new = name != (self.host.log.recorded(BACKEND_MARK) or "off")
        if is_new:
            self.host.record(CustomEntry(BACKEND_MARK, name))
        return is_new

    async def _run(self, line: str) -> None:
        from omp.features.memory import slash

        await slash.run(self, line)


def _configuration(settings: Settings) -> list[Any]:
    """The values that the backend was opened with."""
    name = settings[BACKEND]
    if name == "off":
        return []
    return [
        settings[setting]
        for key, setting in settings.schema.items()
        if key.startswith(("memory.", f"{name}."))
    ]


def _complete(before: str) -> Iterable[str]:
    if before == "backend":
        return BACKEND.choices
    return () if before else VERBS
