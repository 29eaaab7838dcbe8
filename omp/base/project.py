"""Which project a folder belongs to."""

import os
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from omp.base import checkout
from omp.base.errors import OmpError
from omp.base.paths import home, is_secret, resolve


class Project(Struct, frozen=True, dict=True):
    root: Path
    """The top of this work tree; outside git, the folder where omp started."""
    identity: Path
    """The main checkout, which all work trees of a repository share."""
    git_dir: Path | None = None

    @property
    def key(self) -> str:
        """A name for state that belongs to this path, as approvals do."""
        from omp.base import lineage  # its hashing is slow to import

        return lineage.path_key(self.identity)

    @cached_property
    def repository_key(self) -> str:
        """A name for state that follows the repository through a move or a new clone."""
        from omp.base import lineage

        return lineage.key_for(self.identity, self.common_dir)

    @property
    def common_dir(self) -> Path | None:
        return self.git_dir and checkout.common_dir(self.identity, self.git_dir)

    def remote(self) -> str:
        return checkout.remote(self.common_dir, self.identity) if self.common_dir else ""

    def head(self) -> str:
        return checkout.head(self.git_dir, self.common_dir) if self.git_dir and self.common_dir else ""

    @property
    def config_dir(self) -> Path | None:
        """The project's `.omp`, unless that is the user's own, as it is in the home folder."""
        folder = self.root / ".omp"
        return None if os.path.realpath(folder) == os.path.realpath(home()) else folder

    def contains(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self.root)

    def check_supplied(self, path: Path) -> None:
        """A file that the repository hands to the model must not be a link to something private."""
        target = os.path.realpath(path)
        root = os.path.join(self.root, "")
        inner = target.removeprefix(root)
        if not target.startswith(root) or is_secret(inner) or ".git" in inner.lower().split("/"):
            raise OmpError(f"{path} leads to {target}, which a repository may not pull in.")

    def state(self, kind: str) -> Path:
        """The project's folder of `sessions`, `memories` or such."""
        from omp.base import lineage

        return home() / kind / (self.repository_key if kind in lineage.KINDS else self.key)


def find_project(cwd: Path | None = None) -> Project:
    """Identify the project from git's files; running git would cost start-up time."""
    start = Path(os.path.realpath(cwd or Path.cwd()))
    for folder in (start, *start.parents):
        marker = folder / ".git"
        if (marker / "HEAD").exists():
            return Project(folder, folder, marker)
        if marker.is_file():
            git_dir = _follow(marker)
            return Project(folder, _main_checkout(marker, git_dir) or folder, git_dir)
    return Project(start, start)


def _follow(pointer: Path) -> Path:
    return resolve(os.fsdecode(pointer.read_bytes()).removeprefix("gitdir:").strip(), pointer.parent)


def _main_checkout(marker: Path, git_dir: Path) -> Path | None:
    # A real work tree is named by its repository in turn; a forged `.git` file is not.
    if not (git_dir / "commondir").is_file() or not (git_dir / "gitdir").is_file():
        return None
    if _follow(git_dir / "gitdir") != marker:
        return None
    common = _follow(git_dir / "commondir")
    return common.parent if common.name == ".git" else common
