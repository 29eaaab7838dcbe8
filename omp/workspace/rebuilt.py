"""The folders that a tool makes again, and whose loss is therefore none."""

import os
from collections.abc import Collection
from pathlib import Path

PYTHON_CACHE = b"__pycache__"
NAMES = frozenset(
    b"node_modules site-packages __pycache__ .next .nuxt .svelte-kit .turbo .parcel-cache .vite .angular"
    b" .gradle .dart_tool .zig-cache .stack-work".split()
)
CACHE_TAG = b"CACHEDIR.TAG"  # Cargo, pytest, mypy, ruff, tox and others leave one
PARTS_OF_A_VENV = frozenset(
    b"pyvenv.cfg bin lib lib64 include share etc man .gitignore .lock CACHEDIR.TAG .DS_Store".split()
)
HANDMADE_SUFFIXES = tuple(
    b".md .txt .sh .py .ipynb .sql .csv .tsv .db .sqlite .yml .yaml .toml .patch .env".split()
)
TOOLS_OWN = (b"README.md", b"CMakeCache.txt", b"install_manifest.txt")


def looks_handmade(name: bytes) -> bool:
    """For a file at the top of a marked folder, where people drop notes, scripts and results."""
    return name.endswith(HANDMADE_SUFFIXES) and name not in TOOLS_OWN


def is_marked(names: Collection[bytes]) -> bool:
    """Whether the names in a folder say that a tool made all of it."""
    if b"pyvenv.cfg" in names:
        return PARTS_OF_A_VENV.issuperset(names)  # `python -m venv .` leaves it among the sources
    if b"CMakeCache.txt" in names:
        return b"CMakeLists.txt" not in names  # and so does `cmake .`
    return CACHE_TAG in names or b"conda-meta" in names or b"meson-private" in names


def is_rebuilt(folder: Path) -> bool:
    return os.fsencode(folder.name) in NAMES or is_marked(os.listdir(os.fsencode(folder)))
