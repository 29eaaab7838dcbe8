"""Whether a command may run where no sandbox confines it."""

import os
import re
import shlex
from collections.abc import Collection, Iterator
from pathlib import Path

from msgspec.structs import replace

from omp.agent import grants
from omp.agent.host import Host
from omp.agent.permissions import Access, Concern, Grant
from omp.base.text import one_line
from omp.base.wording import listed
from omp.features.approvals.places import Places
from omp.features.approvals.settings import BASH_ALLOW
from omp.workspace import authorship, dependencies, entrypoints
from omp.workspace.running.sandbox.confinement import Confinement
from omp.workspace.running.shell import effects
from omp.workspace.running.shell.parse import Part, parse
from omp.workspace.running.shell.patterns import matches

MAX_DIRECTORY_CHANGES = 4
FULL_RIGHTS = "with your full rights: all your files, your keys and the network"
# "Always" for these covers only the very same line: their arguments decide everything.
OPEN_ENDED = (
    r"(ba|z|da|fi)?sh|python[\d.]*|node|deno|bun|perl|ruby|php|awk|sed|eval|source|\.|find|ssh|scp|curl|wget|"
    r"rm|mv|cp|dd|ln|tee|chmod|chown|kill|npx|uvx?|git|docker|cd|cat|grep|rg|sort"
)


class CommandPolicy:
    def __init__(self, host: Host, access: Access, allowed: list[str], granted: Collection[Grant]) -> None:
        self._host = host
        self._command = access.command or ""
        self._cwd = access.cwd or host.cwd
        self._leaves_sandbox = access.confinement is Confinement.LEFT
        self._allowed = allowed
        self._granted = granted
        self._places = Places(host, granted)
        self._script = parse(self._command)
        self._exactly = (("exact command", self._command),)

    def concerns(self, *, always_ask: bool) -> Iterator[Concern]:
        if self._cwd != self._host.cwd:
            yield from self._places.reading([self._cwd])
        if self._exactly[0] not in self._granted:
            # A sandboxed command can plant a program called `ls`, so outside the sandbox none is harmless.
            found = list(self._of_text(strict=always_ask or self._leaves_sandbox))
            if any(concern.grants == self._exactly for concern in found):  # that grant settles them all
                found = [replace(concern, grants=self._exactly) for concern in found]
            yield from found
        yield from self._of_own_code()

    def _of_text(self, *, strict: bool) -> Iterator[Concern]:
        script = self._script
        if not script.understood or sum(map(effects.is_cd, script.parts)) > MAX_DIRECTORY_CHANGES:
            yield Concern(f"it would run this whole command line {self._rights}", self._exactly)
            return
        folders = [self._cwd]  # each place the shell may be in, since a `cd` can fail
        unallowed = []
        read = []
        for part in script.parts:
            if effects.is_cd(part):
                name = part.words[1].text
                folders += [effects.locate(way, f) for f in folders for way in {name, os.path.normpath(name)}]
                read += folders
            elif not self._allows(part):
                reads = [effects.files_read(part, folder) for folder in folders]
                if strict or None in reads:
                    unallowed.append(part)
                read += (path for found in reads for path in found or ())
        if unallowed:
            yield self._of_parts(unallowed)
        yield from self._places.reading(read + effects.targets(script.reads, folders))
        yield from self._places.writing(effects.targets(script.writes, folders))
        if script.writes:
            yield Concern(f"it would write to {listed([word.text for word in script.writes])}", self._exactly)

    def _of_parts(self, parts: list[Part]) -> Concern:
        lines = dict.fromkeys(f"`{one_line(_summary(part), 60)}`" for part in parts)
        reason = f"it would run {listed(list(lines))} {self._rights}"
        patterns = list(dict.fromkeys(map(_pattern_for, parts)))
        if "" in patterns:
            return Concern(reason, self._exactly)
        quoted = listed(list(map(shlex.quote, patterns)))
        remedy = f"add {quoted} to the setting {BASH_ALLOW.key}, or pass `--approval-mode yolo`"
        return Concern(reason, tuple(("command", pattern) for pattern in patterns), remedy)

    def _of_own_code(self) -> Iterator[Concern]:
        """A rule allows a command as the user knew it, not whatever the agent has since put behind it."""
        project = self._host.settings.project
        root = self._host.project.root
        if not authorship.has_record(project):
            return
        env = dependencies.variables_for(project.root, root)
        traced = entrypoints.trace(self._command, self._cwd, root, thorough=True, env=env)
        started = traced.files
        if traced.runs_sources and self._leaves_sandbox:
            started += traced.sources()
        wanted: dict[Path, Grant] = {}
        for path in authorship.written(project, dict.fromkeys(started), copy=root):
            if (grant := grants.for_code(path, root)) not in self._granted:
                wanted[path] = grant
        if wanted:
            names = listed([os.path.relpath(path, self._host.cwd) for path in wanted])
            reason = f"it would run code that the agent wrote, {self._where}: {names}"
            yield Concern(reason, tuple(wanted.values()))

    def _allows(self, part: Part) -> bool:
        return not part.altered and any(matches(pattern, part.line) for pattern in self._allowed)

    @property
    def _where(self) -> str:
        return "outside the sandbox" if self._leaves_sandbox else "without a sandbox"

    @property
    def _rights(self) -> str:
        return f"{self._where}, {FULL_RIGHTS}"


def _summary(part: Part) -> str:
    """The command itself stands above the question, so its start is enough."""
    words = [word.text for word in part.words]
    return _grantable_prefix(words) or "".join(words[:1])


def _pattern_for(part: Part) -> str:
    """What "always" would allow; empty if only the very same line can be."""
    prefix = _grantable_prefix([word.text for word in part.words])
    return "" if part.altered or not prefix or "*" in prefix else f"{prefix} *"


def _grantable_prefix(words: list[str]) -> str:
    """The start of a command that says what it does, such as `npm run test`; empty if none does."""
    program = "".join(words[:1]).rpartition("/")[2]
    second = "".join(words[1:2])
    has_subcommand = re.fullmatch(r"[a-z][a-z-]*", second) and program not in ("touch", "mkdir", "echo")
    if second in ("run", "exec", "-m"):
        return " ".join(words[:3]) if len(words) > 2 and not words[2].startswith("-") else ""
    if re.fullmatch(OPEN_ENDED, program) and not (program == "git" and has_subcommand):
        return ""
    return " ".join(words[: 2 if has_subcommand else 1])
