"""The values in oh-my-pi's `config.yml` that are written differently here. The file stays as it is."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from omp.base.text import one_line

_SAME_MEANING: dict[str, dict[Any, Any]] = {
    "advisor.syncBacklog": {"off": 0},
    "compaction.thresholdTokens": {-1: 0, "-1": 0, "default": 0},
    "task.maxConcurrency": {0: 100},
    "task.softRequestBudget": {0: 1_000_000},
}
_NEAREST: dict[str, dict[Any, Any]] = {
    "edit.mode": dict.fromkeys(("patch", "apply_patch", "sloppy", "vim"), "replace"),
    "memory.backend": dict.fromkeys(("mnemopi", "mnemosyne", "sharpshooter"), "local"),
    "task.maxRecursionDepth": {-1: 5},
}
_LISTS = {"allow": "bash.allow", "prompt": "bash.ask", "deny": "bash.deny"}
_SCRIPTS = (".ts", ".js", ".mjs", ".cjs", ".tsx")


def translate(layer: dict[str, Any], choices: dict[str, tuple[str, ...]], base: Path) -> list[str]:
    """Change a layer in place, and say where the meaning differs. `choices` are the words that keys take."""
    notes = []
    for key, value in layer.items():
        if type(value) not in (str, int) or value in choices.get(key, ()):
            continue
        if value in _SAME_MEANING.get(key, ()):
            layer[key] = _SAME_MEANING[key][value]
        elif value in _NEAREST.get(key, ()):
            layer[key] = _NEAREST[key][value]
            notes.append(f"`{key}: {value}` counts as `{layer[key]}`")
    return [*notes, *_roles(layer), *_command_rules(layer), *_extensions(layer, base)]


def _roles(layer: dict[str, Any]) -> list[str]:
    """There a role may list several models, of which the first available counts, and `pi/smol` is `@smol`."""
    notes = []
    for key, value in layer.items():
        if key.startswith("modelRoles.") and isinstance(value, str | list):
            first, *others = (value.split(",") if isinstance(value, str) else value) or [""]
            layer[key] = re.sub(r"^pi/(?=(default|smol|slow|plan|task)\b)", "@", str(first).strip())
            if others:
                notes.append(f"`{key}` takes only its first model")
    return notes


def _command_rules(layer: dict[str, Any]) -> list[str]:
    """`bash.patterns` is one list in which the first match wins. Here the strictest does."""
    rules = layer.get("bash.patterns")
    if not isinstance(rules, list) or not all(
        isinstance(layer.get(key, []), list) for key in _LISTS.values()
    ):
        return []
    del layer["bash.patterns"]
    notes = []
    allowed: list[str] = []
    for rule in rules:
        key = _LISTS.get(str(rule.get("approval"))) if isinstance(rule, dict) else None
        if key is None or not isinstance(rule.get("match"), str):
            notes.append(f"`{one_line(str(rule), 60)}` in `bash.patterns` is no rule")
            continue
        pattern = " ".join(rule["match"].split())
        if key == "bash.allow" and pattern == "*":
            continue  # it would also let every command leave the sandbox
        layer[key] = [*layer.get(key, []), pattern]
        if key == "bash.allow":
            allowed.append(pattern)
        elif lost := [each for each in allowed if fnmatchcase(each, pattern)]:
            notes.append(f"in `bash.patterns`, `{lost[0]}` makes no exception to `{pattern}`")
    return notes


def _extensions(layer: dict[str, Any], base: Path) -> list[str]:
    """A Python extension that fails to load blocks every call, so JavaScript must not be taken for one."""
    listed = layer.get("extensions")
    if not isinstance(listed, list):
        return []
    scripts = [name for name in listed if isinstance(name, str) and _is_javascript(name, base)]
    layer["extensions"] = [name for name in listed if name not in scripts]
    return [f"JavaScript extensions do not run ({one_line(', '.join(scripts), 200)})"] if scripts else []


def _is_javascript(name: str, base: Path) -> bool:
    """oh-my-pi also takes a folder or an npm package, whereas a path here ends in `.py`."""
    if name.endswith(_SCRIPTS) or name.startswith(("npm:", "@")):
        return True
    return "/" in name and not name.endswith(".py") and not os.path.isfile(base / os.path.expanduser(name))
