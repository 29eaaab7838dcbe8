"""The skills that a session knows: listed briefly, and loaded when the user or the model asks."""

import re
from collections.abc import Iterable
from functools import cached_property, partial
from pathlib import Path

import msgspec
from msgspec import Struct

from omp.agent.command import Command, Prompt
from omp.agent.host import Host
from omp.agent.tool import Arguments, Output, Tool, ToolContext
from omp.base import secrets
from omp.base.errors import OmpError, did_you_mean
from omp.base.reporting import explain
from omp.base.settings.layers import Settings
from omp.base.text import clean, count, one_line
from omp.features.skills import placeholders
from omp.features.skills.settings import IGNORED_SKILLS
from omp.features.skills.templates import Header, command_name
from omp.llm.messages import Text, UserMessage
from omp.workspace.sources import frontmatter
from omp.workspace.sources.inventory import Inventory
from omp.workspace.sources.places import Folder

LISTING_BYTES = 1500
DESCRIPTION_WIDTHS = (1024, 300, 200, 140, 100, 70, 50)
MAX_MATCHES = 10


class Skill(Struct, frozen=True):
    name: str
    description: str
    usage: str
    hidden: bool
    """Only the user may invoke it."""
    path: Path
    folder: Folder
    caveat: str = ""

    def instructions(self, root: Path, arguments: str = "") -> str:
        self.folder.check(self.path)
        header, body = frontmatter.read(self.path, Header)
        body = placeholders.with_folders(body, self.path.parent, root)
        body = placeholders.in_skill(body, arguments, header.argument_names)
        opening = f'<skill name="{self.name}">\nIts paths are relative to {self.path.parent}.'
        if header.caveat:
            opening += f" Tell the user that {header.caveat}, so any guard that it promises is not in force."
        if re.search(placeholders.SHELL, body):
            opening += " A command marked with ! stands for its output: run it first."
        return clean(f"{opening}\n\n{body}\n</skill>")

    def relevance(self, words: set[str]) -> int:
        in_name = sum(word in self.name.lower() for word in words)
        return 2 * in_name + sum(word in self.description.lower() for word in words)

    def line(self, width: int) -> str:
        return f"- {self.name}: {one_line(self.description, width)}"


def load(settings: Settings, folders: list[Folder], inventory: Inventory) -> dict[str, Skill]:
    ignored = settings[IGNORED_SKILLS]
    return inventory.collect(folders, _read, lambda folder: folder.files(marker="skill.md"), ignored)


class Library:
    def __init__(self, host: Host, folders: list[Folder]) -> None:
        self._host = host
        self._skills = load(host.settings, folders, Inventory(host.warn))
        self.own_folders = [skill.path.parent for skill in self._skills.values() if not skill.folder.project]
        """Those of the user's skills, which lie outside the project."""
        self._offered = {name: skill for name, skill in self._skills.items() if not skill.hidden}
        self.tools = [LoadSkill(self._offered, host.project.root)] if self._offered else []

    @cached_property
    def listing(self) -> str:
        if not self.tools:
            return ""
        skills = _fitted(list(self._offered.values()))
        return secrets.mask(f"When a task fits one of these skills, load it first with `skill`.\n{skills}")

    def commands(self) -> Iterable[Command]:
        for skill in self._skills.values():
            yield Command(f"skill:{skill.name}", skill.description, partial(self._invoke, skill), skill.usage)

    def attach_mentioned(self, message: UserMessage) -> UserMessage:
        """`/skill:name` also works in the middle of a sentence."""
        first, *others = message.typed.split() or [""]
        mentions = dict.fromkeys(word.rstrip(".,;:!?)") for word in others if word.startswith("/skill:"))
        attached = []
        for mention in mentions:
            if mention != first and (skill := self._skills.get(mention.removeprefix("/skill:"))):
                try:
                    attached.append(Text(skill.instructions(self._host.project.root)))
                except (OmpError, OSError) as error:
                    self._host.warn(f"Skipped {explain(error)}")
        return msgspec.structs.replace(message, content=(*message.content, *attached))

    async def _invoke(self, skill: Skill, arguments: str) -> Prompt:
        if skill.caveat:
            self._host.warn(f"{skill.name}: {skill.caveat}.")
        return Prompt(skill.instructions(self._host.project.root, arguments))


class SkillArguments(Arguments, frozen=True):
    name: str


class LoadSkill(Tool[SkillArguments]):
    name = "skill"
    description = "Load a skill's instructions by name. Other words search all skills."
    tier = "read"

    def __init__(self, skills: dict[str, Skill], root: Path) -> None:
        self._skills = skills
        self._root = root

    def subject(self, arguments: SkillArguments) -> str:
        return arguments.name

    async def run(self, arguments: SkillArguments, context: ToolContext) -> Output:
        if skill := self._skills.get(arguments.name.strip()):
            return Output(skill.instructions(self._root), "loaded")
        words = set(re.findall(r"[^\W_]{2,}", arguments.name.lower()))
        scores = {name: skill.relevance(words) for name, skill in self._skills.items()}
        best = sorted(filter(scores.get, scores), key=lambda name: -scores[name])[:MAX_MATCHES]
        if not best:
            raise OmpError(f"No skill matches.{did_you_mean(arguments.name, self._skills)}")
        lines = "\n".join(self._skills[name].line(300) for name in best)
        return Output(f"Load one of these by its name:\n{lines}", count(len(best), "match", "matches"))


def _read(folder: Folder, path: Path) -> Skill:
    header, body = frontmatter.read(path, Header)
    if not (description := header.summary(body)):
        raise OmpError(f"{path}: it holds neither a description nor instructions.")
    name = command_name(str(header.name).strip() or path.parent.name)
    hidden = header.hide or header.disable_model_invocation
    return Skill(name, description, header.usage, hidden, path, folder, header.caveat)


def _fitted(skills: list[Skill]) -> str:
    """The fullest listing within the budget: descriptions shrink, then go, and last the names are cut."""
    for width in DESCRIPTION_WIDTHS:
        listing = "\n".join(skill.line(width) for skill in skills)
        if len(listing.encode()) <= LISTING_BYTES:
            return listing
    names = ", ".join(skill.name for skill in skills).encode()
    if len(names) > LISTING_BYTES:
        names = names[:LISTING_BYTES].rpartition(b", ")[0] + b", ..."
    return f"There are {len(skills)}; search them by keywords for descriptions. {names.decode()}"
