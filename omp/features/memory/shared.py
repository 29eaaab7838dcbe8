"""The file in which a team shares facts and rules through its repository: one JSON object a line."""

from collections.abc import Callable, Collection
from hashlib import sha256
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from omp.base import jsonio, storage
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.base.reporting import explain
from omp.base.text import clean
from omp.features.memory.item import MAX_RULE_CHARACTERS, SHARED, Item, Symbol, is_timestamp

FORMAT_VERSION = 1
MERGE_ATTRIBUTE = "memory.jsonl merge=union"
CONFLICT_MARKERS = ("<<<<<<<", "=======", ">>>>>>>", "|||||||")


class _Line(Struct, frozen=True, omit_defaults=True):
    text: str
    kind: Literal["note", "rule"] = "note"
    timestamp: str = ""
    author: str = ""
    commit: str = ""
    paths: tuple[str, ...] = ()
    symbols: tuple[Symbol, ...] = ()
    version: int = 0
    """On each line, since lines are merged one by one. A line that someone typed may lack it."""


class _Verdicts(Struct):
    accepted: dict[str, bool] = {}
    """By the whole digest of a rule's text."""


class SharedFile:
    def __init__(self, project: Project, warn: Callable[[str], None]) -> None:
        self._project = project
        self._warn = warn
        self.path = project.root / SHARED
        self._read_at: object = None
        self._items: list[Item] = []

    def items(self) -> list[Item]:
        """A rule that the user has not accepted is only something that the repository says."""
        if self._project.config_dir is None or not self.path.exists():
            return []
        status = self.path.stat()
        if (status.st_mtime_ns, status.st_size) != self._read_at:
            self._read_at = (status.st_mtime_ns, status.st_size)
            try:
                found = filter(
                    None, (self._parse(*numbered) for numbered in enumerate(self._lines(), start=1))
                )
                self._items = list({item.id: item for item in found}.values())
            except (OmpError, OSError) as error:
                self._items = []
                self._warn(f"Shared memory is ignored: {explain(error)}")
        return self._items

    def rules(self) -> tuple[list[Item], list[Item]]:
        """Those in force, and those that wait for the user's word."""
        rules = [item for item in self.items() if item.kind == "rule"]
        if not rules:
            return [], []
        from omp.workspace import trust

        verdicts = jsonio.read_state(self._verdicts_file(), _Verdicts).accepted
        waiting = [rule for rule in rules if _digest(rule.text) not in verdicts]
        is_trusted = bool(waiting) and trust.is_trusted(self._project)
        accepted = [rule for rule in rules if verdicts.get(_digest(rule.text), is_trusted)]
        return accepted, [] if is_trusted else waiting

    def judge(self, rules: list[Item], *, accepted: bool) -> None:
        with jsonio.changing_state(self._verdicts_file(), _Verdicts) as verdicts:
            verdicts.accepted |= {_digest(rule.text): accepted for rule in rules}

    def change(self, *, add: Collection[Item] = (), remove: Collection[Item] = ()) -> None:
        """Lines that omp cannot read stay. Their order is a hash's, so that two branches seldom collide."""
        if self._project.config_dir is None:
            raise OmpError("This folder's .omp is your own. Share memories from within a project.")
        self._project.check_supplied(self.path)
        self.path.parent.mkdir(exist_ok=True)
        unwanted = {item.text for item in (*add, *remove)}
        with storage.locked(self.path):
            lines = {_encoded(item) for item in add}
            for number, line in enumerate(self._lines() if self.path.exists() else (), start=1):
                item = self._parse(number, line)
                if not _is_filler(line) and not (item and item.text in unwanted):
                    lines.add(line.strip())
            storage.replace_file(
                self.path, "".join(f"{line}\n" for line in sorted(lines, key=_digest)).encode()
            )
            self._let_git_merge()
        self._read_at = None
        if rules := [item for item in add if item.kind == "rule"]:
            self.judge(rules, accepted=True)

    def _let_git_merge(self) -> None:
        path = self.path.with_name(".gitattributes")
        self._project.check_supplied(path)
        text = storage.read_text(path) if path.exists() else ""
        if MERGE_ATTRIBUTE not in text:
            storage.replace_file(path, f"{text.rstrip()}\n{MERGE_ATTRIBUTE}\n".lstrip().encode())

    def _lines(self) -> list[str]:
        self._project.check_supplied(self.path)
        return storage.read_text(self.path).split("\n")

    def _parse(self, number: int, text: str) -> Item | None:
        if _is_filler(text):
            return None
        try:
            line = jsonio.decode(text.removeprefix("\ufeff"), _DECODER)
        except msgspec.DecodeError as error:
            self._warn(f"{SHARED}:{number} is skipped: {error}.")
            return None
        if line.version > FORMAT_VERSION:
            self._warn(f"{SHARED} has lines of format version {line.version}. Upgrade omp to recall them.")
            return None
        words = clean(line.text).strip()
        if line.kind == "rule" and len(words) > MAX_RULE_CHARACTERS:
            self._warn(
                f"{SHARED}:{number} is skipped: a rule has at most {MAX_RULE_CHARACTERS:,} characters."
            )
            return None
        timestamp = line.timestamp if is_timestamp(line.timestamp) else ""
        item = Item(words, SHARED, timestamp, _digest(words)[:12], line.kind)
        if line.kind == "note":  # of a rule, the user accepts the text alone
            item = replace(
                item, author=line.author[:80], commit=line.commit, paths=line.paths, symbols=line.symbols
            )
        return item if words else None

    def _verdicts_file(self) -> Path:
        """By path, like trust: another clone asks again."""
        return self._project.state("accepted") / "rules.json"


_DECODER = msgspec.json.Decoder(_Line)


def _encoded(item: Item) -> str:
    kind: Literal["note", "rule"] = "rule" if item.kind == "rule" else "note"
    anchors = (item.commit, item.paths, item.symbols)
    return jsonio.dumps(_Line(item.text, kind, item.timestamp, item.author, *anchors, FORMAT_VERSION))


def _is_filler(line: str) -> bool:
    """Both sides of a merge conflict are good lines."""
    return not line.strip() or line.startswith(CONFLICT_MARKERS)


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()
