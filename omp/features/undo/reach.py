"""What a call may change."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct, field

from omp.agent.host import Host
from omp.agent.tool import Tool, ToolUse
from omp.base import paths
from omp.workspace.running.sandbox import temporary
from omp.workspace.running.sandbox.confinement import Confinement

CLOCK_SLACK = 0.02  # file times come from a coarser clock
BRIEF_SECONDS = 1.0


class Call(Struct):
    writes: frozenset[bytes] = frozenset()
    """The files that it names, and the folders that it has to make for them."""
    opaque: bool = False
    """It may change others too."""
    command: bytes = b""
    cwd: Path = Path()
    let_into: tuple[Path, ...] = ()
    """The places that it has asked the sandbox for."""
    is_unconfined: bool = False
    started: float = field(default_factory=time.time)
    ended: float = 0

    def is_at_edge(self, moment: float) -> bool:
        """In its first or last second. In the middle of a long call, the user may be at work."""
        end = self.ended or time.time()
        if not self.started - CLOCK_SLACK <= moment <= end:
            return False
        return moment - self.started <= BRIEF_SECONDS or end - moment <= BRIEF_SECONDS


def of(host: Host, use: ToolUse, *, is_apart: bool) -> Call | None:
    """`None` if it changes nothing. A subagent that `is_apart` has a work tree of its own."""
    access = use.access
    scratch = temporary.folder(host.project)
    opaque = _may_change_anything(use)
    waits_for_job = access.tier == "read" and host.writes_in_background()
    writes = [path for path in access.writes if not path.is_relative_to(scratch)]
    if not (writes or opaque or waits_for_job):
        return None
    if is_apart:
        writes = [path for path in writes if not host.project.contains(path)]
    return Call(
        _with_new_folders(writes),
        # A merge, or a formatter that the user has hooked in, names no files beforehand.
        opaque=opaque or waits_for_job or is_apart or host.changes_unnamed_files(),
        command=(access.command or "").encode(errors="replace"),
        cwd=access.cwd or host.cwd,
        let_into=tuple(place for place in _asked_for(host, use) if not place.is_relative_to(scratch)),
        is_unconfined=access.tier == "exec" and access.confinement is not Confinement.SANDBOX,
    )


def _asked_for(host: Host, use: ToolUse) -> list[Path]:
    if use.access.confinement is not Confinement.SANDBOX:
        return []
    needs = getattr(use.arguments, "needs", ())
    names = [need.removeprefix("write:").strip() for need in needs if need.startswith("write:")]
    return [paths.resolve(name, use.access.cwd or host.cwd) for name in names]


def _may_change_anything(use: ToolUse) -> bool:
    access = use.access
    if access.tier == "write":
        # A tool with the default `access` does not say which files it writes.
        return not access.writes and getattr(use.tool.access, "__func__", None) is Tool.access
    return access.tier == "exec" and not access.harmless


def _with_new_folders(files: Iterable[Path]) -> frozenset[bytes]:
    names = set()
    for path in files:
        names.add(os.fsencode(path))
        for folder in path.parents:
            if os.path.lexists(folder):
                break
            names.add(os.fsencode(folder))
    return frozenset(names)
