"""Reading and replacing files so that a crash or a second process cannot damage them."""

import fcntl
import io
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from omp.base.errors import OmpError

MAX_SETTINGS_FILE_BYTES = 4 << 20
MAX_LOG_BYTES = 1 << 20
CHUNK_BYTES = 1 << 20


def make_private_dir(folder: Path) -> Path:
    """Create a folder and its missing parents for the owner alone."""
    if not folder.is_dir():
        make_private_dir(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
    return folder


def stamp(path: str | Path) -> tuple[int, int, int] | None:
    """A value that changes when the file does; `None` while there is no file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def read_bytes(path: Path, limit: int = MAX_SETTINGS_FILE_BYTES) -> bytes:
    """Read an ordinary file of bounded size; a link to a device or a pipe would never end."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise OmpError(f"{path} is not an ordinary file.")
    if status.st_size > limit:
        raise OmpError(f"{path} is larger than the limit of {limit >> 20} MB.")
    return path.read_bytes()


def read_text(path: Path, limit: int = MAX_SETTINGS_FILE_BYTES) -> str:
    """Read a file that people write, without its BOM and with plain line ends."""
    try:
        return read_bytes(path, limit).decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise OmpError(f"{path}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def replace_file(path: Path, data: bytes, new_mode: int = 0o666, *, durable: bool = True) -> None:
    """Give a file new content in one step, keeping its links, mode and owner.

    Only a `durable` one is sure to be whole after a power cut, which costs a wait for the disk.
    """
    target = Path(os.path.realpath(path))
    old = target.stat() if target.exists() else None
    if old and not os.access(target, os.W_OK):
        raise OmpError(f"{path} is read-only.")
    if old and (old.st_nlink > 1 or old.st_uid != os.geteuid() or not os.access(target.parent, os.W_OK)):
        overwrite_in_place(target, io.BytesIO(data))
        return
    draft = target.with_name(f".omp-{os.urandom(6).hex()}.tmp")
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(draft, flags, 0o600 if old else new_mode), "wb") as file:
            file.write(data)
            file.flush()
            if old:
                with suppress(PermissionError):
                    os.fchown(file.fileno(), -1, old.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            if durable:
                os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:  # the draft's name would mean nothing to the user
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def overwrite_in_place(target: Path, content: BinaryIO) -> None:
    """For a file that must stay the same file, such as one with several names."""
    with target.open("r+b", buffering=0) as file:
        # Grow first: a full disk then fails before any old byte is gone.
        old_size = file.seek(0, os.SEEK_END)
        size = content.seek(0, os.SEEK_END)
        try:
            _copy_range(content, file, old_size, size)
        except OSError:
            file.truncate(old_size)
            raise
        _copy_range(content, file, 0, min(old_size, size))
        file.truncate(size)


def _copy_range(source: BinaryIO, target: BinaryIO, start: int, end: int) -> None:
    source.seek(start)
    target.seek(start)
    for position in range(start, end, CHUNK_BYTES):
        write_all(target.fileno(), source.read(min(CHUNK_BYTES, end - position)))


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def write_private(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Replace one of omp's own files: 0600, in 0700 folders."""
    make_private_dir(path.parent)
    replace_file(path, data, 0o600, durable=durable)


def link_or_copy(source: Path, target: Path) -> None:
    """Give a file or a link a second name, or else a copy. A copy that fails leaves nothing."""
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:
        copy_whole(source, target)


def copy_whole(source: Path, target: Path) -> None:
    try:
        shutil.copy2(source, target, follow_symlinks=False)
    except OSError:
        target.unlink(missing_ok=True)
        raise


def append_to_log(path: Path, text: str) -> None:
    """Add a line to a private log. One that is full becomes the `.old` one."""
    make_private_dir(path.parent)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as file:
        file.write(f"{text}\n".encode())
        if file.tell() > MAX_LOG_BYTES:
            path.replace(path.with_suffix(".log.old"))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other processes from changing `path` meanwhile. Not re-entrant within one folder.

    The lock is on the folder, which outlives the file's replacement and leaves nothing behind.
    """
    folder = os.open(make_private_dir(Path(os.path.realpath(path)).parent), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)
