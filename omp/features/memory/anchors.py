"""Tying a memory to the code that it names, and telling later what has become of that."""

import os
import re
from collections import defaultdict
from functools import cached_property

from msgspec.structs import replace

from omp.base.project import Project
from omp.features.memory.item import Item, Symbol
from omp.features.memory.repository import Repository
from omp.features.memory.wording import STOP_WORDS, prose_and_code

SCANNED_CHARACTERS = 4000
MAX_NAMES = 12
MAX_NAMESAKES = 30
_TOKEN = r"[\w@+./-]+"
_MAY_NAME_A_PATH = r"[./]\w|\w/|file"
_MAY_NAME_A_SYMBOL = r"[_`(]|[a-z][A-Z]|function |class |method "
_POINTED_AT = r"`(?:\w+\.)*(\w{3,})(?:\(\))?`|\b(\w{3,})\(\)|\b(?:function|class|method) (\w{3,})"


def anchored(project: Project, items: list[Item]) -> list[Item]:
    """The items with the commit, and with those of the paths and symbols they name that exist now."""
    finder = _Finder(Repository(project))
    commit = project.head()
    fresh = {at: finder.paths_in(item) for at, item in enumerate(items) if not _is_anchored(item)}
    names = {at: finder.names_in(items[at], named) for at, named in fresh.items()}
    wanted = {name for at in fresh if not items[at].is_turn for name in names[at]}
    holders = finder.repository.holders(wanted)
    result = list(items)
    for at, named in fresh.items():
        found = (finder.symbol(name, named, holders.get(name, [])) for name in names[at])
        symbols = tuple(filter(None, found))
        result[at] = replace(items[at], commit=commit, paths=named, symbols=symbols)
    return result


def inherited(item: Item, sources: list[Item]) -> Item:
    """Add the anchors of the items that this one was drawn from, as far as it names them."""
    paths = {
        path: None for source in (item, *sources) for path in source.paths if names_path(item.text, path)
    }
    said = set(re.findall(r"\w+", item.text))
    symbols = {each.name: each for source in (*sources, item) for each in source.symbols if each.name in said}
    return replace(item, paths=tuple(paths), symbols=tuple(symbols.values()))


def names_path(text: str, path: str) -> bool:
    return os.path.basename(path) in text and any(_spells(token, path) for token in _tokens(text))


def checked(project: Project, items: list[Item]) -> list[Item]:
    """The items as they are served: renames are followed, and what is gone is marked."""
    repository = Repository(project)
    return [_check(repository, item) if item.paths or item.symbols else item for item in items]


def _check(repository: Repository, item: Item) -> Item:
    named = filter(_is_inside, item.paths[:MAX_NAMES])  # a teammate or a repository may have written them
    places = {path: path if repository.has(path) else repository.successor(path) for path in named}
    gone = [path for path, place in places.items() if not place]
    moved = {path: place for path, place in places.items() if place not in ("", path)}
    text = item.text
    for old, new in moved.items():
        text = _respelled(text, old, new)
    for symbol in item.symbols[:MAX_NAMES]:
        if not (re.fullmatch(r"\w+", symbol.name) and _is_inside(symbol.path)):
            continue
        expected = places.get(symbol.path) or symbol.path
        home = _home_of(repository, symbol, expected)
        if not home:
            gone.append(symbol.name)
        elif home != expected and symbol.path in places:
            moved[symbol.name] = home
    paths = tuple(place or path for path, place in places.items())
    return replace(item, text=text, paths=paths, stale=bool(gone), gone=tuple(gone), moved=moved)


def _home_of(repository: Repository, symbol: Symbol, expected: str) -> str:
    def holds(path: str) -> bool:
        test = repository.defines if symbol.defined else repository.mentions
        return test(path, symbol.name)

    if holds(expected):
        return expected
    others = [path for path in repository.holders([symbol.name])[symbol.name] if holds(path)]
    if others and symbol.namesakes:
        namesakes = {
            path if repository.has(path) else repository.successor(path)
            for path in filter(_is_inside, symbol.namesakes[:MAX_NAMESAKES])
        }
        others = [path for path in others if path not in namesakes]
    return others[0] if others else ""


