"""Showing Python's language servers the project's virtual environment, without running any of it.

Servers are not sandboxed, and the model may have written the environment's `python` or a `.pth` file.
"""

import os
import re
import sys
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec import Struct

from omp.base import paths, storage
from omp.base.errors import OmpError

USUAL_NAMES = (".venv", "venv", "env")


class Setup(Struct, frozen=True):
    settings: dict[str, Any] = {}
    variables: dict[str, str] = {}


def setup_for(program: str, root: Path, cwd: Path) -> Setup:
    name = os.path.basename(program)
    environment = _find(root, cwd) if _is_for_python(program) else None
    if environment is None:
        return Setup()
    if name == "ty":  # it only reads
        return Setup(variables={"VIRTUAL_ENV": str(environment)})
    folders = _import_folders(environment)
    if name == "pylsp":  # Jedi imports nothing from paths that it is given so
        return Setup({"pylsp": {"plugins": {"jedi": {"extra_paths": folders}}}})
    return Setup({"python": {"pythonPath": str(_stand_in(environment, folders, root))}})


def packages_stamp(program: str, root: Path, cwd: Path) -> object:
    """It differs once the environment has been made, or a package installed. Servers notice neither."""
    environment = _find(root, cwd) if _is_for_python(program) else None
    if environment is None:
        return None
    records = environment.glob("lib/*/site-packages/*")
    return environment, {path.name for path in records if path.suffix in (".dist-info", ".pth", ".egg-link")}


def _is_for_python(program: str) -> bool:
    name = os.path.basename(program)
    return name in ("ty", "pylsp") or "pyright" in name


def merged(defaults: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    result = dict(defaults)
    for key, value in own.items():
        nested = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if nested else value
    return result


def _find(root: Path, cwd: Path) -> Path | None:
    """The nearest from the working folder upwards, or else the only one in a part of the project."""
    for folder in (cwd, *cwd.parents):
        if folder.is_relative_to(root):
            found = [file.parent for file in folder.glob("*/pyvenv.cfg")]
            usual = [folder / name for name in USUAL_NAMES if folder / name in found]
            if found:
                return usual[0] if usual else min(found)
    below = [file.parent for name in USUAL_NAMES for file in root.glob(f"*/{name}/pyvenv.cfg")]
    return below[0] if len(below) == 1 else None


def _import_folders(environment: Path) -> list[str]:
    """Its packages, and the folders that `.pth` files name, as for an editable install."""
    folders = []
    for packages in sorted(environment.glob("lib/*/site-packages")):
        folders.append(packages)
        for file in sorted(packages.glob("*.pth")):
            with suppress(OmpError, OSError):
                folders += (packages / line.strip() for line in storage.read_text(file).splitlines())
    names = (str(folder) for folder in folders if os.path.isdir(folder))
    return list(dict.fromkeys(name for name in names if name.isprintable()))


def _stand_in(environment: Path, folders: list[str], root: Path) -> Path:
    """Pyright runs an interpreter to ask for its paths. This one has the same paths, and runs no hooks."""
    python = Path(os.path.realpath(environment / "bin/python"))
    version = next((each.name for each in environment.glob("lib/python3*")), "")
    is_python = re.fullmatch(r"python[\d.]*t?", python.name) and python.is_file()
    if python.is_relative_to(root) or not (is_python and version):
        python = Path(os.path.realpath(sys.executable))
        version = f"python{sys.version_info.major}.{sys.version_info.minor}"
    key = sha256(os.fsencode(f"{environment}\0{python}")).hexdigest()[:16]
    folder = paths.home() / "lsp" / key
    packages = folder / "lib" / version / "site-packages"
    storage.write_private(folder / "pyvenv.cfg", os.fsencode(f"home = {python.parent}\n"))
    storage.write_private(packages / "project.pth", os.fsencode("\n".join([*folders, ""])))
    storage.write_private(packages / "sitecustomize.py", b"")  # found ahead of the environment's
    link = storage.make_private_dir(folder / "bin") / "python"
    with suppress(FileExistsError):
        link.symlink_to(python)
    return link
