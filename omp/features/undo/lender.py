"""Borrowing from git: the content of a clean tracked file needs no copy until the agent changes it."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from omp.base import storage
from omp.base.errors import OmpError
from omp.features.undo.blobs import Blobs
from omp.features.undo.changes import Change
from omp.features.undo.repository import ID, NAME_START, Repository, read_objects, run_git

PLAIN_ENTRY = b"H 100"  # a file, and not one that git is told to overlook, as by `--assume-unchanged`
FILTERING = re.compile(rb"filter|ident|working-tree-encoding")
CONVERTING = re.compile(rb"filter|ident|working-tree-encoding|text|eol|crlf")
ANY_SIZE = -1
MAX_LOOSE_OBJECTS = 25_000  # git packs them long before, unless it is told not to
BYTES_PER_READ = 16 << 20


class Lender:
    """It works in a git folder of omp's own, where no filter is defined, and so none can run."""

    def __init__(self, repository: Repository, git_dir: Path) -> None:
        self._repository = repository
        self._git_dir = git_dir
        self._objects = repository.common_dir / "objects"
        quoted = str(self._objects).replace("\\", "\\\\").replace('"', '\\"')
        self._env = {
            "GIT_DIR": str(git_dir),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{quoted}"',
        }

    def index_bytes(self) -> int:
        return self._repository.identity()[1]

    def offers(self) -> tuple[bytes, dict[bytes, int]]:
        """The index's listing, and the size in git of each file that git takes for unchanged.

        The caller compares that with the file's own, which tells converted line ends and LFS pointers.
        """
        repository = self._repository
        identity = repository.identity()
        listing = repository.listing()
        rows = [row for row in listing.split(b"\0") if row.startswith(PLAIN_ENTRY)]
        if not rows or rows[0][NAME_START - 1 : NAME_START] != b"\t":  # the repository uses SHA-256
            return listing, {}
        try:
            self._furnish()
            changed = self._git("diff-files", "-z", "--name-only", "--ignore-submodules").split(b"\0")
            offers = dict(zip([row[NAME_START:] for row in rows], self._sizes(rows, listing), strict=True))
        except (OmpError, OSError, ValueError):  # the last if git lacks an object
            return listing, {}
        for name in changed:
            offers.pop(name, None)
        if identity != repository.identity():
            return listing, {}
        return listing, offers

    def filtered(self, attribute_files: Iterable[bytes]) -> list[bytes]:
        """The tracked files that a filter or an encoding may change without changing their size."""
        if not FILTERING.search(self._attributes(attribute_files)):
            return []
        plain = ":(exclude,attr:!filter !ident !working-tree-encoding)"
        return self._repository.git("ls-files", "-z", plain).split(b"\0")

    def pin(self) -> None:
        """Link git's object files here. That takes no room, and they outlast `git gc` and `rm -rf .git`."""
        wanted = _object_files(self._objects, loose=not self._is_mostly_loose())
        pinned = self._git_dir / "objects"
        present = set(_object_files(pinned, loose=True))
        for name in present.difference(wanted):
            (pinned / name).unlink(missing_ok=True)
        for folder in {os.path.dirname(name) for name in wanted}:
            storage.make_private_dir(pinned / folder)
        for name in wanted:
            if name not in present:
                try:
                    os.link(f"{self._objects}/{name}", f"{pinned}/{name}")
                except (FileExistsError, FileNotFoundError):
                    continue
                except OSError:
                    return  # another file system

    def call_in(self, changes: Sequence[Change], blobs: Blobs) -> None:
        """Copy the former contents that the store lacks."""
        old = [change.before for change in changes if change.before and change.before.has_content]
        missing = {version.blob: version.size for version in old if not blobs.has(version.blob, version.size)}
        with_crlf = {}
        for batch in _batches(missing):
            self._furnish()
            with suppress(OmpError):  # /undo names a file whose content is lost
                for blob, data in read_objects(batch, self._git_dir, self._env):
                    blobs.add_bytes(data)
                    # Only where sizes were not compared: it was checked out under an `autocrlf` of the past.
                    if len(data) != missing[blob] == len(data) + data.count(b"\n"):
                        with_crlf[blob] = blobs.add_bytes(data.replace(b"\n", b"\r\n"))
        for change in changes:
            if change.before and change.before.blob in with_crlf:
                change.before = replace(change.before, blob=with_crlf[change.before.blob])

    def _sizes(self, rows: list[bytes], listing: bytes) -> Iterable[int]:
        if self._is_mostly_loose() and not self._may_convert(listing):
            return [ANY_SIZE] * len(rows)  # git would open a file for each
        request = b"\n".join([row[ID] for row in rows])
        sizes = self._git("cat-file", "--buffer", "--batch-check=%(objectsize)", stdin=request)
        return map(int, sizes.split())

    def _is_mostly_loose(self) -> bool:
        """Judged by one of the 256 folders, as git does."""
        sample = self._objects / "17"
        return sample.is_dir() and len(os.listdir(sample)) * 256 > MAX_LOOSE_OBJECTS

    def _may_convert(self, listing: bytes) -> bool:
        repository = self._repository
        if b".gitattributes\0" in listing or (repository.root / ".gitattributes").exists():
            return True
        autocrlf = repository.git("config", "--default", "false", "core.autocrlf").strip()
        return autocrlf != b"false" or bool(CONVERTING.search(self._attributes(())))

    def _attributes(self, files: Iterable[bytes]) -> bytes:
        """The text of these files, and of those that apply to the whole repository."""
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/attributes")
        own = self._repository.git("config", "--path", "--default", str(usual), "core.attributesFile").strip()
        text = b""
        for name in (*files, own, os.fsencode(self._objects.parent / "info/attributes")):
            with suppress(OSError):
                text += storage.read_bytes(Path(os.fsdecode(name)))
        return text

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


def _object_files(objects: Path, *, loose: bool) -> list[str]:
    found = []
    with suppress(OSError):
        for folder in os.listdir(objects):
            if folder == "pack":
                names = os.listdir(objects / folder)
                found += [f"pack/{name}" for name in names if name.endswith((".pack", ".idx"))]
            elif loose and len(folder) == 2:
                found += [f"{folder}/{name}" for name in os.listdir(objects / folder)]
    return found


def _batches(sizes: dict[str, int]) -> Iterator[list[str]]:
    batch = []
    room = BYTES_PER_READ
    for blob, size in sizes.items():
        batch.append(blob)
        room -= size
        if room <= 0:
            yield batch
            batch = []
            room = BYTES_PER_READ
    if batch:
        yield batch
