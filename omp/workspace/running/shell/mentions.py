"""The files that a command line names, for rules that keep the model away from certain paths.

Only programs that show, copy or change files count: `Read(dist/**)` is not meant to stop `node dist/a.js`.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from omp.workspace.running.shell import effects
from omp.workspace.running.shell.parse import Word, parse

_TAKE_A_PATTERN = {"grep", "egrep", "fgrep", "rg", "ag", "sed", "awk", "gawk", "jq", "yq"}
_SHOW_OR_COPY = {
    *("cat", "tac", "bat", "head", "tail", "less", "more", "nl"),
    *("cut", "paste", "sort", "uniq", "rev", "fold"),
    *("diff", "cmp", "comm", "column", "od", "xxd", "hexdump", "strings", "base64", "zcat", "iconv"),
    *("cp", "mv", "ln", "rsync", "scp", "tar", "zip", "install"),
}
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
        if program in _TAKE_A_PATTERN:
            has_pattern_option = any(option.startswith(("-e", "-f", "--regexp")) for option in options)
            read += operands if has_pattern_option else operands[1:]
        elif program in _SHOW_OR_COPY:
            read += operands[:-1] if program in _CHANGE_LAST_OPERAND else operands
        elif program == "git" and operands and operands[0].text in ("show", "diff", "blame", "grep"):
            read += (Word(word.text.rpartition(":")[2], word.is_pattern) for word in operands[1:])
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
