"""The project's own modules that a Python or JavaScript file imports.

A server may import hundreds, so paths are plain strings here.
"""

import os
import re
from collections.abc import Iterator

from omp.workspace.entrypoints.programs import JAVASCRIPT_SUFFIXES

_PYTHON_IMPORT = r"import[ \t]*(\([\w\s,]*|[\w., \t*]*)"


class Imports:
    def __init__(self) -> None:
        self._listings: dict[str, frozenset[str]] = {}

    def of(self, text: str, file: str, search: list[str]) -> Iterator[str]:
        """`search` are the folders in which Python looks."""
        folder = os.path.dirname(file)
        if file.endswith(JAVASCRIPT_SUFFIXES) or re.match("#!.*node", text):
            for name in re.findall(r"""(?:from|import|require)\s*\(?\s*["'](\.\.?/[^"'\n]*)["']""", text):
                if not name.endswith(".json"):
                    yield from self.javascript_module(f"{folder}/{name}")
            return
        for dots, name in _python_names(text):
            yield from self.python_module(name, [folder + "/.." * (dots - 1)] if dots else search)

    def python_module(self, name: str, search: list[str]) -> Iterator[str]:
        """The files that importing it runs."""
        for start in search:
            for folder in (start, f"{start}/src"):
                for step in filter(None, name.split(".")):
                    names = self._names_in(folder)
                    if f"{step}.py" in names:
                        yield f"{folder}/{step}.py"
                    if step not in names:
                        break
                    folder = f"{folder}/{step}"
                    if "__init__.py" in self._names_in(folder):
                        yield f"{folder}/__init__.py"

    def javascript_module(self, path: str) -> Iterator[str]:
        folder, name = os.path.split(os.path.normpath(path))
        stem = name.removesuffix(".js")  # TypeScript names a module by what it compiles to
        beside = [name, *(stem + suffix for suffix in JAVASCRIPT_SUFFIXES)]
        inside = [f"index{suffix}" for suffix in JAVASCRIPT_SUFFIXES]
        for place, names in ((folder, beside), (f"{folder}/{name}", inside)):
            yield from (f"{place}/{each}" for each in names if each in self._names_in(place))

    def _names_in(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = frozenset(os.listdir(folder))
            except (OSError, ValueError):
                self._listings[folder] = frozenset()
        return self._listings[folder]


def _python_names(text: str) -> Iterator[tuple[int, str]]:
    """Each name that may be a module, with the number of dots before it."""
    for statement in re.finditer(_PYTHON_IMPORT, text):
        before = text[max(0, statement.start() - 200) : statement.start()]
        before = before.rpartition("\n")[2].rpartition(";")[2].strip()
        names = [words[0] for name in statement[1].lstrip("(").split(",") if (words := name.split())]
        if not before:
            yield from ((0, name) for name in names)
        elif source := re.fullmatch(r"from[ \t]+(\.*)([\w.]*)", before):
            yield from ((len(source[1]), f"{source[2]}.{name}") for name in names or [""])
