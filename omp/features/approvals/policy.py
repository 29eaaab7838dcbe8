"""Whether a call passes, asks or is refused."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from omp.agent import grants
from omp.agent.host import Host
from omp.agent.permissions import Access, Concern, Grant
from omp.agent.settings import APPROVAL_MODE
from omp.agent.tool import ToolUse
from omp.base import paths
from omp.base.errors import OmpError
from omp.base.settings.setting import Setting
from omp.base.text import clean, count
from omp.features.approvals.settings import APPROVAL, BASH_ALLOW, BASH_ASK, BASH_DENY
from omp.workspace.running.sandbox.confinement import Confinement

if TYPE_CHECKING:
    from omp.workspace.running.shell.parse import Part

PROTECTED_FOLDERS = {".git", ".omp"}
MAX_DIRECTORY_CHANGES = 4
# "Always" for these covers only the very same line: their arguments decide everything.
OPEN_ENDED = (
    r"(ba|z|da|fi)?sh|python[\d.]*|node|deno|bun|perl|ruby|php|awk|sed|eval|source|\.|find|ssh|scp|curl|wget|"
    r"rm|mv|cp|dd|ln|tee|chmod|chown|kill|npx|uvx?|git|docker|cd|cat|grep|rg|sort"
)


class Policy:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._settings = host.settings

    def judge(self, use: ToolUse, raised: Iterable[Concern]) -> Concern | None:
        """`None` lets the call pass; one that may never run raises. `raised` are the extensions' concerns."""
        name = use.tool.name
        access = use.access
        mode = self._settings[APPROVAL_MODE]
        rule = self._settings[APPROVAL].get(name)
        if rule == "deny":
            raise OmpError(f"Denied: {APPROVAL.key} forbids {name}.")
        if access.command is not None and self._names(BASH_DENY, access.command):
            raise OmpError(f"Denied: {BASH_DENY.key} forbids this command.")
        if self._host.read_only and not self._changes_nothing(access):
            raise OmpError("Denied: this session is read-only for now, and that call could change something.")
        if rule == "prompt":
            return Concern(f"{APPROVAL.key} asks for {name}", remedy=f"change {APPROVAL.key}")
        if access.command is not None and self._names(BASH_ASK, access.command):
            return Concern(f"{BASH_ASK.key} names this command", remedy=f"change {BASH_ASK.key}")
        unsettled = [c for c in raised if not c.grants or not set(c.grants).issubset(self._granted)]
        if insisting := next((concern for concern in unsettled if concern.insists), None):
            return insisting
        if rule == "allow" or mode == "yolo":
            return None
        concerns = [*unsettled, *self._reading(access.reads), *self._writing(access.writes)]
        if access.command is not None:
            # A sandboxed command can plant a program called `ls`, so outside the sandbox none is harmless.
            strict = mode == "always-ask" or access.confinement is Confinement.LEFT
            if strict or access.confinement is Confinement.NONE:
                concerns += self._running(access.command, strict=strict)
            elif "clean" in access.command and not self._host.read_only:
                concerns += self._cleaning(access.command)
        elif access.tier == "exec" or (access.tier == "write" and mode == "always-ask"):
            grant = ("tool", f"{name} {access.scope}".rstrip())
            if grant not in self._granted:
                deed = f"change {count(len(access.writes), 'file')}" if access.writes else f"call {name}"
                concerns.append(Concern(f"it would {deed}", (grant,)))
        if not concerns:
            return None
        wanted = tuple(dict.fromkeys(grant for concern in concerns for grant in concern.grants))
        reason = concerns[0].reason
        if access.confinement is Confinement.LEFT:
            reason += ", outside the sandbox"
        return Concern(
            reason,
            wanted if all(c.grants for c in concerns) else (),
            concerns[0].remedy,
        )

    @cached_property
    def _granted(self) -> list[Grant]:
        return grants.load(self._host.project)

    def _changes_nothing(self, access: Access) -> bool:
        if access.command is None:
            return access.tier == "read" or access.harmless
        from omp.workspace.running.shell.effects import is_read_only

        return access.confinement is Confinement.SANDBOX or is_read_only(access.command, self._host.cwd)

    def _reading(self, targets: Iterable[Path]) -> Iterator[Concern]:
        for path in targets:
            if paths.is_secret(path) and not path.is_dir():
                yield from self._unless_granted("read", path, "may hold secrets")
            elif not self._in_project(path) and not any(map(path.is_relative_to, self._readable)):
                yield from self._unless_granted("read", path, "is outside the project")

    def _writing(self, targets: Iterable[Path]) -> Iterator[Concern]:
        for path in targets:
            if (root := self._root_of(path)) is None:
                yield from self._unless_granted("write", path, "is outside the project")
            elif PROTECTED_FOLDERS.intersection(map(str.lower, path.relative_to(root).parts)):
                yield from self._unless_granted("write", path, "controls git or omp")
            elif paths.is_secret(path):
                yield from self._unless_granted("write", path, "may hold secrets")

    def _in_project(self, path: Path) -> bool:
        return self._root_of(path) is not None

    def _root_of(self, path: Path) -> Path | None:
        """The project or the added folder that holds a path. omp's own state is never part of either."""
        state = Path(os.path.realpath(paths.home()))
        for root in (self._host.project.root, *self._host.options.added_folders):
            if path.is_relative_to(root) and (root.is_relative_to(state) or not path.is_relative_to(state)):
                return root
        return None

    @cached_property
    def _readable(self) -> list[Path]:
        """Those within the project do not count: a command could swap one for a link that leads out."""
        folders = self._host.readable()
        return [Path(os.path.realpath(folder)) for folder in folders if not self._in_project(folder)]

    def _unless_granted(self, kind: str, path: Path, why: str) -> Iterator[Concern]:
        if (grant := (kind, clean(str(path)))) not in self._granted:
            yield Concern(f"it would {kind} {paths.display(path, self._host.cwd)}, which {why}", (grant,))

    def _running(self, command: str, *, strict: bool) -> Iterator[Concern]:
        from omp.workspace.running.shell import effects, parse

        if ("exact command", command) in self._granted:
            return
        script = parse.parse(command)
        if not script.understood or sum(map(effects.is_cd, script.parts)) > MAX_DIRECTORY_CHANGES:
            yield Concern("the command's text does not tell all that it does", (("exact command", command),))
            return
        folders = [self._host.cwd]  # each place the shell may be in, since a `cd` can fail
        for part in script.parts:
            if effects.is_cd(part):
                name = part.words[1].text
                folders += [effects.locate(way, f) for f in folders for way in {name, os.path.normpath(name)}]
                yield from self._reading(folders)
            elif not self._allowed(part):
                reads = [effects.files_read(part, folder) for folder in folders]
                if strict or None in reads:
                    yield _command_concern(part, command)
                yield from self._reading(path for found in reads for path in found or ())
        for words, check in ((script.reads, self._reading), (script.writes, self._writing)):
            yield from check(
                effects.locate(t, f) for word in words for f in folders for t in effects.expand(word, f)
            )
        if script.writes:
            yield Concern(f"it would write to {script.writes[0].text}", (("exact command", command),))

    def _cleaning(self, command: str) -> Iterator[Concern]:
        """Undo is the net under a sandboxed command, and `git clean -x` deletes just what that lacks."""
        from omp.workspace.running.shell import effects, parse

        grant = ("exact command", command)
        for part in filter(effects.cleans_ignored, parse.parse(command).parts):
            if not (self._allowed(part) or grant in self._granted):
                yield Concern("it would delete ignored files, which /undo cannot bring back", (grant,))

    def _patterns(self, setting: Setting[list[str]]) -> list[str]:
        """These lists add up, so a project's does not lift the user's."""
        return [pattern for _, patterns in self._settings.each(setting) for pattern in patterns]

    def _allowed(self, part: "Part") -> bool:
        patterns = self._patterns(BASH_ALLOW)
        patterns += (pattern for kind, pattern in self._granted if kind == "command")
        return not part.altered and any(_matches(pattern, part.line) for pattern in patterns)

    def _names(self, setting: Setting[list[str]], command: str) -> bool:
        """Whether a restricting rule applies. Where the parse is in doubt, its words anywhere suffice."""
        patterns = self._patterns(setting)
        if not patterns:
            return False
        from omp.workspace.running.shell.parse import parse

        script = parse(command)
        lines = [line for part in script.parts for line in (part.line, re.sub(r"^\S*/", "", part.line))]
        if any(_matches(pattern, line) for pattern in patterns for line in lines):
            return True
        doubtful = not script.understood or any(
            p.altered or re.search(r"\b(\w*sh|eval)\b", p.line) for p in script.parts
        )
        starts = (re.escape(pattern.partition("*")[0].strip()) for pattern in patterns)
        return doubtful and any(re.search(rf"(?<![\w-]){start}(?![\w-])", command) for start in starts)


