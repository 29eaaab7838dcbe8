"""Skills, Markdown slash commands and `/init`: prompts that users keep in files."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from omp.agent.command import Command, Prompt
from omp.agent.extension import Extension
from omp.agent.tool import Tool
from omp.base import frontmatter, paths
from omp.base.frontmatter import Folder
from omp.base.settings.schema import memory
from omp.base.text import prompt_beside
from omp.llm.messages import UserMessage

if TYPE_CHECKING:
    from omp.features.skills.library import Library

OTHER_TOOLS = (".agents", ".claude")


class Skills(Extension):
    """Files are read when first needed, so that no number of them delays the prompt."""

    async def ready(self) -> None:
        if not self.host.options.parent:
            list(self.commands())  # so that bad files are named even if no command is typed

    def prompt(self) -> str:
        return self._library.listing if self._library else ""

    def tools(self) -> Iterable[Tool[Any]]:
        return self._library.tools if self._library else ()

    def commands(self) -> Iterable[Command]:
        yield Command("init", "Draft an AGENTS.md for this project", _init, "[NOTES]")
        yield from self._file_commands
        yield from self._library.commands() if self._library else ()

    def on_prompt(self, message: UserMessage) -> UserMessage:
        return self._library.attach_mentioned(message) if self._library else message

    @cached_property
    def _library(self) -> "Library | None":
        if not (folders := self._skill_folders()):
            return None
        from omp.features.skills.library import Library

        return Library(self.host, folders)

    @cached_property
    def _file_commands(self) -> list[Command]:
        host = self.host
        if not (folders := frontmatter.folders(host.settings.project, "commands", *OTHER_TOOLS)):
            return []
        from omp.features.skills import templates

        taken = {
            command.name for other in host.extensions if other is not self for command in other.commands()
        }
        return templates.load(folders, {*taken, "init"}, host.warn)

    def _skill_folders(self) -> list[Folder]:
        settings = self.host.settings
        more = []
        if not (paths.home() / "skills").is_dir():
            more.append(paths.original_home() / "skills")
        if settings[memory.BACKEND] == "local":
            more.append(settings.project.state("memories") / "skills")
        usual = frontmatter.folders(settings.project, "skills", *OTHER_TOOLS)
        return usual + [Folder(path) for path in more if path.is_dir()]


async def _init(_: str) -> Prompt:
    return Prompt(prompt_beside(__file__, "init"))
