"""A rule allows a command as the user knew it, not whatever the agent has since put behind it."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from omp.agent import grants
from omp.agent.host import Host
from omp.agent.permissions import Access, Concern, Grant
from omp.base.wording import listed
from omp.features.approvals import summary
from omp.features.approvals.granted import Granted
from omp.features.approvals.settings import BASH_ALLOW_AGENT_CODE
from omp.workspace import authorship, dependencies, entrypoints
from omp.workspace.entrypoints.programs import DATA_ONLY, GIT_WRITES_FILES, WRITES_FILES
from omp.workspace.running.sandbox.confinement import Confinement
from omp.workspace.running.shell import effects
from omp.workspace.running.shell.parse import Part, parse
from omp.workspace.running.shell.patterns import matches


class AgentCode:
    """Finds the agent's code behind a command that no sandbox confines."""

    def __init__(self, host: Host, access: Access, patterns: list[str], granted: Granted) -> None:
        """`patterns` name the commands that may run it."""
        self._host = host
        self._command = access.command or ""
        self._cwd = access.cwd or host.cwd
        self._confinement = access.confinement
        self._patterns = patterns
        self._granted = granted
        self._script = parse(self._command)
        self._acting = [part for part in self._script.parts if self._acts(part)]
        self._runners = [part for part in self._acting if _program(part) not in DATA_ONLY]
        self._for_this_line = (grants.ANY_CODE, self._command)

    def concerns(self) -> Iterator[Concern]:
        if self._may_run_anything():
            return
        yield from self._of_the_line_itself()
        project = self._host.settings.project
        root = self._host.project.root
        if not authorship.has_record(project):
            return
        env = dependencies.variables_for(project.root, root)
        traced = entrypoints.trace(self._command, self._cwd, root, thorough=True, env=env)
        started = traced.files
        if traced.runs_sources:
            started += traced.sources()
        wanted: dict[Path, Grant] = {}
        for path in authorship.written(project, dict.fromkeys(started), copy=root):
            if (grant := grants.for_code(path, root)) not in self._granted:
                wanted[path] = grant
        if not wanted:
            return
        names = listed([os.path.relpath(path, self._host.cwd) for path in wanted])
        reason = f"it would run code that the agent wrote, {summary.where(self._confinement)}: {names}"
        # Tests follow each edit. Where they have no sandbox to stay in, asking each time would be no help.
        if traced.runs_sources and self._confinement is not Confinement.LEFT:
            yield Concern(reason, self._standing_grants(), self._remedy())
        else:
            yield Concern(reason, tuple(wanted.values()), self._remedy())

    def _of_the_line_itself(self) -> Iterator[Concern]:
        """Files are judged before the line starts, which tells nothing of `cp x Makefile && make`."""
        writer = None
        for part in self._acting:
            if writer and self._runs_files(part):
                reason = (
                    f"it would run {summary.quoted(part)} on whatever {summary.quoted(writer)} has just "
                    f"written, {summary.where(self._confinement)}"
                )
                yield Concern(reason, (self._for_this_line,), self._remedy())
                return
            if _writes_files(part):
                writer = part

    def _may_run_anything(self) -> bool:
        if self._for_this_line in self._granted:
            return True
        return self._script.understood and bool(self._runners) and all(map(self._is_let, self._runners))

    def _is_let(self, part: Part) -> bool:
        if self._confinement is not Confinement.LEFT and _standing_grant(part) in self._granted:
            return True
        return not part.altered and any(matches(pattern, part.line) for pattern in self._patterns)

    def _standing_grants(self) -> tuple[Grant, ...]:
        if self._script.understood and self._runners:
            return tuple(dict.fromkeys(map(_standing_grant, self._runners)))
        return (self._for_this_line,)

    def _remedy(self) -> str:
        yolo = "pass `--approval-mode yolo`"
        if not (self._script.understood and self._runners) or any(part.altered for part in self._runners):
            return yolo
        patterns = listed([shlex.quote(pattern) for _, pattern in self._standing_grants()])
        return f"add {patterns} to the setting {BASH_ALLOW_AGENT_CODE.key}, or {yolo}"

    def _acts(self, part: Part) -> bool:
        return bool(part.words) and not effects.is_cd(part) and effects.files_read(part, self._cwd) is None

    def _runs_files(self, part: Part) -> bool:
        if _program(part) == "git":  # only by way of a hook or a filter, which most projects lack
            words = [word.text for word in part.words]
            return bool(entrypoints.trace(words, self._cwd, self._host.project.root, thorough=True).files)
        return part in self._runners


def _standing_grant(part: Part) -> Grant:
    return grants.ANY_CODE, summary.pattern_for(part) or " ".join([*part.wrappers, part.line])


def _writes_files(part: Part) -> bool:
    if _program(part) == "git":
        return any(word.text in GIT_WRITES_FILES for word in part.words)
    return _program(part) in WRITES_FILES


def _program(part: Part) -> str:
    return os.path.basename(part.words[0].text)
