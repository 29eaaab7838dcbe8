"""Looking a setting up through its layers, and writing one back."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar

import msgspec

from omp.base import paths, secrets, storage, yamlfile
from omp.base.errors import OmpError, did_you_mean
from omp.base.project import Project
from omp.base.settings import oh_my_pi
from omp.base.settings.schema import Schema
from omp.base.settings.setting import BOOLEANS, Setting, as_text
from omp.base.text import count, one_line

T = TypeVar("T")
MAX_SINGLE_WARNINGS = 3
OLD_MEMORY_SWITCH = "memories.enabled"


def config_file(project: Project | None = None) -> Path:
    """The user's file, or a project's."""
    return ((project and project.config_dir) or paths.home()) / "config.yml"


class Trust(Protocol):
    """Says whether a project's own file may set more than the shareable keys."""

    def is_trusted(self, project: Project) -> bool: ...

    def set_trusted(self, project: Project, trusted: bool) -> None: ...

    def check_own_change(self, project: Project, path: Path) -> bool: ...

    def store_file(self) -> Path: ...


class Settings:
    """`settings[SETTING]` gives the typed value that is in force."""

    def __init__(
        self, project: Project, schema: Schema, trust: Trust, flags: Mapping[str, Any] | None = None
    ) -> None:
        self.project = project
        self.schema = schema
        self._trust = trust
        self.flags = dict(flags or {})
        self._files = {"user": config_file()}
        if project.config_dir:
            self._files = {"project": config_file(project), **self._files}
        self.reload()

    def with_flags(self, flags: Mapping[str, Any]) -> "Settings":
        """The same files under other flags."""
        return Settings(self.project, self.schema, self._trust, flags)

    def reload(self) -> None:
        self._stamp = self._file_stamp()
        layers = {name: _read_layer(path, self.schema) for name, path in self._files.items()}
        self._translations = {name: self._translate(name, layer) for name, layer in layers.items()}
        self.trusted = self._trust.is_trusted(self.project)
        for name, layer in layers.items():
            if OLD_MEMORY_SWITCH in layer:
                self._migrate_memory_switch(layer, in_project=name == "project")
        shared = layers.get("project", {})
        self.withheld = [
            k for k in shared if k in self.schema and not (self.trusted or self.schema[k].shareable)
        ]
        """The project's settings that are ignored for want of trust."""
        for key in self.withheld:
            del shared[key]
        self._layers = layers
        self._values: dict[str, Any] = {}
        for setting in self.schema.values():
            if setting.secret:
                secrets.register(str(self._lookup(setting)[1]))

    def refresh(self) -> None:
        """Take in what another process wrote. After an error the last good values stay."""
        if self._file_stamp() != self._stamp:
            last_good = (self._layers, self._values, self.trusted, self.withheld)
            try:
                self.reload()
                self.validate()
            except OmpError:
                self._layers, self._values, self.trusted, self.withheld = last_good
                raise

    def __getitem__(self, setting: Setting[T]) -> T:
        if setting.key not in self._values:
            source, value = self._lookup(setting)
            self._values[setting.key] = (
                value if source == "default" else self._convert(setting, source, value)
            )
        found: T = self._values[setting.key]
        return found

    def each(self, setting: Setting[T]) -> list[tuple[str, T]]:
        """The source and value of every layer that sets it, strongest first, for lists that add up."""
        return [(source, self._convert(setting, source, value)) for source, value in self._given(setting)]

    def source(self, setting: Setting[Any]) -> str:
        """`flag`, `environment`, `project`, `user` or `default`."""
        return self._lookup(setting)[0]

    def shown(self, setting: Setting[Any]) -> str:
        """The value for a listing, in which a secret is masked."""
        value = self[setting]
        return secrets.MASK if setting.secret and value else as_text(value) or "(unset)"

    def override(self, setting: Setting[T], value: T) -> None:
        """Change a setting for this session alone."""
        self.flags[setting.key] = value
        self._values[setting.key] = value

    def save(self, setting: Setting[T], value: T | None, *, in_project: bool = False) -> None:
        """Write a value to a file, or remove it with `None`."""
        self._write(setting.key, value, in_project=in_project)

    def remove_unknown(self, key: str, *, in_project: bool) -> bool:
        """Take out a key or a section that the schema does not know; say whether the file had it."""
        layer = self._layers.get("project" if in_project else "user", {})
        found = [name for name in layer if f"{name}.".startswith(f"{key}.") and name not in self.schema]
        for name in found:
            self._write(name, None, in_project=in_project)
        return bool(found)

    def _write(self, key: str, value: Any, *, in_project: bool) -> None:
        from omp.base import yamledit

        path = config_file(self.project if in_project else None)
        vouched = in_project and self._trust.check_own_change(self.project, path)
        setting = self.schema.get(key)
        change = {tuple(key.split(".")): msgspec.to_builtins(value)}
        is_public = in_project and setting is not None and not setting.secret
        yamledit.update(path, change, 0o666 if is_public else 0o600)
        if vouched and (self.trusted or (setting and not setting.shareable)):
            self._trust.set_trusted(self.project, True)
        self.reload()

    def choose(self, setting: Setting[T], value: T) -> str:
        """Save a value for the user and put it in force now. Returns the source that wins in later chats."""
        self.flags.pop(setting.key, None)
        self.save(setting, value)
        if (source := self.source(setting)) != "user":
            self.override(setting, value)
        return source

    def validate(self) -> None:
        for setting in self.schema.values():
            self[setting]

    def unknown_keys(self) -> list[str]:
        """Warnings of what the files hold that has no effect, or another than in oh-my-pi."""
        warnings = []
        for name, layer in self._layers.items():
            warnings += self._of_unknown(self._files[name], [key for key in layer if key not in self.schema])
            if notes := self._translations[name]:
                warnings.append(f"{self._files[name]}: {'; '.join(notes)}.")
        return warnings

    def _of_unknown(self, path: Path, keys: list[str]) -> list[str]:
        """A file from oh-my-pi has dozens. They share a line, except those that look like a slip."""
        singled_out = keys
        if len(keys) > MAX_SINGLE_WARNINGS:
            singled_out = [key for key in keys if self.schema.has_lookalike(key)][:MAX_SINGLE_WARNINGS]
        warnings = []
        for key in singled_out:
            place = yamlfile.locate(path, key.split("."))
            warnings.append(f"{place}: unknown setting `{key}`.{did_you_mean(key, self.schema)}")
        if others := [key for key in keys if key not in singled_out]:
            amount = count(len(others), "unknown setting")
            warnings.append(f"{path}: {amount} without effect: {one_line(', '.join(others), 200)}")
        return warnings

    def all_unknown_keys(self) -> dict[Path, list[str]]:
        found = {
            self._files[n]: [k for k in layer if k not in self.schema] for n, layer in self._layers.items()
        }
        return {path: keys for path, keys in found.items() if keys}

    def _translate(self, name: str, layer: dict[str, Any]) -> list[str]:
        choices = {key: self.schema[key].choices for key in layer if key in self.schema}
        return oh_my_pi.translate(layer, choices, self.project.root if name == "project" else paths.home())

    def _migrate_memory_switch(self, layer: dict[str, Any], *, in_project: bool) -> None:
        """oh-my-pi's `memories.enabled` becomes `memory.backend`, unless that is set, and leaves the file."""
        from omp.base import yamledit

        enabled = BOOLEANS.get(as_text(layer[OLD_MEMORY_SWITCH]).lower())
        if enabled is None:
            return  # reported as an unknown key
        del layer[OLD_MEMORY_SWITCH]
        changes: dict[tuple[str, ...], Any] = {tuple(OLD_MEMORY_SWITCH.split(".")): None}
        if "memory.backend" not in layer:
            layer["memory.backend"] = "local" if enabled else "off"
            changes["memory", "backend"] = layer["memory.backend"]
        if self.trusted or not in_project:  # a stranger's repository is left as it was cloned
            with suppress(OmpError, OSError):  # a read-only file is read the same way next time
                yamledit.update(self._files["project" if in_project else "user"], changes)
                if in_project:
                    self._trust.set_trusted(self.project, True)

    def _lookup(self, setting: Setting[Any]) -> tuple[str, Any]:
        return next(self._given(setting), ("default", setting.default))

    def _given(self, setting: Setting[Any]) -> Iterator[tuple[str, Any]]:
        if setting.key in self.flags:
            yield "flag", self.flags[setting.key]
        if text := os.environ.get(setting.env, "").strip():
            yield "environment", text
        for name, layer in self._layers.items():
            if setting.key in layer:
                yield name, layer[setting.key]

    def _convert(self, setting: Setting[T], source: str, value: Any) -> T:
        try:
            return setting.convert(value)
        except OmpError as error:
            raise OmpError(f"{self._place(setting, source)}: {error}") from None

    def _place(self, setting: Setting[Any], source: str) -> str:
        if source in self._files:
            return yamlfile.locate(self._files[source], setting.key.split("."))
        return setting.env if source == "environment" else source

    def _file_stamp(self) -> list[tuple[int, int, int] | None]:
        return [storage.stamp(path) for path in (*self._files.values(), self._trust.store_file())]


def _read_layer(path: Path, schema: Schema) -> dict[str, Any]:
    layer: dict[str, Any] = {}
    for key, value in _flatten(yamlfile.load_mapping(path), schema):
        if key in layer:
            place = yamlfile.locate(path, key.split("."))
            raise OmpError(f"{place}: `{key}` appears twice, nested and dotted. Keep one.")
        layer[key] = value
    return layer


def _flatten(mapping: dict[str, Any], schema: Schema, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in mapping.items():
        key = prefix + str(name).strip()  # text pasted from a page may hold no-break spaces
        if isinstance(value, dict) and key not in schema:
            yield from _flatten(value, schema, f"{key}.")
        elif value is not None:
            yield key, value
