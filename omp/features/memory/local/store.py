"""One scope's items in SQLite, with their full-text index.

An item's key is its conversation's number followed by its position there, so neighbours differ by one.
The index has a row for an item's prose and one for its code. A row's id is the key followed by its part,
so that one list of ids tells a search where a term stands, and in whose words.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

import msgspec
from msgspec import Struct

from omp.base import storage
from omp.base.errors import OmpError
from omp.features.memory.item import Item, Kind, Scope, Symbol
from omp.features.memory.local.terms import searchable
from omp.features.memory.wording import prose_and_code

FORMAT_VERSION = 2
POSITION_BITS = 24
PART_BITS = 2
SAID, ANSWERED, NOTED, CODE = range(4)
"""The parts: the user's prose, the model's prose, an item that stands alone, and fenced code."""
FIRST_KEY = {"project": 0, "global": 1 << 56}  # apart, so that one search can span both
BUSY_SECONDS = 60
LATEST_FACTS = 2000
INTERNED_KINDS = {kind: kind for kind in get_args(Kind)}  # msgspec omits a default only if it is that object
COLUMNS = "text, source, timestamp, id, kind, extra"
SCHEMA = (
    """CREATE TABLE items (
        key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, text TEXT NOT NULL, source TEXT NOT NULL,
        timestamp TEXT NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL)""",
    "CREATE INDEX items_by_time ON items (time)",
    "CREATE INDEX items_by_source ON items (source)",
    "CREATE VIRTUAL TABLE words USING fts5 (text, tokenize = 'porter unicode61 remove_diacritics 2')",
    "CREATE TABLE vectors (id TEXT PRIMARY KEY, model TEXT NOT NULL, vector BLOB NOT NULL)",
    # How far each stage has read each session file.
    """CREATE TABLE readings (
        stage TEXT, session TEXT, size INTEGER NOT NULL, through TEXT NOT NULL, failures INTEGER NOT NULL,
        PRIMARY KEY (stage, session))""",
    # What the model last wrote into each Markdown file; the rest of the file is the user's.
    "CREATE TABLE generated (name TEXT PRIMARY KEY, text TEXT NOT NULL)",
)
TO_VERSION_2 = (
    "ALTER TABLE items ADD COLUMN extra TEXT NOT NULL DEFAULT ''",
    "CREATE INDEX items_by_kind ON items (kind, time)",
    # Counting 100,000 rows would take longer than a search.
    "CREATE TABLE totals (part INTEGER PRIMARY KEY, rows INTEGER NOT NULL)",
    "INSERT INTO totals VALUES (0, 0), (1, 0), (2, 0), (3, 0)",
    "DELETE FROM words",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
CURRENT = "kind != 'replaced'"


class _Extra(Struct, frozen=True, omit_defaults=True):
    author: str = ""
    replaced_by: str = ""
    commit: str = ""
    paths: tuple[str, ...] = ()
    symbols: tuple[Symbol, ...] = ()


_EXTRA = msgspec.json.Decoder(_Extra)


class Store:
    def __init__(self, connection: sqlite3.Connection, scope: Scope) -> None:
        self.execute = connection.execute
        self.execute_many = connection.executemany
        self._connection = connection
        self._scope = scope

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN IMMEDIATE")
        with self._connection:
            yield

    def value(self, sql: str, *parameters: object) -> Any:
        row = self.execute(sql, parameters).fetchone()
        return row and row[0]

    def count(self, where: str = "") -> int:
        return int(self.value(f"SELECT count(*) FROM items {where}"))

    def select(self, clause: str, *parameters: object) -> dict[int, Item]:
        rows = self.execute(f"SELECT key, {COLUMNS} FROM items {clause}", parameters)
        return {row[0]: self._item(*row[1:]) for row in rows}

    def totals(self) -> Counter[int]:
        """How many rows the index has of each part."""
        return Counter(dict(self.execute("SELECT part, rows FROM totals")))

    def fetch(self, keys: Iterable[int]) -> dict[int, Item]:
        return self.select(
            f"WHERE key IN (SELECT value FROM json_each(?)) AND {CURRENT}",
            msgspec.json.encode([*keys]).decode(),
        )

    def latest_facts(self) -> list[Item]:
        """Retained or extracted, latest first."""
        latest = "WHERE kind IN ('note', 'fact') ORDER BY time DESC LIMIT ?"
        return [item for item in self.select(latest, LATEST_FACTS).values() if item.stands_alone]

    def with_texts(self, texts: list[str]) -> dict[int, Item]:
        return self.select(
            "WHERE text IN (SELECT value FROM json_each(?))", msgspec.json.encode(texts).decode()
        )

    def matching(self, expression: str, limit: int = 0) -> list[int]:
        """Rows of the index: all, or the latest."""
        latest = f"ORDER BY rowid DESC LIMIT {limit}" if limit else ""
        rows = f"SELECT rowid AS id FROM words WHERE words MATCH ? {latest}"
        return self._keys(f"SELECT json_group_array(id) FROM ({rows})", expression)

    def dated(self, start: float, end: float) -> list[int]:
        return self._keys("SELECT json_group_array(key) FROM items WHERE time >= ? AND time < ?", start, end)

    def add(self, items: list[Item]) -> None:
        """Within a transaction. An item that is there already takes the later of the two dates."""
        newest = self.value("SELECT max(key) FROM items") or FIRST_KEY[self._scope]
        conversations = newest >> POSITION_BITS
        last_keys = dict[str, int | None]()
        added = {}
        for item in {item.id: item for item in items}.values():
            time = item.time
            self.execute(f"DELETE FROM items WHERE id = ? AND NOT {CURRENT}", (item.id,))
            if self.value("SELECT 1 FROM items WHERE id = ?", item.id):
                redate = "UPDATE items SET timestamp = ?, time = ? WHERE id = ? AND time < ?"
                self.execute(redate, (item.timestamp, time, item.id, time))
                if item.stands_alone:  # it is said of the code as that is now
                    self.set_anchors([item])
                continue
            if not item.stands_alone and item.source not in last_keys:
                last_keys[item.source] = self.value(
                    "SELECT max(key) FROM items WHERE source = ?", item.source
                )
            last = None if item.stands_alone else last_keys[item.source]
            if last is None:
                conversations += 1
                last = conversations << POSITION_BITS
            last_keys[item.source] = last + 1
            added[last + 1] = item
        self._insert(added)

    def set_anchors(self, items: list[Item]) -> None:
        rows = [(_extra(item), item.id) for item in items]
        self.execute_many(f"UPDATE items SET extra = ? WHERE id = ? AND {CURRENT}", rows)

    def rewrite(self, changes: dict[int, Item | None]) -> None:
        """Within a transaction: replace or delete items by key. Nothing of the old text stays in the file."""
        if not changes:
            return
        self.execute("PRAGMA secure_delete = ON")
        spans = [(key << PART_BITS, (key << PART_BITS) + CODE) for key in changes]
        indexed = "FROM words WHERE rowid BETWEEN ? AND ?"
        self._count([row for span in spans for (row,) in self.execute(f"SELECT rowid {indexed}", span)], -1)
        self.execute_many(f"DELETE {indexed}", spans)
        keys = [(key,) for key in changes]
        self.execute_many("DELETE FROM vectors WHERE id = (SELECT id FROM items WHERE key = ?)", keys)
        self.execute_many("DELETE FROM items WHERE key = ?", keys)
        self._insert({key: item for key, item in changes.items() if item})
        self.execute("INSERT INTO words (words) VALUES ('optimize')")

    def delete(self, where: str, *parameters: object) -> None:
        keys = self._keys(f"SELECT json_group_array(key) FROM items WHERE {where}", *parameters)
        self.rewrite(dict.fromkeys(keys))

    def index(self, items: dict[int, Item]) -> None:
        rows = []
        for key in sorted(items):  # FTS5 is much faster with rising ids
            item = items[key]
            prose, code = (item.text, "") if item.stands_alone else prose_and_code(item.text)
            rows.append(((key << PART_BITS) + _prose_part(item), prose))
            if code:
                rows.append(((key << PART_BITS) + CODE, code))
        self.execute_many(
            "INSERT INTO words (rowid, text) VALUES (?, ?)", ((row, searchable(text)) for row, text in rows)
        )
        self._count([row for row, _ in rows], 1)

    def _insert(self, items: dict[int, Item]) -> None:
        """A replaced item is kept for `export` alone."""
        rows = []
        for key, item in sorted(items.items()):
            kind = "replaced" if item.replaced_by else item.kind
            rows.append((key, item.id, item.text, item.source, item.timestamp, item.time, kind, _extra(item)))
        self.execute_many("INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
        self.index({key: item for key, item in items.items() if not item.replaced_by})

    def _count(self, rows: list[int], sign: int) -> None:
        for part, number in Counter(map(part_of, rows)).items():
            self.execute("UPDATE totals SET rows = rows + ? WHERE part = ?", (sign * number, part))

    def _item(self, text: str, source: str, timestamp: str, name: str, kind: str, extra: str) -> Item:
        more = msgspec.structs.asdict(_EXTRA.decode(extra)) if extra else {}
        return Item(text, source, timestamp, name, INTERNED_KINDS.get(kind, "note"), self._scope, **more)

    def _keys(self, sql: str, *parameters: object) -> list[int]:
        """One JSON value crosses from SQLite several times faster than a row for each key."""
        keys: list[int] = msgspec.json.decode(self.value(sql, *parameters))
        return keys


def part_of(row: int) -> int:
    return row & ((1 << PART_BITS) - 1)


def _prose_part(item: Item) -> int:
    if item.stands_alone:
        return NOTED
    return ANSWERED if item.kind == "assistant" else SAID


def _extra(item: Item) -> str:
    extra = _Extra(item.author, item.replaced_by, item.commit, item.paths, item.symbols)
    return "" if extra == _Extra() else msgspec.json.encode(extra).decode()


@contextmanager
def open_store(folder: Path, scope: Scope) -> Iterator[Store]:
    """A connection for one piece of work, in one thread."""
    path = folder / "memory.db"
    if not path.exists():
        storage.make_private_dir(folder)
        path.touch(0o600)
    connection = None
    try:
        connection = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)
        store = Store(connection, scope)
        _prepare(store, path)
        yield store
    except sqlite3.DatabaseError as error:
        damaged = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT"))
        fix = " Move the file away, and omp rebuilds what it can from your sessions." if damaged else ""
        raise OmpError(f"Cannot use {path}: {error}.{fix}") from None
    finally:
        if connection:
            connection.close()


def _prepare(store: Store, path: Path) -> None:
    version = store.value("PRAGMA user_version")
    if version > FORMAT_VERSION:
        raise OmpError(f"{path} has format version {version}. Upgrade omp to read it.")
    if version < FORMAT_VERSION:
        with store.transaction():
            version = store.value("PRAGMA user_version")  # another process may have been quicker
            if version == 0:
                for statement in SCHEMA:
                    store.execute(statement)
            if version < 2:
                for statement in TO_VERSION_2:
                    store.execute(statement)
                store.index(store.select(""))
