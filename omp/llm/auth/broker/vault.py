"""What a broker serves: the keys of `omp models login` on its host, and their blocks."""

from pathlib import Path
from secrets import token_urlsafe

from msgspec import Struct

from omp.base import jsonio, paths, storage
from omp.base.ids import now_ms
from omp.llm.auth import keystore
from omp.llm.auth.broker import wire
from omp.llm.auth.keystore import KeyBlock, Store, StoredKey, key_id

MAX_KEYS = 10_000
MAX_BLOCKS_ON_A_KEY = 100


class Rejected(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _DisabledKey(Struct, rename="camel"):
    provider: str
    key: str
    cause: str
    disabled_at_ms: int


class _Disabled(Struct):
    keys: list[_DisabledKey] = []


def token(*, anew: bool = False) -> str:
    """The bearer token, which is made when it is first needed."""
    with storage.locked(wire.token_file()):
        if not anew and (saved := saved_token()):
            return saved
        storage.write_private(wire.token_file(), token_urlsafe(32).encode())
        return saved_token()


def saved_token() -> str:
    try:
        return storage.read_text(wire.token_file()).strip()
    except FileNotFoundError:
        return ""


def snapshot() -> wire.Snapshot:
    store = keystore.read()
    entries = {}
    for stored in store.keys:
        entry = _entry(stored)
        name = f"{entry.provider}:api_key"
        blocks = [
            wire.Block(name, block.block_scope, block.blocked_until_ms, block.updated_at_ms)
            for block in sorted(_blocks_on(stored, store), key=lambda block: block.block_scope)
        ]
        entries[entry.id] = wire.SnapshotEntry(entry.id, entry.provider, entry.credential, blocks=blocks)
    now = now_ms()
    return wire.Snapshot(
        generation=store.generation, generated_at=now, server_now_ms=now, credentials=list(entries.values())
    )


def add(upload: wire.Upload, origins: dict[str, str]) -> list[wire.Entry]:
    """Returns all the provider's entries. `origins` says where this host would send each provider's keys."""
    key = upload.credential.key.strip()
    if upload.credential.type != "api_key" or not (key and key.isascii() and key.isprintable()):
        raise Rejected(400, "This broker keeps API keys only.")
    if key.startswith("!"):  # oh-my-pi's clients would run it
        raise Rejected(400, "A key cannot be a `!command`.")
    provider = wire.own_name(upload.provider)
    with keystore.changing() as store:
        if len(store.keys) >= MAX_KEYS:
            raise Rejected(400, f"This broker keeps at most {MAX_KEYS} keys.")
        if not any((stored.provider, stored.key) == (provider, key) for stored in store.keys):
            store.keys.append(StoredKey(provider, origins.get(provider, ""), key))
        return [_entry(stored) for stored in store.keys if stored.provider == provider]


def block(id: int, asked: wire.Block) -> None:
    with keystore.changing() as store:
        stored = _find(id, store)
        if len(_blocks_on(stored, store)) >= MAX_BLOCKS_ON_A_KEY:
            raise Rejected(400, "That key has too many blocks.")
        store.block(stored.provider, stored.key, int(asked.blocked_until_ms), asked.block_scope)


def unblock(id: int) -> None:
    with keystore.changing() as store:
        lifted = _blocks_on(_find(id, store), store)
        store.blocks = [block for block in store.blocks if block not in lifted]


def disable(id: int, cause: str) -> None:
    """Any client may ask for this, and there may be no other copy of the key, so it is only set aside."""
    with keystore.changing() as store:
        stored = _find(id, store)
        disabled = jsonio.read_state(disabled_file(), _Disabled)
        disabled.keys.append(_DisabledKey(stored.provider, stored.key, cause[:200], now_ms()))
        jsonio.write_state(disabled_file(), disabled)
        store.keys = [other for other in store.keys if _entry(other).id != id]


def disabled_file() -> Path:
    return paths.home() / "auth-broker" / "disabled.json"


def _entry(stored: StoredKey) -> wire.Entry:
    id = key_id(f"{stored.provider} {stored.key}")  # one key may serve two providers
    return wire.Entry(id, wire.wire_name(stored.provider), wire.Credential("api_key", stored.key))


def _find(id: int, store: Store) -> StoredKey:
    for stored in store.keys:
        if _entry(stored).id == id:
            return stored
    raise Rejected(404, f"No credential with id={id}")


def _blocks_on(stored: StoredKey, store: Store) -> list[KeyBlock]:
    wanted = (key_id(stored.key), f"{stored.provider}:api_key")
    return [block for block in store.blocks if (block.credential, block.provider_key) == wanted]
