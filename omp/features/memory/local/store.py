"""One scope's items in SQLite, with their full-text index.

An item's key is its conversation's number followed by its position there, so neighbours differ by one.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

import msgspec

from omp.base import storage
from omp.base.errors import OmpError
from omp.features.memory.item import Item, Kind, Scope
from omp.features.memory.local.terms import searchable

FORMAT_VERSION = 1
POSITION_BITS = 24
FIRST_KEY = {"project": 0, "global": 1 << 56}  # apart, so that one search can span both
BUSY_SECONDS = 60
INTERNED_KINDS = {kind: kind for kind in get_args(Kind)}  # msgspec omits a default only if it is that object
COLUMNS = "text, source, timestamp, id, kind"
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
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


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
        return {
            key: Item(text, source, timestamp, name, INTERNED_KINDS[kind], self._scope)
            for key, text, source, timestamp, name, kind in rows
        }

    def fetch(self, keys: Iterable[int]) -> dict[int, Item]:
        return self.select(
            "WHERE key IN (SELECT value FROM json_each(?))", msgspec.json.encode([*keys]).decode()
        )

    def matching(self, expression: str) -> list[int]:
        return self._keys("SELECT json_group_array(rowid) FROM words WHERE words MATCH ?", expression)

    def dated(self, start: float, end: float) -> list[int]:
        return self._keys("SELECT json_group_array(key) FROM items WHERE time >= ? AND time < ?", start, end)

    def add(self, items: list[Item]) -> None:
        """Within a transaction. An item that is there already takes the later of the two dates."""
        newest = self.value("SELECT max(key) FROM items") or FIRST_KEY[self._scope]
        conversations = newest >> POSITION_BITS
        last_keys = dict[str, int | None]()
        rows = []
        for item in items:
            time = datetime.fromisoformat(item.timestamp).timestamp()
            if self.value("SELECT 1 FROM items WHERE id = ?", item.id):
                redate = "UPDATE items SET timestamp = ?, time = ? WHERE id = ? AND time < ?"
                self.execute(redate, (item.timestamp, time, item.id, time))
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
            rows.append((last + 1, item.id, item.text, item.source, item.timestamp, time, item.kind))
        rows.sort()  # FTS5 is much faster with rising keys
        self.execute_many("INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        self.execute_many(
            "INSERT INTO words (rowid, text) VALUES (?, ?)", ((row[0], searchable(row[2])) for row in rows)
        )

    def delete(self, where: str, *parameters: object) -> None:
        """Within a transaction. No trace of the text stays in the file."""
        self.execute("PRAGMA secure_delete = ON")
        self.execute(f"DELETE FROM words WHERE rowid IN (SELECT key FROM items WHERE {where})", parameters)
        self.execute(f"DELETE FROM vectors WHERE id IN (SELECT id FROM items WHERE {where})", parameters)
        if self.execute(f"DELETE FROM items WHERE {where}", parameters).rowcount:
            self.execute("INSERT INTO words (words) VALUES ('optimize')")

    def _keys(self, sql: str, *parameters: object) -> list[int]:
        """One JSON value crosses from SQLite several times faster than a row for each key."""
        keys: list[int] = msgspec.json.decode(self.value(sql, *parameters))
        return keys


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
    if version == 0:
        with store.transaction():
            if store.value("PRAGMA user_version") == 0:  # unless another process was quicker
                for statement in SCHEMA:
                    store.execute(statement)
