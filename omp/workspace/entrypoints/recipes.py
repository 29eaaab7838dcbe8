"""Reading what a Makefile or a `package.json` would go on to run."""

import re
from contextlib import suppress

import msgspec

from omp.base import jsonio
from omp.workspace.entrypoints.words import UNKNOWN

_INSTALL_SCRIPTS = ("install", "prepare")


def make_includes(text: str) -> list[str]:
    lines = re.findall(r"(?m)^[ ]*(?:-?include|sinclude|import\??)[ \t]+(.+)", _expanded(text))
    return [name.strip("'\"") for line in lines for name in line.split()]


def make_commands(text: str, targets: list[str]) -> list[str]:
    """The recipes that these targets lead to; all of them, if a target is not plainly there."""
    text = _expanded(text)
    rules: dict[str, tuple[list[str], str]] = {}
    for heads, rest, recipe in re.findall(
        r"(?m)^([^\s:=#][^:=\n]*)::?(?!=)(.*)((?:\n(?:[ \t#].*)?$)*)", text
    ):
        needs, _, inline = rest.partition(";")
        for head in heads.split():
            known_needs, known_recipe = rules.get(head, ([], ""))
            rules[head] = (known_needs + needs.split(), f"{known_recipe}\n{inline}{recipe}")
    wanted = targets or [name for name in rules if not name.startswith(".")][:1]
    if ".DEFAULT_GOAL" in text or not rules.keys() >= set(wanted):
        wanted = list(rules)
    reached = list(dict.fromkeys([*wanted, *(name for name in rules if "%" in name)]))
    unreached = rules.keys() - reached
    for name in reached:  # it grows meanwhile
        needed = [need for need in dict.fromkeys(rules[name][0]) if need in unreached]
        unreached.difference_update(needed)
        reached += needed
    commands = re.findall(r"\$\(shell ([^)]*)", text) + re.findall(r"(?m)^\w+ *!= *(.*)", text)
    for name in reached:
        commands += [line.lstrip(" \t@+-").replace("$$", "$") for line in rules[name][1].splitlines()]
    return list(filter(None, commands))


def _expanded(text: str) -> str:
    """With plain variables filled in. Any other is written as the shell would, and so counts as unknown."""
    text = text.replace("\\\n", " ")
    values = {"MAKE": "make", "CC": "cc", "CXX": "cc", "RM": "rm"}
    values |= dict(re.findall(r"(?m)^(?:export )?(\w+)[ \t]*[:?]*=[ \t]*(.{0,200})", text))
    for _ in range(2):
        text = re.sub(r"\$[({](\w+)[)}]", lambda match: values.get(match[1], f"${{{match[1]}}}"), text)
    return text


def package_commands(text: str, words: list[str]) -> list[str]:
    """The scripts that a package manager with these arguments would run."""
    package = _package(text)
    if not package:  # Bun reads one with comments, so in doubt each of its strings may be a script
        return re.findall(r'"((?:[^"\\]|\\.)*+)"?', text)
    scripts = package.get("scripts")
    if not isinstance(scripts, dict):
        return []
    names = [{"t": "test"}.get(word, word) for word in words]
    if not words or not {"install", "i", "ci", "add", "publish", "pack"}.isdisjoint(words):
        names += _INSTALL_SCRIPTS
    if any(UNKNOWN in word for word in words[:2]):
        names += scripts
    wanted = (f"{stage}{name}" for name in names for stage in ("pre", "", "post"))
    return [str(scripts[name]) for name in wanted if name in scripts]


def package_main(text: str) -> str:
    return str(_package(text).get("main", "index.js"))


def _package(text: str) -> dict[str, object]:
    with suppress(msgspec.DecodeError):
        if isinstance(data := jsonio.loads(text), dict):
            return data
    return {}
