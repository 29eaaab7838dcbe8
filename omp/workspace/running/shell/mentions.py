"""The files that a command line names, for rules that keep the model away from certain paths.

This errs on the wide side. It cannot see what a program opens by itself.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from omp.workspace.running.shell import effects
from omp.workspace.running.shell.parse import Word, parse

_SHOW_NO_CONTENT = {"ls", "test", "[", "stat", "echo", "printf", "cd", "dirname", "basename", "mkdir"}
_CHANGE_EVERY_OPERAND = {"rm", "mv", "tee", "touch", "truncate", "chmod", "shred", "unlink", "mkdir"}
_CHANGE_LAST_OPERAND = {"cp", "ln", "install", "rsync"}
_EDIT_IN_PLACE = {"sed", "perl"}
_MAX_FOLDERS = 16


def files_named(command: str, cwd: Path) -> tuple[list[Path], list[Path]]:
    """Those that it may read, and those that it may change."""
    script = parse(command)
    read = list(script.reads)
    changed = list(script.writes)
    folders = [cwd]
    for part in script.parts:
        if not part.words:
            continue
        program = os.path.basename(part.words[0].text)
        operands = [word for word in part.words[1:] if not word.text.startswith("-")]
        options = [word.text for word in part.words[1:] if word.text.startswith("-")]
        if effects.is_cd(part) and len(folders) < _MAX_FOLDERS:
            folders.append(effects.locate(operands[0].text, folders[-1]))
        if program not in _SHOW_NO_CONTENT:
            read += operands
            read += (Word(option.partition("=")[2]) for option in options if "=" in option)
        if program in _CHANGE_EVERY_OPERAND or (program in _EDIT_IN_PLACE and _edits_in_place(options)):
            changed += operands
        elif program in _CHANGE_LAST_OPERAND:
            changed += operands[-1:]
    return [path for path in _paths(read, folders) if os.path.exists(path)], list(_paths(changed, folders))


def _edits_in_place(options: list[str]) -> bool:
    return any(option.startswith("--in-place") or "i" in option.partition("--")[0] for option in options)


def _paths(words: list[Word], folders: list[Path]) -> Iterator[Path]:
    for folder in folders:
        for word in words:
            for name in effects.expand(word, folder):
                yield Path(os.path.normpath(folder / name))
                yield effects.locate(name, folder)
