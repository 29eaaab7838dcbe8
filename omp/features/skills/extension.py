"""Skills, Markdown slash commands and `/init`: prompts that users keep in files."""

from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omp.agent.command import Command, Prompt
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.tool import Tool
from omp.base import paths
from omp.base.text import prompt_beside
from omp.llm.messages import UserMessage
from omp.workspace.sources import frontmatter
from omp.workspace.sources.frontmatter import Folder

if TYPE_CHECKING:
    from omp.features.skills.library import Library

OTHER_TOOLS = (".agents", ".claude")


class SkillTool(Extension):
    """Lets the model load skills. They are read when first needed, so that they never delay the prompt."""

    def __init__(self, host: Host, library: "Callable[[], Library | None]") -> None:
        super().__init__(host)
        self._library = library

    def for_helper(self, host: Host) -> Extension:
        """There a model writes the prompts, and the skills that only the user may invoke are not for it."""
        return SkillTool(host, self._library)

    def prompt(self) -> str:
        library = self._library()
        return library.listing if library and self.host.options.allows("skill") else ""

    def tools(self) -> Iterable[Tool[Any]]:
        library = self._library()
        return library.tools if library else ()

    def readable(self) -> Iterable[Path]:
        library = self._library()
        return library.own_folders if library else ()


class Skills(SkillTool):
    def __init__(self, host: Host) -> None:
        super().__init__(host, cache(self._load_library))
        self._file_commands: list[Command] | None = None

    async def ready(self) -> None:
        list(self.commands())  # so that bad files are named even if no command is typed

    def commands(self) -> Iterable[Command]:
        yield Command("init", "Draft an AGENTS.md for this project", _init, "[NOTES]")
        if self._file_commands is None:
            self._file_commands = []  # loading them asks the host which names are taken
            self._file_commands = self._load_file_commands()
        yield from self._file_commands
        if library := self._library():
            yield from library.commands()

    def on_prompt(self, message: UserMessage) -> UserMessage:
        library = self._library()
        return library.attach_mentioned(message) if library else message

    def _load_library(self) -> "Library | None":
        if not (folders := self._skill_folders()):
            return None
        from omp.features.skills.library import Library

        return Library(self.host, folders)

    def _load_file_commands(self) -> list[Command]:
        host = self.host
        if not (folders := frontmatter.folders(host.settings.project, "commands", *OTHER_TOOLS)):
            return []
        from omp.features.skills import templates

        return templates.load(folders, set(host.commands()), host.warn)

    def _skill_folders(self) -> list[Folder]:
        settings = self.host.settings
        more = []
        if not (paths.home() / "skills").is_dir():
            more.append(paths.original_home() / "skills")
        more += self.host.source_folders("skills")
        usual = frontmatter.folders(settings.project, "skills", *OTHER_TOOLS)
        return usual + [Folder(path) for path in more if path.is_dir()]


async def _init(_: str) -> Prompt:
    return Prompt(prompt_beside(__file__, "init"))
