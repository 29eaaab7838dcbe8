"""`credentials.json`: the keys from `omp models login`, and the blocks on keys of any origin."""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from omp.base import jsonio, paths, secrets, storage
from omp.base.ids import now_ms


class StoredKey(Struct, frozen=True):
    provider: str
    origin: str
    """The only host that gets this key."""
    key: str


class KeyBlock(Struct, frozen=True, rename="camel"):
    credential: int
    provider_key: str
    block_scope: str
    blocked_until_ms: int
    updated_at_ms: int


class Store(Struct):
    generation: int = 0
    keys: list[StoredKey] = []
    blocks: list[KeyBlock] = []

    def block_on(self, provider: str, key: str, scope: str = "") -> KeyBlock | None:
        wanted = (key_id(key), f"{provider}:api_key", scope)
        for block in self.blocks:
            if (block.credential, block.provider_key, block.block_scope) == wanted:
                return block
        return None

    def block(self, provider: str, key: str, until_ms: int, scope: str = "") -> None:
        """A renewed block keeps the later deadline, and always gets a new update time."""
        if earlier := self.block_on(provider, key, scope):
            self.blocks.remove(earlier)
            until_ms = max(until_ms, earlier.blocked_until_ms)
        self.blocks.append(KeyBlock(key_id(key), f"{provider}:api_key", scope, until_ms, now_ms()))


def key_id(key: str) -> int:
    """Names a key without giving it away."""
    return int.from_bytes(sha256(key.encode()).digest()[:4])


def location() -> Path:
    return paths.home() / "credentials.json"


def read() -> Store:
    if not location().exists():
        return Store()
    store = jsonio.read_state(location(), Store)
    store.blocks = [block for block in store.blocks if block.blocked_until_ms > now_ms()]
    for stored in store.keys:
        secrets.register(stored.key)
    return store


@contextmanager
def changing() -> Iterator[Store]:
    with storage.locked(location()):
        store = read()
        yield store
        store.generation += 1
        jsonio.write_state(location(), store)


def block(provider: str, key: str, seconds: float) -> None:
    with changing() as store:
        store.block(provider, key, now_ms() + int(seconds * 1000))
