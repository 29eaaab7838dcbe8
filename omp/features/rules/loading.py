"""Reading folders of rules."""

from pathlib import Path

from omp.base.settings.layers import Settings
from omp.features.rules import rule
from omp.features.rules.rule import Rule
from omp.features.rules.settings import DISABLED_RULES
from omp.workspace.sources.inventory import Inventory, Unused
from omp.workspace.sources.places import Folder


def load(settings: Settings, folders: list[Folder], inventory: Inventory) -> dict[str, Rule]:
    """By name, which includes the subfolders on the way. The strongest folder wins."""
    return inventory.collect(folders, _read, lambda f: f.files(".md", ".mdc"), settings[DISABLED_RULES])


def load_nested(
    settings: Settings, folders: list[Folder], inventory: Inventory, subfolder: str, working_there: bool
) -> dict[str, Rule]:
    found = load(settings, folders, inventory).values()
    scoped = (rule.within(each, subfolder, working_there=working_there) for each in found)
    return {each.name: each for each in scoped}


def _read(folder: Folder, path: Path) -> Rule:
    found = rule.read(path, "/".join(folder.name_of(path)))
    if found.trigger == "none":
        raise Unused("it has `alwaysApply: false` and nothing else, so it applies when you attach it with @")
    return found
