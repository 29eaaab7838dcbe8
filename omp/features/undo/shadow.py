"""A git repository of omp's own, which holds the contents of a work tree. The user's is never opened."""

import asyncio
import os
import stat
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from msgspec import Struct

from omp.base import locks, paths, process, storage
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.base.text import one_line

MAX_FILE_BYTES = 32 << 20
MAX_FILES = 200_000
MAX_FILES_OUTSIDE_GIT = 20_000
LISTING_SECONDS = 20
MAX_LOOSE_FILES = 200
FILES_PER_PACK = 4000  # git searches the pack that it is writing from the start, for each file
FILE = "100644"
PROGRAM = "100755"
LINK = "120000"
_NEVER_STORED = b"node_modules/\n.venv/\n__pycache__/\n"
_LAYOUT = {
    "config": "[core]\nrepositoryformatversion = 0\nsharedRepository = 0600\ncompression = 1\nfsync = none\n"
    "[gc]\nauto = 0\nwriteCommitGraph = false\n[pack]\nwindowMemory = 32m\n",
    # Bytes are stored as they are, whatever the project's attributes ask for.
    "info/attributes": "* -text -eol -filter -ident -working-tree-encoding\n",
    "HEAD": "ref: refs/heads/none\n",
}


class Version(Struct, frozen=True, array_like=True):
    """One state of a file."""

    mode: str
    blob: str


class Snapshot(Struct, frozen=True):
    tree: str
    skipped: list[bytes]
    """Files that are too large or unreadable and, with a final slash, repositories of their own."""


