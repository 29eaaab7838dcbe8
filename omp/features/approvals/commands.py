"""Whether a command may run where no sandbox confines it."""

import os
import shlex
from collections.abc import Iterator

from msgspec.structs import replace

from omp.agent.host import Host
from omp.agent.permissions import Access, Concern
from omp.base.wording import listed
from omp.features.approvals import summary
from omp.features.approvals.granted import Granted
from omp.features.approvals.places import Places
from omp.features.approvals.settings import BASH_ALLOW
from omp.workspace.running.sandbox.confinement import Confinement
from omp.workspace.running.shell import effects
from omp.workspace.running.shell.parse import Part, parse

MAX_DIRECTORY_CHANGES = 4
FULL_RIGHTS = "with your full rights: all your files, your keys and the network"


class CommandPolicy:
    def __init__(self, host: Host, access: Access, granted: Granted) -> None:
        self._host = host
        self._command = access.command or ""
        self._cwd = access.cwd or host.cwd
        self._leaves_sandbox = access.confinement is Confinement.LEFT
        self._rights = f"{summary.where(access.confinement)}, {FULL_RIGHTS}"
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
        lines = dict.fromkeys(map(summary.quoted, parts))
        reason = f"it would run {listed(list(lines))} {self._rights}"
        patterns = list(dict.fromkeys(map(summary.pattern_for, parts)))
        if "" in patterns:
            return Concern(reason, self._exactly)
        quoted = listed(list(map(shlex.quote, patterns)))
        remedy = f"add {quoted} to the setting {BASH_ALLOW.key}, or pass `--approval-mode yolo`"
        return Concern(reason, tuple(("command", pattern) for pattern in patterns), remedy)

    def _allows(self, part: Part) -> bool:
        return not part.altered and self._granted.allows_command(part.line)
