"""Claude Code's `settings.json`: its permission rules and hooks."""

import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from omp.base import storage
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.base.reporting import explain
from omp.base.text import one_line
from omp.workspace import entrypoints
from omp.workspace.sources import claude, jsonc
from omp.workspace.sources.claude import hooks
from omp.workspace.sources.claude.hooks import Hook
from omp.workspace.sources.claude.permissions import Rule, folders_of

_BEHAVIOURS = ("deny", "ask", "allow")
# Keys whose user would count on them. The others are about Claude Code's looks, models and account.
_MISSED = (
    *("env", "sandbox", "enabledPlugins", "permissions.defaultMode"),
    *("permissions.additionalDirectories", "permissions.disableBypassPermissionsMode"),
)
_SCRIPT_SUFFIXES = (".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".pl")
_NOT_SCRIPTS = ("node_modules", ".venv", "__pycache__")


class SettingsFile(Struct):
    path: Path
    shared: bool
    """It lies in the project, so its `allow` rules and its hooks need trust."""
    rules: dict[str, list[Rule]] = field(default_factory=lambda: {name: [] for name in _BEHAVIOURS})
    hooks: list[Hook] = []
    disables_hooks: bool = False
    problems: dict[str, list[str]] = {}
    """For each reason, the guards and hooks that are not in force because of it."""
    lacks_guards: bool = False
    """Whether something that could have refused a call is among those."""
    unused: list[str] = []
    """What else omp has no use for."""

    @property
    def warning(self) -> str:
        if not self.problems:
            return ""
        parts = (f"{one_line(', '.join(what), 300)} ({why})" for why, what in self.problems.items())
        return f"{self.path}: not in force: {'; '.join(parts)}."

    def leave_out(self, what: str, why: object, *, is_guard: bool = True) -> None:
        self.lacks_guards |= is_guard
        affected = self.problems.setdefault(str(why), [])
        if what not in affected:
            affected.append(what)


def load(project: Project, cwd: Path | None = None) -> list[SettingsFile]:
    """The project's files, then the user's, as they are now."""
    return [_read(path, project) for path in claude.settings_files(project, cwd)]


def guarded_files(project: Project) -> list[Path]:
    """What trust must cover: the project's files that allow or run something, and the scripts of hooks."""
    found: list[Path] = []
    for file in load(project):
        if file.shared and (file.hooks or file.rules["allow"]):
            found.append(file.path)
        if file.shared and file.hooks:
            found += _scripts(project.root / ".claude/hooks")
        for hook in file.hooks:
            found += entrypoints.of_command(hooks.from_project_root(hook.command), project.root)
    return list(dict.fromkeys(found))


def has_hooks_disabled(file: SettingsFile, files: list[SettingsFile]) -> bool:
    """A project can turn off its own hooks, but never the user's."""
    return any(other.disables_hooks and (file.shared or not other.shared) for other in files)


def withholds(project: Project, original: Project, path: Path, cwd: Path | None = None) -> bool:
    """Whether a rule denies, or asks before, reading a file that a search came upon."""
    rules = (rule for file in load(original, cwd) for rule in (*file.rules["deny"], *file.rules["ask"]))
    folders = folders_of(cwd or project.root, project, original)
    return any(rule.about_paths and rule.about_reading and rule.covers_path(path, folders) for rule in rules)


def _scripts(folder: Path) -> Iterator[Path]:
    """Hooks often keep logs and state beside their code, which must not make trust lapse."""
    for parent, children, names in os.walk(folder):
        children[:] = sorted(name for name in children if name not in _NOT_SCRIPTS)
        for path in (Path(parent, name) for name in sorted(names)):
            if path.is_file() and (path.suffix in _SCRIPT_SUFFIXES or os.access(path, os.X_OK)):
                yield path


def _read(path: Path, project: Project) -> SettingsFile:
    shared = path != claude.home() / "settings.json"
    try:
        file = _parsed(path, storage.read_text(path), path.parent.parent if shared else path.parent, shared)
        return _restricting_only(file) if shared and path.parent.parent != project.root else file
    except (OmpError, OSError) as error:
        file = SettingsFile(path, shared)
        file.leave_out("the whole file", explain(error).replace(str(path), path.name).rstrip("."))
        return file


def _restricting_only(file: SettingsFile) -> SettingsFile:
    """Trust covers the settings in the project's root alone."""
    problems = {why: list(what) for why, what in file.problems.items()}
    kept = replace(file, rules=file.rules | {"allow": []}, hooks=[], problems=problems)
    why = "in a subfolder only `deny` and `ask` count; move these to the project's root"
    if file.rules["allow"]:
        kept.leave_out("`allow`", why, is_guard=False)
    if file.hooks:
        kept.leave_out("`hooks`", why)
    return kept


@lru_cache(maxsize=64)  # the files are consulted for each call
def _parsed(path: Path, text: str, base: Path, shared: bool) -> SettingsFile:
    data = jsonc.parse(text, path)
    if not isinstance(data, dict):
        raise OmpError("expected an object")
    file = SettingsFile(path, shared)
    file.disables_hooks = data.pop("disableAllHooks", False) is True
    permissions = _part(file, "permissions", data.pop("permissions", None) or {}, dict)
    for behaviour in _BEHAVIOURS:
        for rule in _part(file, f"permissions.{behaviour}", permissions.pop(behaviour, None) or [], list):
            _add_rule(file, behaviour, str(rule), base)
    for event, groups in _part(file, "hooks", data.pop("hooks", None) or {}, dict).items():
        for group in _part(file, f"{event} hooks", groups, list):
            _add_hooks(file, event, group, base)
    for key in (*_BEHAVIOURS, *hooks.EVENTS):
        if data.pop(key, None):
            file.leave_out(f"`{key}`", "it belongs under `permissions` or `hooks`")
    for key, value in (data | {f"permissions.{key}": value for key, value in permissions.items()}).items():
        if key in _MISSED and value:
            file.leave_out(f"`{key}`", "omp has settings of its own", is_guard=False)
        elif key != "$schema":
            file.unused.append(key)
    return file


def _part(file: SettingsFile, name: str, value: Any, kind: type) -> Any:
    """One part of the wrong shape must not take the other guards with it."""
    if isinstance(value, kind):
        return value
    file.leave_out(name, "expected a list" if kind is list else "expected an object")
    return kind()


def _add_rule(file: SettingsFile, behaviour: str, text: str, base: Path) -> None:
    restricts = behaviour != "allow"
    try:
        file.rules[behaviour].append(Rule(text, file.path, base, restricts=restricts))
    except OmpError as error:
        if restricts:
            is_just_a_name = text.isalpha() and "Did you mean" not in str(error)
            file.leave_out(f"{behaviour} `{text}`", error, is_guard=not is_just_a_name)
        else:
            file.unused.append(f"allow `{one_line(text, 60)}`")


def _add_hooks(file: SettingsFile, event: str, given: Any, base: Path) -> None:
    try:
        group = msgspec.convert(given, hooks.Group, strict=False)
    except msgspec.ValidationError as error:
        file.leave_out(f"a {event} hook", str(error).replace("$.", ""))
        return
    for entry in group.hooks:
        try:
            fields = {key: value for key, value in entry.items() if value is not None}
            declared = msgspec.convert(fields, hooks.Declared, strict=False)
            condition = None
            if declared.condition:
                condition = Rule(declared.condition, file.path, base, restricts=True)
            file.hooks.append(hooks.hook_of(event, group.matcher or "", declared, condition))
        except (OmpError, msgspec.ValidationError) as error:
            is_guard = event in ("PreToolUse", "UserPromptSubmit")
            file.leave_out(f"a {event} hook", str(error).replace("$.", ""), is_guard=is_guard)
