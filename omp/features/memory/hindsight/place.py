"""Where on the server a project's memories are: a bank, and a tag within it."""

import os
import re
import subprocess
from functools import cached_property
from hashlib import sha256
from typing import Any

from msgspec import Struct

from omp.base import executables
from omp.base.errors import OmpError
from omp.base.ids import uuid7
from omp.base.project import Project
from omp.base.settings.layers import Settings
from omp.base.settings.setting import Setting
from omp.features.memory.hindsight.state import changing_state, read_state
from omp.features.memory.item import Scope
from omp.features.memory.scrub import scrub
from omp.features.memory.settings import AGENT_NAME, BANK_ID, DYNAMIC_BANK_ID, SHARE_CONVERSATIONS, USER_ID

MAX_BANK_BYTES = 192
GLOBAL = "global:"
PROJECT = "project:"


class Place(Struct, frozen=True):
    bank: str
    tag: str

    def document(self, name: str) -> str:
        """Ids are unique in a bank: without the tag, another project's equal note would replace this one."""
        return f"{self.tag}:{name}"


class Places:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.user = user_name(settings)
        self._person = _digest(self.user.lower())
        name = project_name(settings.project)
        self.project, self.private = self._of_project(name)
        self.personal = Place(self._bank("global"), f"{GLOBAL}{self._person}")
        self.conversations = self.project if settings[SHARE_CONVERSATIONS] else self.private
        """Where this user's conversations and commands go."""
        self.renamed: list[tuple[Place, Place]] = []
        """The places from before the project had a remote, each with its successor."""
        if (former := _name_without_remote(settings.project)) != name:
            self.renamed = list(zip(self._of_project(former), (self.project, self.private), strict=True))
        self._earlier = [self._of_project(other) for other in _other_names(settings.project, name)]
        """Those of its earlier remotes. They are read but never moved: teammates may still use them."""

    def within(self, scope: Scope) -> list[Place]:
        return [*self.own(scope), *(shared for shared, _ in self._earlier if scope == "project")]

    def own(self, scope: Scope) -> list[Place]:
        """Without what the team of an earlier remote shares."""
        if scope == "global":
            return [self.personal]
        formers = [*(old for old, _ in self.renamed), *(private for _, private in self._earlier)]
        return [self.project, self.private, *formers]

    def leave_earlier(self) -> None:
        self._earlier = []
        with changing_state() as state:
            state.names.pop(self._settings.project.repository_key, None)

    def shared(self) -> list[Place]:
        """Where facts and rules are, as opposed to conversations."""
        return [self.personal, *(place for place in self.within("project") if place.tag.startswith(PROJECT))]

    def every(self) -> list[Place]:
        return self.within("project") + self.within("global")

    def may_see(self, metadata: dict[str, Any] | None) -> bool:
        """An older omp put everyone's conversations under the project's tag, with no author."""
        if not metadata or "session_id" not in metadata or "author" in metadata:
            return True
        return self._settings[SHARE_CONVERSATIONS] or str(metadata["session_id"]) in self._own_sessions

    @cached_property
    def _own_sessions(self) -> set[str]:
        files = self._settings.project.state("sessions").glob("*.jsonl")
        return {path.stem.rpartition("_")[2] for path in files}

    def _of_project(self, name: str) -> tuple[Place, Place]:
        bank = self._bank(name)
        return Place(bank, f"{PROJECT}{name}"), Place(bank, f"author:{self._person}:{name}")

    def _bank(self, owner: str) -> str:
        settings = self._settings
        named_by = AGENT_NAME if settings[DYNAMIC_BANK_ID] else BANK_ID
        name = settings[named_by].strip()
        if not name or name in (".", "..") or name[0] == "_" or "/" in name or not name.isprintable():
            raise invalid(
                settings, named_by, "a bank's name has no `/`, does not start with `_`, and is not `..`"
            )
        bank = f"{name}::{owner}" if named_by is AGENT_NAME else name
        if len(bank.encode()) > MAX_BANK_BYTES:
            raise invalid(settings, named_by, f"a bank's name has at most {MAX_BANK_BYTES} bytes")
        return bank


def invalid(settings: Settings, setting: Setting[str], rule: str) -> OmpError:
    name = setting.env if settings.source(setting) == "environment" else setting.key
    return OmpError(f"{name} is not valid: {rule}.")


def project_name(project: Project) -> str:
    """Readable, the same for all clones of a repository, and distinct for namesakes."""
    if remote := project.remote():
        return f"{_readable(remote.rpartition('/')[2])}-{_digest(remote)}"
    return _name_without_remote(project)


def _other_names(project: Project, name: str) -> list[str]:
    """Notes this one for later, too."""
    known = read_state().names.get(project.repository_key, [])
    if name not in known and project.remote():
        with changing_state() as state:
            state.names.setdefault(project.repository_key, []).append(name)
    return [other for other in dict.fromkeys(known) if other != name]


def _name_without_remote(project: Project) -> str:
    name, _, digest = project.repository_key.rpartition("-")
    return f"{_readable(name)}-{digest}"


def _readable(name: str) -> str:
    return re.sub(r"[^a-z0-9_.]+", "-", scrub(name).lower())[:40].strip(".-") or "root"


def user_name(settings: Settings) -> str:
    """Keeps teammates' global memories apart. A login name would not: many people are `root` or `ubuntu`."""
    if name := settings[USER_ID].strip() or read_state().user:
        return name
    with changing_state() as state:  # chosen once, so that a new address hides no memories
        state.user = state.user or _git_email() or uuid7()
    return state.user


def _digest(text: str) -> str:
    return sha256(os.fsencode(text)).hexdigest()[:12]


def _git_email() -> str:
    """From the user's own configuration, on which no repository has a say."""
    if (git := executables.find("git")) is None:
        return ""
    command = [git, "config", "--global", "--includes", "user.email"]
    return subprocess.run(command, cwd="/", capture_output=True, text=True, errors="replace").stdout.strip()
