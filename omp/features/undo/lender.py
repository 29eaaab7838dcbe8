"""Borrowing from git: the content of a clean tracked file needs no copy until the agent changes it."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from omp.base import storage
from omp.base.errors import OmpError
from omp.features.undo.blobs import Blobs
from omp.features.undo.changes import Version
from omp.features.undo.repository import Repository, read_objects, run_git

# `H` leaves out the entries that git is told to overlook, such as by `--assume-unchanged`.
PLAIN_ENTRY = re.compile(rb"(?:^|\0)H 100\d{3} ([0-9a-f]{40}) 0\t([^\0]+)")
CONVERTING = re.compile(rb"filter|ident|working-tree-encoding")
MAX_PINNED_FILES = 10_000
BYTES_PER_READ = 16 << 20


class Lender:
    """It works in a git folder of omp's own, where no filter is defined, and so none can run."""

    def __init__(self, repository: Repository, git_dir: Path) -> None:
        self._repository = repository
        self._git_dir = git_dir
        self._objects = _common_dir(repository.git_dir) / "objects"
        quoted = str(self._objects).replace("\\", "\\\\").replace('"', '\\"')
        self._env = {
            "GIT_DIR": str(git_dir),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{quoted}"',
        }

    def ids(self) -> set[str]:
        """What the index holds, and so git will not collect."""
        return {blob.decode() for blob, _ in PLAIN_ENTRY.findall(self._repository.listing())}

    def offers(self) -> dict[bytes, bytes]:
        """`ID SIZE` of each file that git takes for unchanged, by its name in the work tree.

        The caller compares the size with the file's, which tells converted line ends and LFS pointers.
        """
        repository = self._repository
        identity = repository.identity()
        try:
            self._furnish()
            entries = PLAIN_ENTRY.findall(repository.listing())
            request = b"".join([blob + b"\n" for blob, _ in entries])
            sized = self._git(
                "cat-file", "--buffer", "--batch-check=%(objectname) %(objectsize)", stdin=request
            )
            changed = self._git("diff-files", "-z", "--name-only", "--ignore-submodules")
        except (OmpError, OSError):
            return {}
        offers = dict(zip([name for _, name in entries], sized.split(b"\n"), strict=False))
        for name in changed.split(b"\0"):
            offers.pop(name, None)
        return offers if identity == repository.identity() else {}

    def converted(self, attribute_files: Iterable[bytes]) -> list[bytes]:
        """The tracked files that a filter or an encoding may change without changing their size."""
        repository = self._repository
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/attributes")
        own = repository.git("config", "--path", "--default", str(usual), "core.attributesFile").strip()
        texts = []
        for name in (*attribute_files, own, os.fsencode(self._objects.parent / "info/attributes")):
            with suppress(OSError):
                texts.append(storage.read_bytes(Path(os.fsdecode(name))))
        if not any(map(CONVERTING.search, texts)):
            return []
        plain = ":(exclude,attr:!filter !ident !working-tree-encoding)"
        return repository.git("ls-files", "-z", plain).split(b"\0")

    def pin(self) -> None:
        """Link git's object files here. That takes no room, and they outlast `git gc` and `rm -rf .git`."""
        wanted = _object_files(self._objects)[:MAX_PINNED_FILES]
        pinned = self._git_dir / "objects"
        present = set(_object_files(pinned))
        for name in present.difference(wanted):
            (pinned / name).unlink(missing_ok=True)
        for name in wanted:
            if name not in present:
                try:
                    storage.make_private_dir((pinned / name).parent)
                    os.link(self._objects / name, pinned / name)
                except (FileExistsError, FileNotFoundError):
                    continue
                except OSError:
                    return  # another file system

    def call_in(self, versions: Iterable[Version], blobs: Blobs) -> None:
        """Copy those of these versions that the store lacks."""
        missing = {each.blob: each.size for each in versions if not blobs.has(each.blob, each.size)}
        while missing:
            self._furnish()
            batch = []
            room = BYTES_PER_READ
            while missing and room > 0:
                blob, size = missing.popitem()
                batch.append(blob)
                room -= size
            with suppress(OmpError):  # /undo names a file whose content is lost
                for _, data in read_objects(batch, self._git_dir, self._env):
                    blobs.add_bytes(data)

    def _furnish(self) -> None:
        for name in ("objects", "refs"):
            storage.make_private_dir(self._git_dir / name)
        head = self._git_dir / "HEAD"
        content = b"ref: refs/heads/none\n"
        if not head.is_file() or head.read_bytes() != content:
            storage.write_private(head, content)

    def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        repository = self._repository
        env = self._env | {"GIT_WORK_TREE": str(repository.root), "GIT_INDEX_FILE": str(repository.index)}
        return run_git(arguments, repository.root, env, stdin)


def _common_dir(git_dir: Path) -> Path:
    """A linked work tree keeps its objects in the main repository."""
    try:
        return git_dir / os.fsdecode((git_dir / "commondir").read_bytes().strip())
    except OSError:
        return git_dir


def _object_files(objects: Path) -> list[str]:
    """Packs come first."""
    found = []
    with suppress(OSError):
        for folder in sorted(os.listdir(objects), key=lambda name: name != "pack"):
            if folder == "pack":
                found += [
                    f"pack/{name}"
                    for name in os.listdir(objects / folder)
                    if name.endswith((".pack", ".idx"))
                ]
            elif len(folder) == 2:
                found += [f"{folder}/{name}" for name in os.listdir(objects / folder)]
    return found
