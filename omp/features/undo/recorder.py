"""Finding out what the agent changes.

A file that a tool names is stored by itself. Once a prompt may change others too, there is a snapshot
of the project, and another at its end.
"""

import asyncio
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from omp.agent.events import Progress
from omp.agent.host import Host
from omp.agent.log.entries import CustomEntry
from omp.base import paths
from omp.base.errors import OmpError
from omp.base.reporting import explain
from omp.base.text import clean
from omp.features.undo.activity import BRIEF_SECONDS, CLOCK_SLACK, Activity
from omp.features.undo.settings import UNDO_STORE_MB
from omp.features.undo.shadow import Shadow, Snapshot
from omp.features.undo.steps import Change, Step, Steps

NOTICEABLE_SECONDS = 0.5
IGNORE_FILES = (".gitignore", "exclude")  # a later snapshot would miss what they come to name
MAX_SINGLE_FILES = 20  # for more, a snapshot is quicker
STEP_RECORD = "undo_step"
COMMANDS_RAN = "what commands did to ignored files, to git's history or outside the project"


class Recorder:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.shadow = Shadow(host.project, host.settings[UNDO_STORE_MB] << 20)
        self.steps = Steps(self.shadow)
        self.activity = Activity()
        self.step: Step | None = None
        self._seen: set[Path] = set()
        self._touched_by_others: set[bytes] = set()
        self._looked = 0.0
        """When the work tree was last searched for changes."""
        self._trouble = ""
        """Why there are no snapshots in this session."""

    async def warm(self) -> None:
        """Take a project's first snapshot while the model is still looking around."""
        if self.shadow.is_new:
            with suppress(OmpError, OSError):
                async with self.shadow.locked():
                    await self.shadow.snapshot()

    async def prepare(self, writes: Iterable[Path], *, opaque: bool, unnamed: bool) -> None:
        """A tool is about to write these files. An `opaque` one may change anything.

        With `unnamed`, other files of the project may change in its wake.
        """
        targets = list(writes)
        fresh = [path for path in targets if path not in self._seen]
        whole = opaque or unnamed or len(self._seen) + len(fresh) > MAX_SINGLE_FILES
        whole |= any(path.name in IGNORE_FILES for path in fresh)
        snapshot = whole and not (self._trouble or (self.step and self.step.baseline))
        if self.step is None or fresh or snapshot:
            notice = Progress("undo", "Recording the project's files for /undo…")
            timer = asyncio.get_running_loop().call_later(NOTICEABLE_SECONDS, self._host.emit, notice)
            try:
                async with self.shadow.locked():
                    await self._extend(fresh, snapshot=snapshot)
            finally:
                timer.cancel()
                if asyncio.get_running_loop().time() >= timer.when():
                    self._host.emit(Progress("undo", ""))
        step = self.step
        assert step is not None
        if opaque and (note := self._blind_spot()) not in step.lost:
            step.lost.append(note)
        if opaque and step.baseline and time.time() - self._looked > BRIEF_SECONDS:
            # The command may rewrite a file that the user has just saved, and so hide that they did.
            async with self.shadow.locked():
                changed_files, new_files = await self.shadow.unstored()
            targets += map(self.shadow.path, changed_files + new_files)
            self._looked = time.time()
        for path in {*targets, *self._seen} if snapshot else targets:
            changed = _change_time(path)
            if changed > step.started and not self.activity.covers(changed):
                self._touched_by_others.add(self.shadow.name(path))

    async def finish(self) -> None:
        if self.step is None:
            return
        async with self.shadow.locked():
            step = self.step
            activity = self.activity
            touched = self._touched_by_others
            self.step = None
            self.activity = Activity()
            self._seen = set()
            self._touched_by_others = set()
            if step:
                await self.complete(step, activity, touched)

    async def complete(self, step: Step, activity: Activity, touched_by_others: set[bytes]) -> None:
        """Compare the files with how the step found them."""
        uncovered = {change.name: change for change in step.changes}
        changes = await self._differences(step, step.baseline) if step.baseline else []
        for change in uncovered.values():
            try:
                change.after = await self.shadow.store(change.name)
            except (OmpError, OSError):
                change.after = change.before
                step.lost.append(self._label(change.name))
        changes = [change for change in changes if change.name not in uncovered] + list(uncovered.values())
        removed = {change.before for change in changes if change.after is None}
        step.changes = []
        for change in changes:
            changed = _change_time(self.shadow.path(change.name))
            is_older = change.before is None and changed < step.started - CLOCK_SLACK
            if change.before == change.after or (is_older and change.after not in removed):
                continue  # a file that is merely no longer ignored is not new
            by_agent = is_older or change.after is None or activity.covers(changed)
            change.doubtful = not by_agent or change.name in touched_by_others
            step.changes.append(change)
        step.started = 0
        step.baseline = None
        await self.steps.save(step)
        if step.changes:
            await self.steps.trim()

    async def _extend(self, paths_to_write: list[Path], *, snapshot: bool) -> None:
        step = self.step or Step(started=time.time())
        is_new = self.step is None
        if snapshot and not step.baseline:
            step.baseline = await self._snapshot()
            self._looked = time.time()
        known = len(step.changes)
        for path in paths_to_write:
            name = self.shadow.name(path)
            if path not in self._seen and not path.is_dir() and not await self._covers(step.baseline, name):
                try:
                    step.changes.append(Change(name, await self.shadow.store(name), None))
                except (OmpError, OSError):
                    step.lost.append(self._label(name))
            self._seen.add(path)
        if is_new or snapshot or len(step.changes) > known:
            await self.steps.save(step)
        if is_new:
            self._host.record(CustomEntry(STEP_RECORD, step.id))
        self.step = step

    async def _snapshot(self) -> Snapshot | None:
        if not self._trouble:
            try:
                return await self.shadow.snapshot()
            except OmpError as error:
                self._trouble = explain(error).rstrip(".")
                self._host.warn(f"/undo will cover edits, but not what commands change: {self._trouble}.")
        return None

    async def _covers(self, baseline: Snapshot | None, name: bytes) -> bool:
        if baseline is None or name.startswith(b"/") or b".git" in name.split(b"/"):
            return False
        return not _is_skipped(name, baseline) and not await self.shadow.ignores(name)

    async def _differences(self, step: Step, baseline: Snapshot) -> list[Change]:
        now = await self._snapshot()
        if now is None:
            step.lost.append(f"any change in the project ({self._trouble})")
            return []
        for name in sorted({*baseline.skipped, *now.skipped}):
            if name.endswith(b"/"):
                if COMMANDS_RAN in step.lost:
                    step.lost.append(f"what commands did in the repository {self._label(name)}")
            elif not 0 < _change_time(self.shadow.path(name)) < step.started:
                step.lost.append(f"{self._label(name)} (too large or unreadable)")
        differences = await self.shadow.compare(baseline.tree, now.tree)
        return [
            Change(name, *versions)
            for name, versions in differences.items()
            if not _is_skipped(name, baseline) and not _is_skipped(name, now)
        ]

    def _blind_spot(self) -> str:
        return f"anything that commands changed ({self._trouble})" if self._trouble else COMMANDS_RAN

    def _label(self, name: bytes) -> str:
        return label(self.shadow.path(name), self._host)


def label(path: Path, host: Host) -> str:
    return clean(paths.display(path, host.cwd))


def _is_skipped(name: bytes, snapshot: Snapshot) -> bool:
    return any(
        name == other or (other.endswith(b"/") and name.startswith(other)) for other in snapshot.skipped
    )


def _change_time(path: Path) -> float:
    try:
        return os.lstat(path).st_ctime
    except OSError:
        return 0
