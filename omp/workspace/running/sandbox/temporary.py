"""The sandbox's `/tmp`, which is a folder of the project's own.

The machine's `/tmp` holds the user's files and other programs' sockets, so commands cannot have it. Instead,
a name that is used becomes a link from there into the folder, and so means one file to everybody.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from omp.base import paths
from omp.base.project import Project
from omp.workspace.running.sandbox import placeholders

_NAME = r"(?<![\w.~/-])/tmp/+([\w@+-][\w.@+-]*)"  # with a leading dot, it could pose as another program's
_LINK = r".*/omp/sandbox/[^/]+/tmp/[^/]+"


def folder(project: Project) -> Path:
    """Where the files of the sandbox's `/tmp` really are."""
    return Path(os.path.realpath(paths.cache_dir())) / "sandbox" / project.key / "tmp"


def names_in(text: str) -> set[str]:
    if "/tmp/" not in text:
        return set()
    return {name.rstrip(".") for name in re.findall(_NAME, text)}


def is_foreign(name: str) -> bool:
    """Whether the machine's `/tmp` has something by this name that no sandbox of this user's has made."""
    try:
        is_own = os.lstat(f"/tmp/{name}").st_uid == os.geteuid()
        return not (is_own and re.fullmatch(_LINK, os.readlink(f"/tmp/{name}")))
    except OSError:
        return os.path.lexists(f"/tmp/{name}")


class Links:
    def __init__(self, own: Path) -> None:
        self._own = own
        self._made: set[str] = set()

    def has(self, name: str) -> bool:
        try:
            return not placeholders.is_placeholder(os.lstat(self._own / name))
        except OSError:
            return False

    def share(self, name: str) -> None:
        """Have the machine's `/tmp/NAME` lead to the sandbox's, unless it is somebody else's."""
        link = Path("/tmp", name)
        if is_foreign(name):
            return
        self._made.add(name)
        with suppress(OSError):
            if not link.is_symlink() or link.readlink() != self._own / name:
                link.unlink(missing_ok=True)  # another project's, whose file stays where it is
                link.symlink_to(self._own / name)

    def share_mentioned(self, text: str) -> None:
        """`cd /tmp && touch a` names a file too."""
        if "/tmp" in text:
            for name in set(re.findall(r"[\w@+-][\w.@+-]*", text)).intersection(os.listdir(self._own)):
                if self.has(name):
                    self.share(name)

    def redirected(self, arguments: dict[str, Any], name: str) -> dict[str, Any]:
        """A call's arguments, with a `path` in `/tmp/NAME` spelled as the sandbox's file."""
        path = str(arguments.get("path"))
        if not f"{path}/".startswith(f"/tmp/{name}/"):
            return arguments
        return arguments | {"path": f"{self._own}{path.removeprefix('/tmp')}"}

    def prune(self) -> None:
        """Remove the links whose files are gone, or never came."""
        for name in [name for name in self._made if not self.has(name)]:
            self._made.remove(name)
            unlink(self._own / name)


def unlink(entry: Path) -> None:
    """Remove the link in the machine's `/tmp` that leads to this entry of a sandbox's."""
    with suppress(OSError):
        if os.readlink(f"/tmp/{entry.name}") == str(entry):
            os.unlink(f"/tmp/{entry.name}")