class _Finder:
    def __init__(self, repository: Repository) -> None:
        self.repository = repository

    def paths_in(self, item: Item) -> tuple[str, ...]:
        if not re.search(_MAY_NAME_A_PATH, item.text):
            return ()
        prose, _ = prose_and_code(item.text[:SCANNED_CHARACTERS])
        root = f"{self.repository.project.root}/"
        found = []
        for token in dict.fromkeys(_tokens(prose if item.is_turn else item.text[:SCANNED_CHARACTERS])):
            is_pathlike = "/" in token or "." in token or token.endswith("file")
            path = token.removeprefix(root).rstrip("/")
            if not (is_pathlike and _is_inside(path)):
                continue
            if self._may_search(item):
                found.append(self._tracked(path))
            elif self.repository.has(path):
                found.append(path)
        return tuple(dict.fromkeys(filter(None, found)))[:MAX_NAMES]

    def names_in(self, item: Item, paths: tuple[str, ...]) -> list[str]:
        """The words that may be symbols."""
        if not paths and not self._may_search(item):
            return []
        names = _symbols_in(item.text)
        if paths and not item.is_turn:  # any word will do, if a file that the memory names declares it
            said = set(re.findall(r"\w{3,}", _without_paths(item.text[:SCANNED_CHARACTERS]))) - STOP_WORDS
            names += sorted(name for path in paths for name in self.repository.declarations(path) & said)
        return list(dict.fromkeys(names))[:MAX_NAMES]

    def symbol(self, name: str, named: tuple[str, ...], holders: list[str]) -> Symbol | None:
        defines = self.repository.defines
        definers = [path for path in holders[: 10 * MAX_NAMESAKES] if defines(path, name)]
        for path in named:
            if defines(path, name):
                return Symbol(
                    name, path, True, tuple(each for each in definers if each != path)[:MAX_NAMESAKES]
                )
        if definers:
            return Symbol(name, definers[0], True)
        return Symbol(name, holders[0]) if holders and _is_identifier(name) else None

    def _may_search(self, item: Item) -> bool:
        """Turns are many, so they get only what needs no search of the repository."""
        return not item.is_turn and self.repository.project.git_dir is not None

    def _tracked(self, path: str) -> str:
        """Ignored files come and go, so they do not count. A name will do, if only one file has it."""
        alike = self._by_name.get(path.rpartition("/")[2], ())
        matches = [each for each in alike if f"/{each}".endswith(f"/{path}") and self.repository.has(each)]
        if path in matches:
            return path
        return matches[0] if len(matches) == 1 else ""

    @cached_property
    def _by_name(self) -> dict[str, set[str]]:
        """Files and folders."""
        found = defaultdict[str, set[str]](set)
        for path in self.repository.files:
            while path and path not in found[name := path.rpartition("/")[2]]:
                found[name].add(path)
                path = path.rpartition("/")[0]
        return found


def _is_inside(path: str) -> bool:
    return path.isprintable() and {"", ".", "..", ".git"}.isdisjoint(path.split("/"))


def _is_anchored(item: Item) -> bool:
    return bool(item.commit or item.paths or item.symbols)


def _tokens(text: str) -> list[str]:
    return [token.rstrip(".").removeprefix("./") for token in re.findall(_TOKEN, text)]


def _is_identifier(word: str) -> bool:
    """No word of prose looks like this."""
    return (
        re.search(r"^_[a-z]\w|[A-Za-z0-9]_+[A-Za-z0-9]|[a-z][A-Z]", word) is not None
        and not word[0].isdigit()
    )


def _symbols_in(text: str) -> list[str]:
    if not re.search(_MAY_NAME_A_SYMBOL, text):
        return []
    text = _without_paths(text[:SCANNED_CHARACTERS])
    pointed_at = ["".join(groups) for groups in re.findall(_POINTED_AT, text)]
    names = dict.fromkeys([*filter(_is_identifier, re.findall(r"\w+", text)), *pointed_at])
    return [name for name in names if name not in STOP_WORDS and not name.isdigit()][:MAX_NAMES]


def _without_paths(text: str) -> str:
    return re.sub(_TOKEN, lambda found: " " if re.search(r"/|\.[a-z]{1,4}\.?$", found[0]) else found[0], text)


def _spells(token: str, path: str) -> bool:
    token = token.rstrip("/")
    return f"/{path}".endswith(f"/{token}") or (token.startswith("/") and token.endswith(f"/{path}"))


def _respelled(text: str, old: str, new: str) -> str:
    def respell(found: re.Match[str]) -> str:
        token = found[0].rstrip("./")
        if not token or not _spells(token.removeprefix("./"), old):
            return found[0]
        before = token.removesuffix(old) if token.endswith(old) else ""
        return before + new + found[0].removeprefix(token)

    return re.sub(_TOKEN, respell, text)
