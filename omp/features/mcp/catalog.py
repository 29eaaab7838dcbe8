"""What a server offers, and the copy of it that lets a session start before the server does."""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct

from omp.base import jsonio, paths, secrets
from omp.base.errors import OmpError
from omp.base.jsonrpc import Json
from omp.features.mcp.config import Definition


class ToolInfo(Struct, frozen=True):
    name: str
    description: str
    schema: Json


class PromptInfo(Struct, frozen=True):
    name: str
    description: str
    arguments: dict[str, bool]
    """Each name, and whether it is required."""


class Catalog(Struct, frozen=True):
    tools: tuple[ToolInfo, ...] = ()
    prompts: tuple[PromptInfo, ...] = ()
    has_resources: bool = False
    instructions: str = ""
    unusable: tuple[str, ...] = ()
    """The tools and prompts that are left out because their descriptions break the protocol."""


class _Stored(Struct):
    fingerprint: str = ""
    catalog: Catalog | None = None


class CatalogCache:
    """One file for a server in a folder. It is void once the definition or the program's file changes."""

    def __init__(self, name: str, definition: Definition, root: Path) -> None:
        self._path = paths.cache_dir() / "mcp" / f"{digest([name, os.fsencode(root)])}.json"
        programs = (root / definition.cwd / str(word) for word in (definition.command, *definition.args))
        changed = [os.path.getmtime(path) for path in programs if os.path.isfile(path)]
        self._fingerprint = digest([definition, changed])

    def read(self) -> Catalog | None:
        try:
            stored = jsonio.read_state(self._path, _Stored)
        except (OmpError, OSError):
            return None
        return stored.catalog if stored.fingerprint == self._fingerprint else None

    def write(self, catalog: Catalog | None) -> None:
        if catalog != self.read():
            with suppress(OmpError, OSError):  # without a cache, omp only starts more slowly
                jsonio.write_state(self._path, _Stored(self._fingerprint, catalog), durable=False)


def masked(catalog: Catalog) -> Catalog:
    """A server may repeat a key in its descriptions, which go to the model and to the cache."""
    return msgspec.json.decode(secrets.mask(msgspec.json.encode(catalog).decode()), type=Catalog)


def digest(value: object) -> str:
    return sha256(msgspec.json.encode(value, enc_hook=ascii)).hexdigest()[:32]
