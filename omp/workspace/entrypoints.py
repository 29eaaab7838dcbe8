"""Which of a project's files the configuration would run, so that trust can cover them wherever they lie."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from omp.base import storage, yamlfile

# Programs that run a file named among their arguments.
_RUNNERS = (
    r"(ba|z|da|k|fi)?sh|source|\.|python[\d.]*|node|deno|bun|tsx|perl|ruby|php|lua|awk|go|"
    r"uv|poetry|npx|env|exec|command|time|timeout|nice|nohup|xargs|if|then|else|do|!|\{|\w+=.*"
)
_DATA_NAME = r"\.(txt|log|md|csv|jsonl?|ya?ml|toml|db)$"
# Programs that take their commands from a file with a fixed name.
_RECIPES = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile"),
    **dict.fromkeys(("npm", "pnpm", "yarn"), ("package.json",)),
}


def of_config(config: Path, root: Path) -> list[Path]:
    """The project's files that the hooks and extensions of a `config.yml` name."""
    if not config.is_file() or not re.search(rb"hooks|extensions", storage.read_bytes(config)):
        return []
    data = yamlfile.load_mapping(config)
    hooks = data.get("hooks")
    modules = data.get("extensions")
    hooks = [hook for hook in hooks if isinstance(hook, dict)] if isinstance(hooks, list) else []
    found = [path for hook in hooks for path in of_command(str(hook.get("command")), root)]
    if config.parent.parent == root:
        modules = modules if isinstance(modules, list) else str(modules).split(",")
        found += filter(os.path.isfile, (root / str(name).strip() for name in modules))
    return found


def of_command(command: str, folder: Path) -> list[Path]:
    """The scripts that a shell command names relative to its folder. Its data files are left out."""
    found: list[Path] = []
    for words in _simple_commands(command):
        if words[0] == "cd":
            folder = folder.joinpath(*words[1:2])
            continue
        if not re.fullmatch(_RUNNERS, os.path.basename(words[0])):
            words = words[:1]
        for index, word in enumerate(words):
            if re.search(r"sh -[a-z]*c$", " ".join(words[:index])):
                found += of_command(word, folder)
            elif index and re.search(_DATA_NAME, word):
                continue
            elif scripts := _files(word, folder, is_module=words[index - 1] == "-m"):
                found += scripts
                if not re.fullmatch(_RUNNERS, os.path.basename(word)):
                    break
    return found


def _files(word: str, folder: Path, *, is_module: bool) -> list[Path]:
    word = re.sub(r"^\$\{?(PWD|OMP_PROJECT)\}?/", "", word)
    stem = word.replace(".", "/")
    names = (f"{stem}.py", f"{stem}/__main__.py") if is_module else _RECIPES.get(word, (word,))
    return [folder / name for name in names if not os.path.isabs(name) and os.path.isfile(folder / name)]


def _simple_commands(command: str) -> Iterator[list[str]]:
    """The words of each part of a command line, without redirections."""
    import shlex

    command = re.sub(r"(?m)^[ \t]*#.*|\\\n", "", command)
    lexer = shlex.shlex(command, posix=True, punctuation_chars="();<>|&`\n")
    lexer.whitespace = " \t"
    lexer.whitespace_split = True
    lexer.commenters = ""
    tokens: list[str] = []
    try:
        tokens.extend(lexer)
    except ValueError:  # an open quote: the words before it still count
        tokens.append(";")
    words: list[str] = []
    for previous, token in zip(["", *tokens], [*tokens, ";"], strict=True):
        if re.fullmatch(r"[();|&`\n]+", token):
            if words:
                yield words
            words = []
        elif not re.fullmatch(r"[&>]+", previous) or previous in ("&", "&&"):
            words.append(token)
