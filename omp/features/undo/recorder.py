"""A session's record of changes. The work is done in a thread, one piece at a time."""

import asyncio
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from omp.agent.events import Progress
from omp.agent.host import Host
from omp.agent.log.entries import CustomEntry
from omp.agent.permissions import Concern
from omp.base import paths
from omp.base.errors import OmpError
from omp.base.text import clean
from omp.features.undo import coverage
from omp.features.undo.copier import Gap
from omp.features.undo.reach import Call
from omp.features.undo.recording import Recording
from omp.features.undo.settings import UNDO_STORE_MB
from omp.features.undo.steps import Entry
from omp.features.undo.store import Store
from omp.workspace.running.sandbox.settings import SANDBOX_WRITE

T = TypeVar("T")
NOTICEABLE_SECONDS = 0.5
FRESH_SECONDS = 0.01
WRITE_GRANTS = ("write", "sandbox write")
STEP_RECORD = "undo_step"


class Recorder:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.store = Store(host.project, host.settings[UNDO_STORE_MB] << 20)
        self.recording: Recording | None = None
        self.step_ids: list[str] = []
        """Those of the latest run."""
        self._turn = asyncio.Lock()
        self._caught_up = 0.0
        self._is_logged = False
        self._let_into: set[Path] = set()
        self._hopeless: OmpError | None = None
        """Why the folders cannot be covered in this session."""

    @property
    def covers_everything(self) -> bool:
        return bool(self.recording and self.recording.tree and not self.recording.copier.gaps)

    async def cover(self, call: Call) -> list[Concern]:
        """Secure what a call may change. Returns a concern about whatever could not be."""
        try:
            async with self._turn:
                gaps = await self._cover(call)
        except (OmpError, OSError) as error:
            return [coverage.concern_about_failure(error)]
        if not gaps:
            return []
        return coverage.concerns_about(gaps, self.label, self._host.grants.of_kind(coverage.GRANT))

    async def begin(self, key: object, call: Call) -> None:
        async with self._turn:
            recording = self._logged()
            if folders := recording.rebuilt_in(call.command):
                await self.in_thread(partial(recording.cover_named, folders, call))
            call.started = time.time()
            recording.activity.calls[key] = call
            recording.journal.append(Entry(busy_since=recording.activity.busy_since))
            if call.is_unconfined:
                recording.note("anything that commands did outside the project")
            if call.opaque and recording.tree is None:
                recording.note("what commands changed while omp could not record it")

    async def cover_granted(self, call: Call) -> list[Concern]:
        """The user has let a command into the places that it asked for. They count until the prompt ends."""
        self._let_into.update(call.let_into)
        return await self.cover(call)

    async def cover_merge(self) -> Call:
        """The work of an isolated subagent is merged next, which may change any file."""
        merge = Call(opaque=True)
        await self.cover(merge)
        return merge

    def end(self, key: object) -> None:
        if self.recording:
            self.recording.activity.end(key)

    async def follow_jobs(self, *, afresh: bool) -> None:
        """With `afresh`, in a new step. That begins before the old one ends, so nothing falls in between."""
        old = None
        if afresh:
            async with self._turn:
                old = self.recording
                self.recording = None
        try:
            await self.cover(Call(opaque=True))
            async with self._turn:
                recording = self._logged()
                recording.activity.had_job = True
                recording.journal.append(Entry(busy_since=recording.activity.busy_since))
        finally:
            if old:
                async with self._turn:
                    await self._close(old)

    async def settle(self) -> None:
        """Record what the calls that have ended did."""
        async with self._turn:
            recording = self.recording
            if recording and (recording.activity.calls or recording.activity.had_job):
                await self._catch_up(recording)

    async def finish(self) -> None:
        async with self._turn:
            recording = self.recording
            self.recording = None
            self._let_into.clear()
            if recording:
                await self._close(recording)

    async def in_thread(self, work: Callable[[], T], on_cancel: Callable[[], None] = lambda: None) -> T:
        """An interrupt waits for the work, so that no record and no file is left half done."""
        loop = asyncio.get_running_loop()
        notice = Progress("undo", "Recording files for /undo…")
        timer = loop.call_later(NOTICEABLE_SECONDS, self._host.emit, notice)
        future = asyncio.ensure_future(asyncio.to_thread(work))
        try:
            return await asyncio.shield(future)
        except asyncio.CancelledError:
            on_cancel()
            await outlast_interrupts(future)
            raise
        finally:
            timer.cancel()
            if loop.time() >= timer.when():
                self._host.emit(Progress("undo", ""))

    def places(self) -> list[Path]:
        """All that a command can change without a question: the project first, and none within another."""
        host = self._host
        root = host.project.root
        others: list[Path | str] = [
            *host.options.added_folders,
            *host.settings[SANDBOX_WRITE],
            *host.grants.of_kind(*WRITE_GRANTS),
            *self._let_into,
        ]
        places = [root]
        for place in sorted({paths.resolve(other, root) for other in others}):
            if not any(map(place.is_relative_to, places)):
                places.append(place)
        return places

    def label(self, name: bytes) -> str:
        return clean(paths.display(Path(os.fsdecode(name)), self._host.cwd))

    def first_entry(self) -> Entry:
        log = self._host.log
        return Entry(since=time.time(), session=log.id, unsaved=log.path is None)

    def _opened(self) -> Recording:
        if self.recording is None:
            self.recording = Recording(self.store, self.first_entry(), self.label)
            self._is_logged = False
        return self.recording

    async def _close(self, recording: Recording) -> None:
        activity = recording.activity
        for key in activity.calls:
            activity.end(key)
        try:
            if activity.calls or activity.had_job:
                await self._catch_up(recording)
        finally:
            await self.in_thread(recording.finish)

    def _logged(self) -> Recording:
        recording = self._opened()
        if not self._is_logged:
            self._host.record(CustomEntry(STEP_RECORD, recording.journal.id))
            self._is_logged = True
        if recording.journal.id not in self.step_ids:
            self.step_ids.append(recording.journal.id)
        return recording

    async def _cover(self, call: Call) -> dict[bytes, Gap]:
        recording = self._opened()
        await self._catch_up(recording, whole=call.opaque, unless_fresh=True)
        await self._cover_files(recording, call.writes)
        if call.opaque:
            await self._cover_places(recording)
        recording.journal.flush()
        if call.opaque:
            return recording.gaps()
        return {name: gap for name, gap in recording.gaps().items() if name in call.writes}

    async def _cover_places(self, recording: Recording) -> None:
        if self._hopeless:
            raise self._hopeless
        places = self.places()
        roots = [os.fsencode(place) for place in places if place.is_dir()]
        if recording.tree is None or roots != recording.tree.roots:
            project = self._host.project
            if project.git_dir is None and Path.home().resolve().is_relative_to(project.root):
                raise OmpError("omp does not copy a whole home folder")
            try:
                await self.in_thread(partial(recording.cover_folders, roots), recording.stop)
            except OmpError as error:
                self._hopeless = error
                raise
            self._caught_up = time.monotonic()
        await self._cover_files(recording, [os.fsencode(place) for place in places if not place.is_dir()])

    async def _cover_files(self, recording: Recording, names: Iterable[bytes]) -> None:
        if not recording.covers(names):
            await self.in_thread(partial(recording.cover_files, names))

    async def _catch_up(
        self, recording: Recording, *, whole: bool = False, unless_fresh: bool = False
    ) -> None:
        activity = recording.activity
        ended = [key for key, call in activity.calls.items() if call.ended]
        if unless_fresh and not ended and time.monotonic() - self._caught_up < FRESH_SECONDS:
            return
        has_job = self._host.writes_in_background()
        activity.had_job |= has_job
        whole |= activity.is_opaque
        try:
            if not recording.is_quiet(whole=whole):
                await self.in_thread(partial(recording.look, whole=whole))
            elif ended:
                recording.journal.append(Entry(busy_since=activity.busy_since))
        finally:
            activity.retire(ended)
            if whole:
                activity.had_job = has_job
                self._caught_up = time.monotonic()


async def outlast_interrupts(future: asyncio.Future[T]) -> None:
    while not future.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([future])
    future.exception()