class Shadow:
    """Names are bytes, relative to the root. Hold `locked` around any use."""

    def __init__(self, project: Project, limit_bytes: int) -> None:
        self.root = project.root
        self.limit_bytes = limit_bytes
        self.folder = paths.home() / "undo" / f"{Project(project.root, project.root).key}.v1"
        self._is_repository = project.git_dir is not None
        self._max_files = MAX_FILES if self._is_repository else MAX_FILES_OUTSIDE_GIT
        self._knows_ignored = False
        self._env = {
            "PATH": os.environ.get("PATH", os.defpath),
            # Or glibc returns zlib's buffers to the kernel after each file, which doubles a first snapshot.
            "MALLOC_TOP_PAD_": str(4 << 20),
            "GIT_DIR": str(self.folder),
            "GIT_WORK_TREE": str(self.root),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "core.excludesFile",
            "GIT_CONFIG_VALUE_0": str(project.identity / ".git/info/exclude"),
        }

    @property
    def is_new(self) -> bool:
        """The next snapshot has to read every file."""
        return not (self.folder / "index").exists()

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """Other sessions in the same work tree share the index."""
        async with locks.lease(storage.make_private_dir(self.folder)):
            if not (self.folder / "HEAD").exists():
                self._initialise()
            if not self._knows_ignored:
                await self._learn_ignored()
            (self.folder / "index.lock").unlink(missing_ok=True)  # left by a git that was killed
            os.utime(self.folder)
            yield

    async def git(self, *arguments: str, stdin: bytes | None = None, allowed: Sequence[int] = (0,)) -> bytes:
        done = await process.run(["git", *arguments], self.root, env=self._env, stdin=stdin)
        if done.code not in allowed:
            raise OmpError(f"git failed: {one_line(done.stderr.decode(errors='replace'), 200)}")
        return done.stdout

    async def unstored(self) -> tuple[list[bytes], list[bytes]]:
        """The files that have changed since the last snapshot, and those that are new."""
        try:
            async with asyncio.timeout(LISTING_SECONDS):
                changed, new = await asyncio.gather(
                    self.git("diff-files", "-z", "--name-only"),
                    self.git("ls-files", "-z", "--others", "--exclude-standard", *self._own_files()),
                )
        except TimeoutError:
            raise OmpError(f"listing the files takes over {LISTING_SECONDS} s") from None
        return _names(changed), _names(new)

    async def snapshot(self) -> Snapshot:
        """Store every file that git would not ignore. Only what changed since the last time is read."""
        if not self._is_repository and self.root == Path.home().resolve():
            raise OmpError("omp takes no snapshots of a home folder")
        changed, new = await self.unstored()
        stored, gone, skipped = await asyncio.to_thread(self._sort, changed + new)
        if dropped := set(changed).intersection(gone + skipped):
            await self.git("update-index", "-z", "--force-remove", "--stdin", stdin=_listing(dropped))
        # Files that count as big go straight into a pack, and so do not take a disk block each.
        packing = ("-c", "core.bigFileThreshold=1") if len(stored) > MAX_LOOSE_FILES else ()
        for start in range(0, len(stored), FILES_PER_PACK):
            add = ("update-index", "-z", "--add", "--remove", "--replace", "--stdin")
            await self.git(*packing, *add, stdin=_listing(stored[start : start + FILES_PER_PACK]))
        return Snapshot(await self._id_from("write-tree"), skipped)

    async def compare(self, old: str, new: str) -> dict[bytes, tuple[Version | None, Version | None]]:
        fields = (
            _names(await self.git("diff-tree", "-r", "-z", "--no-renames", old, new)) if old != new else []
        )
        differences = {}
        for description, name in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, status = description[1:].decode().split()
            differences[name] = (
                None if status == "A" else Version(old_mode, old_blob),
                None if status == "D" else Version(new_mode, new_blob),
            )
        return differences

    async def ignores(self, name: bytes) -> bool:
        listing = _listing([b"./" + name])
        return bool(
            await self.git("check-ignore", "--no-index", "-z", "--stdin", stdin=listing, allowed=(0, 1))
        )

    async def store(self, name: bytes) -> Version | None:
        """Keep one file as it is now, wherever it is."""
        if (found := read_file(self.path(name))) is None:
            return None
        mode, data = found
        return Version(mode, await self._id_from("hash-object", "-w", "--no-filters", "--stdin", stdin=data))

    async def contents(self, versions: Sequence[Version]) -> list[bytes]:
        output = await self.git(
            "cat-file", "--batch", stdin="".join(f"{v.blob}\n" for v in versions).encode()
        )
        found = []
        position = 0
        for _ in versions:
            end = output.index(b"\n", position)
            size = output[position:end].rpartition(b" ")[2]
            if not size.isdigit():
                raise OmpError(f"The undo store {self.folder} has lost a file. Delete it to start afresh.")
            found.append(output[end + 1 : end + 1 + int(size)])
            position = end + int(size) + 2
        return found

    async def protect(self, label: str, versions: Iterable[Version], tree: str = "") -> None:
        """Keep these objects from being collected, in place of those that had the label."""
        rows = {f"100644 blob {version.blob}\t{version.blob}" for version in versions}
        if rows:
            rows |= {f"040000 tree {tree}\tsnapshot"} if tree else set()
            tree = await self._id_from("mktree", stdin="\n".join(rows).encode() + b"\n")
        if tree:
            storage.write_private(self.folder / "refs" / label, f"{tree}\n".encode())
        else:
            self.release(label)

    def release(self, label: str) -> None:
        (self.folder / "refs" / label).unlink(missing_ok=True)

    async def size(self) -> int:
        rows = (line.split(b": ") for line in (await self.git("count-objects", "-v")).splitlines())
        return sum(int(value) << 10 for key, value in rows if key.startswith(b"size"))

    async def collect(self) -> None:
        await self.git("repack", "-a", "-d", "-n", "-q")
        await self.git("prune", "--expire=now")

    def path(self, name: bytes) -> Path:
        return self.root / os.fsdecode(name)

    def name(self, path: Path) -> bytes:
        """Absolute for a file outside the root."""
        return os.fsencode(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    async def _id_from(self, *arguments: str, stdin: bytes | None = None) -> str:
        return (await self.git(*arguments, stdin=stdin)).decode().strip()

    def _initialise(self) -> None:
        for name in ("objects", "refs"):
            storage.make_private_dir(self.folder / name)
        for name, text in _LAYOUT.items():
            storage.write_private(self.folder / name, text.encode())

    async def _learn_ignored(self) -> None:
        """The user's own patterns apply too, though the rest of their git configuration must not."""
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
        query = ["git", "config", "--global", "--includes", "--path", "core.excludesFile"]
        named = os.fsdecode((await process.run(query, self.folder.parent)).stdout.strip())
        patterns = _NEVER_STORED
        file = self.folder / "info/exclude"
        with suppress(OSError, OmpError):
            patterns = storage.read_bytes(Path(named or usual)) + b"\n" + patterns
        if not file.exists() or file.read_bytes() != patterns:
            storage.write_private(file, patterns)
        self._knows_ignored = True

    def _own_files(self) -> list[str]:
        own = (folder.resolve() for folder in (paths.home(), paths.cache_dir()))
        return [
            f":(exclude,literal){each.relative_to(self.root)}" for each in own if self.root in each.parents
        ]

    def _sort(self, names: list[bytes]) -> tuple[list[bytes], list[bytes], list[bytes]]:
        """Into those to store, those that are no file any more, and those to skip."""
        if len(names) > self._max_files:
            raise OmpError(f"the project has over {self._max_files:,} files that are not ignored")
        stored = []
        gone = []
        skipped = []
        total = 0
        root = os.fsencode(self.root) + b"/"
        is_real = {
            folder: os.path.realpath(root + folder) + b"/" == root + folder for folder in _folders(names)
        }
        for name in names:
            try:
                status = os.lstat(root + name)
            except OSError:
                gone.append(name)
                continue
            is_file = stat.S_ISREG(status.st_mode)
            if name.endswith(b"/") or (
                is_file and (status.st_size > MAX_FILE_BYTES or not os.access(root + name, os.R_OK))
            ):
                skipped.append(name)
            elif (is_file or stat.S_ISLNK(status.st_mode)) and is_real[name[: name.rfind(b"/") + 1]]:
                stored.append(name)
                total += status.st_size
            else:
                gone.append(name)
        if total > self.limit_bytes * 3 // 4:
            raise OmpError(f"{total >> 20:,} MB of files would not fit undo.maxStoreMb")
        return stored, gone, skipped


def read_file(path: Path) -> tuple[str, bytes] | None:
    """The mode and the content that git would store.

    A folder, or a file behind a link to one, is not the file of this name.
    """
    if path.parent.resolve() != path.parent:
        return None
    if path.is_symlink():
        return LINK, os.readlink(os.fsencode(path))
    if not path.exists() or path.is_dir():
        return None
    return PROGRAM if path.stat().st_mode & stat.S_IXUSR else FILE, storage.read_bytes(path, MAX_FILE_BYTES)


def version_of(path: Path) -> Version | None:
    """A file's present state, without storing it."""
    from hashlib import sha1

    if (found := read_file(path)) is None:
        return None
    mode, data = found
    return Version(mode, sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest())


def _folders(names: Iterable[bytes]) -> set[bytes]:
    return {name[: name.rfind(b"/") + 1] for name in names}


def _names(listing: bytes) -> list[bytes]:
    return listing.split(b"\0")[:-1]


def _listing(names: Iterable[bytes]) -> bytes:
    return b"".join(name + b"\0" for name in names)
