"""Which files a command would look at, given where it runs."""

import glob
import os
import re
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from omp.base import paths
from omp.workspace.running.shell.parse import Part, Word, parse
from omp.workspace.running.shell.programs import reading

MAX_INSPECTED_FILES = 20_000
_NOT_THE_USERS = {".git", "node_modules", ".venv", "venv", "__pycache__"}


def is_read_only(command: str, cwd: Path) -> bool:
    script = parse(command)
    harmless = (is_cd(part) or files_read(part, cwd) is not None for part in script.parts)
    return script.understood and not script.writes and all(harmless)


def is_cd(part: Part) -> bool:
    """A `cd` to a place that its text tells."""
    words = part.words
    if len(words) != 2 or words[0].text != "cd" or part.altered:
        return False
    return not (words[1].is_pattern or words[1].text.startswith("-") or os.environ.get("CDPATH"))


def expand(word: Word, cwd: Path) -> list[str]:
    """The words that the shell would make of this one."""
    if not word.is_pattern:
        return [word.text]
    text = os.path.expanduser(word.text)
    # Python and bash disagree about character classes, so those stand for any text here.
    pattern = re.sub(r"(\[[^/]*\]|\*)+", "*", text)
    found = sorted(islice(glob.iglob(pattern, root_dir=cwd), MAX_INSPECTED_FILES)) or [text]
    # Before version 5.2, bash lets `.*` match `..`, which may lead anywhere.
    climbs = any(name[:1] == "." and name != ".." and fnmatchcase("..", name) for name in pattern.split("/"))
    return [*found, "/"] if climbs else found


def locate(name: str, cwd: Path) -> Path:
    """Where an expanded word leads. `~+` and its like lead to no known place, so to the root."""
    return Path("/") if name.startswith("~") else Path(os.path.realpath(cwd / name))


def targets(words: list[Word], folders: list[Path]) -> list[Path]:
    """Where the files of redirections may be."""
    return [locate(name, folder) for word in words for folder in folders for name in expand(word, folder)]


def files_read(part: Part, cwd: Path) -> list[Path] | None:
    """The paths that decide whether a read-only command may run; `None` if it may do more than read."""
    if part.altered or not part.words or part.words[0].is_pattern:
        return None
    name = part.words[0].text
    # Judged after expansion, since a file may be named like an option.
    expansions = [expand(word, cwd) for word in part.words[1:]]
    arguments = [text for texts in expansions for text in texts]
    if len(arguments) >= MAX_INSPECTED_FILES or (found := reading(name, arguments)) is None:
        return None
    operands = [arguments[position] for position in found.operands]
    # The locale orders a pattern's matches, so any of them may end up in an operand's place.
    operands += [text for texts in expansions if len(texts) > 1 for text in texts]
    if name == "git":
        if _in_bare_repository(cwd):
            return None
        operands += [text.rpartition(":")[2] for text in operands if ":" in text]  # HEAD:.env
    read = [locate(text, cwd) for text in dict.fromkeys(operands)]
    if not found.operands:
        read.append(cwd)
    if not found.recursive:
        return read
    for target in read.copy():
        inside = _sensitive_within(target, found.sees_hidden, links=name == "diff")
        if inside is None:
            return None
        read += inside
    return read


def _sensitive_within(folder: Path, hidden: bool, *, links: bool) -> list[Path] | None:
    """The secret files that a recursive search would show; `None` if there is too much to check."""
    budget = MAX_INSPECTED_FILES
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in _NOT_THE_USERS and (hidden or name[0] != ".")]
        if (budget := budget - len(files) - 1) < 0:
            return None
        if links and any(os.path.islink(os.path.join(parent, name)) for name in folders + files):
            return None
        for path in (f"{parent}/{name}" for name in files if hidden or name[0] != "."):
            if paths.is_secret(path):
                return [Path(path)]
    return []


def _in_bare_repository(cwd: Path) -> bool:
    """A clone can carry one in a subfolder, with a config that makes git run a program."""
    for folder in (cwd, *cwd.parents):
        if (folder / ".git").exists():
            return False
        if (folder / "HEAD").exists():
            return True
    return False