def _matches(pattern: str, line: str) -> bool:
    """`*` stands for any text; `npm test *` also matches a bare `npm test`."""
    from fnmatch import fnmatchcase

    pattern = pattern.replace("[", "[[]").replace("?", "[?]")
    return fnmatchcase(line, pattern) or fnmatchcase(line, pattern.removesuffix(" *"))


def _command_concern(part: "Part", command: str) -> Concern:
    words = [word.text for word in part.words] or [""]
    reason = f"it would run {words[0]}"
    prefix = _grantable_prefix(words)
    if part.altered or not prefix or "*" in prefix:
        return Concern(reason, (("exact command", command),))
    pattern = f"{prefix} *"
    remedy = f"add {shlex.quote(pattern)} to the setting {BASH_ALLOW.key}, or pass `--approval-mode yolo`"
    return Concern(reason, (("command", pattern),), remedy)


def _grantable_prefix(words: list[str]) -> str:
    """The start of a command that says what it does, such as `npm run test`; empty if none does."""
    program = words[0].rpartition("/")[2]
    second = "".join(words[1:2])
    has_subcommand = re.fullmatch(r"[a-z][a-z-]*", second) and program not in ("touch", "mkdir", "echo")
    if second in ("run", "exec", "-m"):
        return " ".join(words[:3]) if len(words) > 2 and not words[2].startswith("-") else ""
    if re.fullmatch(OPEN_ENDED, program) and not (program == "git" and has_subcommand):
        return ""
    return " ".join(words[: 2 if has_subcommand else 1])
