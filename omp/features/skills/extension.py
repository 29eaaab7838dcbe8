"""Skills, Markdown slash commands, `/init` and `/review`: prompts that are kept in files."""

import re
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from omp.agent.command import Command, Prompt
from omp.agent.events import Outcome
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.log.entries import CustomEntry
from omp.agent.tool import Tool
from omp.base import paths
from omp.base.project import Project
from omp.base.text import prompt_beside
from omp.llm.messages import Message, Text, ToolResult, UserMessage, text_of
from omp.workspace.sources import places
from omp.workspace.sources.places import Folder, home_of

if TYPE_CHECKING:
    from omp.features.skills.inclusions import Pieces
    from omp.features.skills.library import Library
    from omp.features.skills.templates import Template

OTHER_TOOLS = (".agents", ".claude", ".cursor", ".codex")
LOADED = "loaded_skills"
PROMPTS = {
    "init": ("Draft an AGENTS.md for this project", "[NOTES]"),
    "review": ("Review the uncommitted work, or all since a branch or commit", "[BASE]"),
}
"""The built-in prompts, each with its help and usage. A file of the same name takes its place."""


def skill_folders(project: Project, more: Iterable[Path] = ()) -> list[Folder]:
    inherited = [] if (paths.home() / "skills").is_dir() else [paths.original_home() / "skills"]
    usual = places.folders(project, "skills", *OTHER_TOOLS)
    return usual + [Folder(path) for path in (*inherited, *more) if path.is_dir()]


def command_folders(project: Project) -> list[Folder]:
    of_codex = home_of(".codex") / "prompts"
    usual = places.folders(project, "commands", *OTHER_TOOLS)
    return [*usual, Folder(of_codex)] if of_codex.is_dir() else usual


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

    async def before_cut(self) -> str:
        """A summary would keep the gist of a skill, and lose the steps that are still to be followed."""
        loaded: dict[str, str] = dict(self.host.recorded(LOADED) or {})
        for message in self.host.log.messages:
            loaded |= _skills_in(message)
        if not loaded:
            return ""
        self.host.record(CustomEntry(LOADED, loaded))
        names = ", ".join(loaded)
        heading = (
            f"These skills were loaded: {names}. If one that you still need is cut short, load it again."
        )
        return "\n".join([heading, *loaded.values()])


class Skills(SkillTool):
    def __init__(self, host: Host) -> None:
        super().__init__(host, cache(self._load_library))
        self._file_commands: dict[str, Command] | None = None
        self._unfinished: dict[str, Pieces] = {}
        """Prompts that still lack what they include, by the attachment that stands for them in the queue."""
        self._due: list[tuple[Pieces, str]] = []

    async def ready(self) -> None:
        list(self.commands())  # so that bad files are named even if no command is typed

    def commands(self) -> Iterable[Command]:
        if self._file_commands is None:
            self._file_commands = {}  # loading them asks the host which names are taken
            self._file_commands = self._load_file_commands()
        for name, (help, usage) in PROMPTS.items():
            if name not in self._file_commands:
                yield Command(name, help, partial(_built_in, name), usage)
        yield from self._file_commands.values()
        if library := self._library():
            yield from library.commands()

    def on_prompt(self, message: UserMessage) -> UserMessage:
        if pieces := self._unfinished.get(text_of(message.content[1:2])):
            self._due.append((pieces, message.typed))
            message = replace(message, content=(message.content[0], *message.content[2:]))
        library = self._library()
        return library.attach_mentioned(message) if library else message

    async def before_request(self) -> None:
        """What a prompt includes is fetched within the run, where Esc stops it and `/undo` covers it."""
        due = self._due
        self._due = []
        for pieces, typed in due:
            from omp.features.skills import inclusions

            self.host.record(await inclusions.gathered(self.host, pieces, typed))

    async def after_run(self, outcome: Outcome) -> None:
        self._due = []  # a hook may have refused the prompt

    async def _run_file(self, template: "Template", arguments: str) -> Prompt:
        from omp.features.skills import inclusions

        pieces = template.pieces(arguments, self.host.project.root)
        text = "".join(f"!`{piece}`" if runs else piece for piece, runs in pieces).strip()
        if any(runs for _, runs in pieces) or inclusions.mentioned_files(self.host, pieces):
            self._unfinished[text] = pieces
        return Prompt(text)

    def _load_library(self) -> "Library | None":
        if not (folders := skill_folders(self.host.settings.project, self.host.source_folders("skills"))):
            return None
        from omp.features.skills.library import Library

        return Library(self.host, folders)

    def _load_file_commands(self) -> dict[str, Command]:
        host = self.host
        if not (folders := command_folders(host.settings.project)):
            return {}
        from omp.features.skills import templates
        from omp.workspace.sources.inventory import Inventory

        found = templates.load(folders, set(host.commands()) - set(PROMPTS), Inventory(host.warn))
        return {name: Command(name, t.help, partial(self._run_file, t), t.usage) for name, t in found.items()}


def _skills_in(message: Message) -> dict[str, str]:
    """The instructions that the user attached or the model loaded, by name."""
    if isinstance(message, UserMessage):
        blocks = message.content[1:]
    elif isinstance(message, ToolResult) and message.tool_name == "skill":
        blocks = message.content
    else:
        return {}
    texts = (block.text for block in blocks if isinstance(block, Text))
    return {opening[1]: text for text in texts if (opening := re.match(r'<skill name="(.*)">\n', text))}


async def _built_in(name: str, _: str) -> Prompt:
    return Prompt(prompt_beside(__file__, name))
