"""The project's files and history, as memory looks at them. One instance serves one moment."""

import os
import re
from collections.abc import Collection, Iterator
from functools import cached_property

from omp.base import executables, paths
from omp.base.project import Project
from omp.workspace.git import GIT

GIT_SECONDS = 10
MAX_FILE_BYTES = 1 << 20
GREPPED_NAMES = 20  # for more, reading every file once is quicker
MAX_RENAMES = 30
PROSE = re.compile(r"(?i)\.(?:md|rst|txt|adoc|lock|po)$|(?:^|/)(?:change|history|news|readme)[^/.]*$|^\.omp/")
_KEYWORDS = "def|class|function|func|fn|fun|struct|enum|trait|interface|type|const|let|var|val|module|define"
_DECLARED = (
    rf"^[ \t#]*(?:[a-z()]+ ){{0,3}}?(?:{_KEYWORDS})[ \t*]+(?:\([^)\n]{{0,80}}\) )?(?:mut |self\.)?(\w+)"
)
_ASSIGNED = r"(?m)^[ \t]{0,4}(?:export )?(\w+)[ \t]*(?::[^=\n]{1,80})?=(?!=)"
_BRACED = r"(?m)^[ \t]*(?:[\w<>\[\],*&:]+[ \t]+[*&]?){0,6}(\w+)\([^;\n]{0,200}\{[ \t]*$"
_INTRODUCED = r"(?m)^[ \t]*(?:(?:export|async|pub) )*(?:def|class|function|func|fn|struct|interface) (\w+)"
_COMMENT = r"[ \t]*(?:#(?!define)|//|\* )"
LONGEST_LINE = 500


class Repository:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._texts: dict[str, str] = {}
        self._declarations: dict[str, set[str]] = {}
        self._renames: dict[tuple[str, ...], dict[str, str]] = {}

    def has(self, path: str) -> bool:
        return os.path.lexists(self.project.root / path)

    @cached_property
    def files(self) -> list[str]:
        """Those that git tracks or would."""
        return self._git("ls-files", "-z", "--cached", "--others", "--exclude-standard")

    def code(self, path: str) -> str:
        """A source file's text; nothing for any other file."""
        if path not in self._texts:
            self._texts[path] = self._read(path)
        return self._texts[path]

    def mentions(self, path: str, name: str) -> bool:
        return any(self._lines_with(path, name))

    def defines(self, path: str, name: str) -> bool:
        return any(
            name in re.findall(pattern, line)
            for line in self._lines_with(path, name)
            for pattern in (_DECLARED, _ASSIGNED, _BRACED)
        )

    def declarations(self, path: str) -> set[str]:
        """What a keyword such as `def` or `class` introduces at the start of a line."""
        if path not in self._declarations:
            self._declarations[path] = set(re.findall(_INTRODUCED, self.code(path)))
        return self._declarations[path]

    def holders(self, names: Collection[str]) -> dict[str, list[str]]:
        """The source files that have each of these names."""
        found: dict[str, list[str]] = {name: [] for name in names}
        if len(names) > GREPPED_NAMES:
            for path in self.files:
                for name in found.keys() & re.findall(r"\w+", self._read(path)):
                    found[name].append(path)
        elif names:
            patterns = [part for name in names for part in ("-e", name)]
            for path in self._git("grep", "-zlIwF", "--untracked", "--no-color", *patterns):
                for name in names:
                    if self.mentions(path, name):
                        found[name].append(path)
        return found

    def successor(self, path: str) -> str:
        """Where a missing file or folder is now, by git's renames; nothing if it is gone."""
        for _ in range(MAX_RENAMES):
            moved = _follow(path, self._renamed("diff-index", "--cached", "HEAD"))
            if not moved and (last := self._git("rev-list", "-1", "HEAD", "--", path, separator="\n")):
                moved = _follow(path, self._renamed("diff-tree", "-r", "-m", "--no-commit-id", *last))
            if not moved:
                return self._moved_without_git(path)
            if self.has(moved):
                return moved
            path = moved
        return ""

    def _lines_with(self, path: str, name: str) -> Iterator[str]:
        """Comments aside."""
        text = self.code(path)
        at = -1
        while (at := text.find(name, at + 1)) >= 0:
            end = at + len(name)
            if not re.search(r"\w", text[max(at - 1, 0) : at] + text[end : end + 1]):
                before = text[max(at - LONGEST_LINE, 0) : at].rpartition("\n")[2]
                if not re.match(_COMMENT, before):
                    yield before + text[at : at + LONGEST_LINE].partition("\n")[0].rstrip()

    def _moved_without_git(self, path: str) -> str:
        """Until it is staged, a moved file is one that git misses and one of its name that git never saw."""
        if not self._git("ls-files", "-z", "--", path):
            return ""
        new = self._git("ls-files", "-z", "--others", "--exclude-standard")
        namesakes = [each for each in new if os.path.basename(each) == os.path.basename(path)]
        return namesakes[0] if len(namesakes) == 1 else ""

    def _renamed(self, command: str, *arguments: str) -> dict[str, str]:
        if (command, *arguments) not in self._renames:
            fields = self._git(command, "-z", "-M", "--name-status", "--diff-filter=R", *arguments)
            self._renames[command, *arguments] = dict(zip(fields[1::3], fields[2::3], strict=False))
        return self._renames[command, *arguments]

    def _read(self, path: str) -> str:
        file = self.project.root / path
        if PROSE.search(path) or paths.is_secret(path):
            return ""
        try:
            if not (file.is_file() and self.project.contains(file)) or file.stat().st_size > MAX_FILE_BYTES:
                return ""
            data = file.read_bytes()
        except (OSError, ValueError):
            return ""
        return "" if b"\0" in data else data.decode(errors="replace")

    def _git(self, *arguments: str, separator: str = "\0") -> list[str]:
        """Only commands that run no filter or driver of the repository's, and fetch nothing."""
        git = executables.find("git") if self.project.git_dir else None
        if git is None:
            return []
        import subprocess

        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        env |= {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none", "GIT_LITERAL_PATHSPECS": "1"}
        try:
            output = subprocess.run(
                [git, *GIT[1:], *arguments],
                cwd=self.project.root,
                env=env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=GIT_SECONDS,
            ).stdout
        except (OSError, ValueError, subprocess.TimeoutExpired):
            return []
        return [field for field in output.decode(errors="replace").split(separator) if field]


def _follow(path: str, renames: dict[str, str]) -> str:
    """A folder goes where most of its files went."""
    if path in renames:
        return renames[path]
    targets = [
        new.removesuffix(old.removeprefix(path))
        for old, new in renames.items()
        if old.startswith(f"{path}/") and new.endswith(old.removeprefix(path))
    ]
    return max(targets, key=targets.count, default="")
