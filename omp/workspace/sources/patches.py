"""What a call of `apply_patch` says of each file, for hooks and rules that were written for plain edits."""

import re

from msgspec import Struct


class Section(Struct):
    path: str
    creates: bool
    old: list[str] = []
    new: list[str] = []


def sections(patch: str) -> list[Section]:
    """The patch may be cut off anywhere. A file that moves has a section under each name."""
    found: list[Section] = []
    for line in patch.split("\n"):
        if header := re.match(r"\*\*\* (Add|Update|Delete) File:(.*)", line):
            found.append(Section(header[2].strip(), header[1] == "Add"))
        elif found and (move := re.match(r"\*\*\* Move to:(.*)", line)):
            found.append(Section(move[1].strip(), False, found[-1].old, found[-1].new))
        elif found and line.startswith("+"):
            found[-1].new.append(line[1:])
        elif found and line.startswith("-"):
            found[-1].old.append(line[1:])
    return found
