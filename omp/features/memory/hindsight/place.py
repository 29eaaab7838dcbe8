"""Where on the server a project's memories are: a bank, and a tag within it."""

import os
import re
import subprocess
from configparser import ConfigParser, Error
from hashlib import sha256

from msgspec import Struct

from omp.base import executables, paths
from omp.base.errors import OmpError
from omp.base.ids import uuid7
from omp.base.project import Project
from omp.base.settings.layers import Settings
from omp.base.settings.setting import Setting
from omp.features.memory.hindsight.state import changing_state, read_state
from omp.features.memory.item import Scope
from omp.features.memory.scrub import scrub
from omp.features.memory.settings import AGENT_NAME, BANK_ID, DYNAMIC_BANK_ID, USER_ID

MAX_BANK_BYTES = 192


class Place(Struct, frozen=True):
    bank: str
    tag: str

    def document(self, name: str) -> str:
        """Ids are unique in a bank: without the tag, another project's equal note would replace this one."""
        return f"{self.tag}:{name}"


def places(settings: Settings) -> dict[Scope, Place]:
    project = project_name(settings.project)
    named_by = AGENT_NAME if settings[DYNAMIC_BANK_ID] else BANK_ID
    name = settings[named_by].strip()
    banks = (f"{name}::{project}", f"{name}::global") if named_by is AGENT_NAME else (name, name)
    if not name or name in (".", "..") or name[0] == "_" or "/" in name or not name.isprintable():
        raise invalid(
            settings, named_by, "a bank's name has no `/`, does not start with `_`, and is not `..`"
        )
    if len(banks[0].encode()) > MAX_BANK_BYTES:
        raise invalid(settings, named_by, f"a bank's name has at most {MAX_BANK_BYTES} bytes")
    person = _digest(user_name(settings).lower())
    return {"project": Place(banks[0], f"project:{project}"), "global": Place(banks[1], f"global:{person}")}


def invalid(settings: Settings, setting: Setting[str], rule: str) -> OmpError:
    name = setting.env if settings.source(setting) == "environment" else setting.key
    return OmpError(f"{name} is not valid: {rule}.")


def project_name(project: Project) -> str:
    """Readable, the same for all clones of a repository, and distinct for namesakes."""
    remote = _remote(project)
    identity = _address(remote, project) if remote else str(project.identity)
    name = re.sub(r"[^a-z0-9_.]+", "-", scrub(identity.rpartition("/")[2]).lower())[:40].strip(".-")
    return f"{name or 'root'}-{_digest(identity)}"


def user_name(settings: Settings) -> str:
    """Keeps teammates' global memories apart. A login name would not: many people are `root` or `ubuntu`."""
    if name := settings[USER_ID].strip() or read_state().user:
        return name
    with changing_state() as state:  # chosen once, so that a new address hides no memories
        state.user = state.user or _git_email() or uuid7()
    return state.user


def _digest(text: str) -> str:
    return sha256(os.fsencode(text)).hexdigest()[:12]


def _remote(project: Project) -> str:
    """The URL of `origin`, or else of the first remote. Running git would cost start-up time."""
    if project.git_dir is None:
        return ""
    # The second is for a bare repository.
    folders = (project.identity / ".git", project.identity, project.git_dir)
    config = ConfigParser(strict=False, allow_no_value=True, interpolation=None, inline_comment_prefixes="#;")
    try:
        path = next(folder / "config" for folder in folders if (folder / "HEAD").is_file())
        config.read_file(map(str.strip, os.fsdecode(path.read_bytes()).split("\n")))
    except (OSError, Error, StopIteration):
        return ""
    remotes = ['remote "origin"', *(name for name in config.sections() if name.startswith("remote "))]
    return next(filter(None, (config.get(name, "url", fallback="") for name in remotes)), "").strip('"')


def _address(remote: str, project: Project) -> str:
    """One spelling for a repository's SSH and HTTPS URLs, without credentials or port."""
    remote = remote.removeprefix("file://")
    found = re.fullmatch(r"[\w+]+://(?:[^/]*@)?([^/]+?)(?::\d+)?/(.*)", remote)
    found = found or re.fullmatch(r"(?:[^/:]*@)?([^/:]+):(.*)", remote)
    if found is None:
        return str(paths.resolve(remote, project.identity)).removesuffix("/.git")
    return f"{found[1]}/{found[2].strip('/').removesuffix('.git')}".lower()


def _git_email() -> str:
    """From the user's own configuration, on which no repository has a say."""
    if (git := executables.find("git")) is None:
        return ""
    command = [git, "config", "--global", "--includes", "user.email"]
    return subprocess.run(command, cwd="/", capture_output=True, text=True, errors="replace").stdout.strip()
