"""Slash commands from `commands/*.md`."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from omp.base.errors import OmpError
from omp.features.skills import placeholders
from omp.workspace.sources import frontmatter
from omp.workspace.sources.inventory import Inventory
from omp.workspace.sources.places import Folder


class Header(Struct, frozen=True):
    name: str | int = ""
    description: Any = ""
    argument_hint: Any = ""
    arguments: Any = ""
    hide: bool = False
    disable_model_invocation: bool = False
    hooks: Any = None
    disallowed_tools: Any = None

    def summary(self, body: str) -> str:
        return " ".join((_as_written(self.description) or body.partition("\n")[0].lstrip("# ")).split())

    @property
    def usage(self) -> str:
        return _as_written(self.argument_hint)

    @property
    def argument_names(self) -> list[str]:
        listed = self.arguments if isinstance(self.arguments, list) else str(self.arguments).split()
        return [str(each.get("name") if isinstance(each, dict) else each) for each in listed]

    @property
    def caveat(self) -> str:
        guards = {"`hooks`": self.hooks, "`disallowed-tools`": self.disallowed_tools}
        unheeded = " and ".join(key for key, value in guards.items() if value)
        return f"it is loaded without {unheeded}" if unheeded else ""


class Template(Struct, frozen=True):
    name: str
    help: str
    usage: str
    path: Path
    folder: Folder
    caveat: str

    def pieces(self, arguments: str, root: Path) -> list[tuple[str, bool]]:
        """The file is read again, so that an edit applies at once."""
        self.folder.check(self.path)
        header, body = frontmatter.read(self.path, Header)
        return placeholders.pieces(
            placeholders.with_folders(body, self.path.parent, root),
            arguments,
            header.argument_names,
            may_count_from_zero=self.folder.path.parent.name == ".claude",
        )


def load(folders: list[Folder], built_in: set[str], inventory: Inventory) -> dict[str, Template]:
    return inventory.collect(folders, partial(_command, built_in))


def command_name(text: str) -> str:
    """What can be typed after a slash."""
    return re.sub(r"[^\w:.-]+", "-", text.strip())


def _command(built_in: set[str], folder: Folder, path: Path) -> Template:
    name = command_name(":".join(folder.name_of(path)))
    header, body = frontmatter.read(path, Header)
    if not body:
        raise OmpError(f"{path}: it holds no prompt.")
    caveats = [header.caveat] if header.caveat else []
    if name in built_in:
        owner = "project" if folder.project else "user"
        caveats.append(f"/{name} is built in, so this one is /{owner}:{name}")
        name = f"{owner}:{name}"
    return Template(name, header.summary(body), header.usage, path, folder, "; ".join(caveats))


def _as_written(value: Any) -> str:
    """`argument-hint: [file]` is meant as text, though YAML takes it for a list."""
    return f"[{', '.join(map(str, value))}]" if isinstance(value, list) else str(value)
