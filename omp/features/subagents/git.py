"""Git as an isolated task uses it, which runs no program that a repository names."""

import os
from collections.abc import Iterable
from pathlib import Path

from omp.base import process
from omp.base.errors import OmpError
from omp.base.text import one_line
from omp.workspace import dependencies, git, rebuilt

# No preference of the user's changes what a patch says.
_GIT = (
    *(*git.GIT, "-c", "core.safecrlf=false", "-c", "core.splitIndex=false", "-c", "submodule.recurse=false"),
    *("-c", "apply.whitespace=nowarn", "-c", "apply.ignoreWhitespace=no"),
)
_IDENTITY = {f"GIT_{who}_{what}": "omp" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
# Inside a git hook, these would point every command at the user's own checkout.
_ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class Git:
    def __init__(self, root: Path, env: dict[str, str], filters_off: frozenset[str]) -> None:
        self._root = root
        self._env = env
        self._filters_off = filters_off

    @classmethod
    async def open(cls, root: Path, **variables: str) -> "Git":
        env = {name: value for name, value in os.environ.items() if name not in _ELSEWHERE}
        setup = await git.without_programs(root, env | _IDENTITY | variables)
        return cls(root, setup.env, setup.filters_off)

    def using(self, objects: Path, index: Path) -> "Git":
        variables = {"GIT_OBJECT_DIRECTORY": str(objects), "GIT_INDEX_FILE": str(index)}
        return Git(self._root, self._env | variables, self._filters_off)

    async def run(self, *arguments: str, stdin: bytes | None = None) -> bytes:
        result = await process.run([*_GIT, *arguments], self._root, env=self._env, stdin=stdin)
        if result.code:
            raise OmpError(f"git {arguments[0]}: {one_line(result.stderr.decode(errors='replace'), 300)}")
        return result.stdout

    async def word(self, *arguments: str) -> str:
        return os.fsdecode(await self.run(*arguments)).removesuffix("\n")

    async def names(self, subcommand: str, *arguments: str) -> list[str]:
        return os.fsdecode(await self.run(subcommand, "-z", *arguments)).split("\0")[:-1]

    async def path_of(self, name: str) -> Path:
        """Where the repository keeps its `index` or its `objects`."""
        return self._root / await self.word("rev-parse", "--git-path", name)

    async def changed(self, tree: str, kind: str) -> list[str]:
        """The staged files that differ from a tree in one way: `M`odified, `D`eleted or `U`nmerged."""
        return await self.names("diff-index", "--cached", "--name-only", f"--diff-filter={kind}", tree)

    async def diff(self, tree: str) -> bytes:
        return await self.run("diff-index", "--cached", "--binary", "--full-index", tree)

    async def stage_all(self, ignored: Iterable[str] = ()) -> list[str]:
        """Stage each file as it is on disk. Returns the untracked repositories, which cannot be staged.

        `git add` would run `git status` in each submodule, with the filters of that one's own configuration.
        """
        listed = await self.names("ls-files", "--modified", "--others", "--exclude-standard")
        packages = tuple(await self._untracked_packages(listed)) if listed else ()
        names = [*(name for name in listed if not name.startswith(packages)), *ignored]
        filtered = await self._filtered()  # the index holds what their filter made of them
        gone = [name for name in names if not self._is_there(name)]
        await self._update(["--force-remove"], [*gone, *filtered])
        present = [name for name in (*names, *filtered) if self._is_there(name) and not name.endswith("/")]
        await self._update(["--add", "--remove", "--replace"], present)
        return [name for name in names if name.endswith("/")]

    async def _untracked_packages(self, listed: list[str]) -> list[str]:
        """Folders of installed packages are no part of the work, whether or not git ignores them."""
        found = []
        for folder in filter(rebuilt.is_rebuilt, dependencies.installed(self._root)):
            name = f"{folder.relative_to(self._root)}/"
            is_listed = any(each.startswith(name) for each in listed)  # most are ignored
            if is_listed and not await self.run("--literal-pathspecs", "ls-files", "--", name):
                found.append(name)
        return found

    async def _filtered(self) -> list[str]:
        if not self._filters_off:
            return []
        tracked = await self.run("ls-files", "-z")
        attributes = await self.run("check-attr", "-z", "--stdin", "filter", stdin=tracked)
        fields = os.fsdecode(attributes).split("\0")
        pairs = zip(fields[::3], fields[2::3], strict=False)
        return [name for name, driver in pairs if driver in self._filters_off and self._is_there(name)]

    def _is_there(self, name: str) -> bool:
        """A plain folder, or a file behind a link to one, is not the file of this name."""
        path = self._root / name
        if path.is_dir() and not path.is_symlink() and not (path / ".git").exists():
            return False
        return os.path.lexists(path) and Path(os.path.realpath(path.parent)) == path.parent

    async def _update(self, options: list[str], names: list[str]) -> None:
        if names:
            listing = os.fsencode("\0".join(dict.fromkeys(names)) + "\0")
            await self.run("update-index", *options, "-z", "--stdin", stdin=listing)
