"""A project's installed packages, which git does not track and a copy of the project needs all the same."""

import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from omp.base import storage
from omp.base.errors import OmpError

MAX_DEPTH = 3
MAX_FOLDERS = 2000
MAX_SCRIPT_BYTES = 1 << 20
MAX_COPIED_ENTRIES = 50_000
MAX_COPIED_BYTES = 600 << 20
_CACHES = {".cache", ".tmp", ".vite", ".vite-temp", "__pycache__"}
_VENV_LAYOUT = r"bin|lib(64)?|(python|pypy)[\d.]+t?|site-packages"
_NAMES_PATHS = r"pyvenv\.cfg|\.gitignore|.*\.(pth|egg-link)|_+editable.*\.py"


def is_dependency_folder(path: str) -> bool:
    return os.path.basename(path) == "node_modules" or os.path.isfile(f"{path}/pyvenv.cfg")


def installed(root: Path) -> list[Path]:
    """The virtual environments and `node_modules` folders near the top of a project."""
    found = []
    folders = [(str(root), 0)]
    for folder, depth in folders:  # it grows meanwhile
        for entry in _entries(folder):
            if not entry.is_dir(follow_symlinks=False):
                continue
            if is_dependency_folder(entry.path):
                found.append(Path(entry.path))
            elif depth < MAX_DEPTH and len(folders) < MAX_FOLDERS and not entry.name.startswith("."):
                folders.append((entry.path, depth + 1))
    return sorted(found)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def lend(root: Path, copy: Path) -> list[Path]:
    """Give a copy of the project folders of its own, with the original's packages in them.

    A link to the whole folder would not do: an editable install, or a package of the workspace, would then
    lead back to the original's code, and tests would pass or fail without the copy's changes.
    """
    targets = {folder: copy / folder.relative_to(root) for folder in installed(root)}
    wanted = {folder: to for folder, to in targets.items() if to.parent.is_dir() and not os.path.lexists(to)}
    # Node follows a link, so a linked package would look for files, and write them, in the original.
    of_node = [folder for folder in wanted if folder.name == "node_modules"]
    copied = of_node if _are_small(of_node) else []
    for folder, target in wanted.items():
        _mirror(folder, target, root, copy, _copy if folder in copied else os.symlink)
    return list(wanted.values())


def variables_for(root: Path, copy: Path) -> dict[str, str]:
    """What changes in the environment, so that an active virtual environment is the copy's."""
    given = {name: os.environb.get(name.encode()) for name in ("PATH", "VIRTUAL_ENV", "PYTHONPATH")}
    return {name: os.fsdecode(_moved(value, root, copy)) for name, value in given.items() if value}


def _are_small(folders: list[Path]) -> bool:
    pending = list(map(str, folders))
    entries = 0
    size = 0
    while pending and entries <= MAX_COPIED_ENTRIES and size <= MAX_COPIED_BYTES:
        for entry in _entries(pending.pop()):
            entries += 1
            if not entry.is_dir(follow_symlinks=False):
                size += entry.stat(follow_symlinks=False).st_size
            elif entry.name not in _CACHES:
                pending.append(entry.path)
    return entries <= MAX_COPIED_ENTRIES and size <= MAX_COPIED_BYTES


def _copy(source: str, target: Path) -> None:
    """What cannot be copied, as a package that another user installed, is linked."""
    try:
        if os.path.isdir(source):
            shutil.copytree(source, target, symlinks=True, copy_function=shutil.copy)
        else:
            shutil.copy(source, target)
    except OSError:
        shutil.rmtree(target, ignore_errors=True)
        target.unlink(missing_ok=True)
        target.symlink_to(source)


def _mirror(folder: Path, target: Path, root: Path, copy: Path, place: Callable[[str, Path], None]) -> None:
    target.mkdir()
    for entry in _entries(str(folder)):
        new = target / entry.name
        if entry.is_symlink():
            new.symlink_to(_link_for(entry.path, root, copy))
        elif entry.is_dir():
            if _holds_packages(folder, entry.name):
                _mirror(Path(entry.path), new, root, copy, place)
            elif entry.name not in _CACHES:
                place(entry.path, new)
        elif (text := _text_with_paths(folder, entry)) is not None:
            new.write_bytes(_moved(text, root, copy))
            shutil.copymode(entry.path, new)
        else:
            place(entry.path, new)


def _holds_packages(parent: Path, name: str) -> bool:
    if parent.name == "node_modules":
        return name == ".bin" or name.startswith("@")
    return parent.name != "site-packages" and re.fullmatch(_VENV_LAYOUT, name) is not None


def _link_for(link: str, root: Path, copy: Path) -> str:
    written = os.readlink(link)
    leads_to = Path(os.path.normpath(Path(link).parent / written))
    if not leads_to.is_relative_to(root):
        return str(leads_to)
    return str(copy / leads_to.relative_to(root)) if os.path.isabs(written) else written


def _text_with_paths(folder: Path, entry: os.DirEntry[str]) -> bytes | None:
    """The content of a file that may name the project, or that git would not read through a link."""
    if folder.name in ("bin", ".bin") or re.fullmatch(_NAMES_PATHS, entry.name):
        with suppress(OSError, OmpError):
            data = storage.read_bytes(Path(entry.path), MAX_SCRIPT_BYTES)
            return None if b"\0" in data else data
    return None


def _moved(text: bytes, root: Path, copy: Path) -> bytes:
    return re.sub(re.escape(os.fsencode(root)) + rb"(?![\w.-])", lambda _: os.fsencode(copy), text)
