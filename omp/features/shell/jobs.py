"""A session's commands. One that outlasts its call is a job, and the model learns of its end just once."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from omp.agent.host import Host
from omp.agent.inbox import Timing
from omp.agent.log.entries import CustomEntry
from omp.agent.tool import Output
from omp.base import secrets
from omp.base.errors import OmpError
from omp.base.reporting import explain
from omp.base.text import columns, count, one_line
from omp.features.shell.capture import Capture, Live
from omp.features.shell.confined import Confined
from omp.features.shell.job import Job
from omp.features.shell.launch import LAST_JOB, Launch
from omp.features.shell.output import missing
from omp.features.shell.output.digest import digest
from omp.features.shell.output.redraws import final_text
from omp.features.shell.runner import Runner
from omp.llm.messages import note, text_of
from omp.workspace import authorship

MAX_RUNNING = 32
PREVIEW_CHARS = 600
ANSWER_SECONDS = 10
POLL_SECONDS = 0.05
COMPLETION = "async-result"


class Jobs:
    def __init__(self, host: Host, confined: Confined) -> None:
        self._host = host
        self._confined = confined
        self._runner = Runner(confined)
        self._jobs: dict[int, Job] = {}
        self._waits: set[asyncio.Future[None]] = set()
        """One for each command that a call waits for. When it is done, the command becomes a job."""
        self._news = asyncio.Event()
        self._starting: list[Job] = []
        """Those that the present reply has started."""
        self._last_number: int = host.recorded(LAST_JOB) or 0  # a resumed session gives no number twice

    @property
    def running(self) -> list[Job]:
        return [job for job in self._jobs.values() if not job.ending]

    async def watch(
        self,
        launch: Launch,
        show: Callable[[str], None],
        patience: float | None = None,
        *,
        by_user: bool = False,
    ) -> Output:
        """Run a command with live output. If `patience` or the user's runs out, it goes on as a job."""
        await self._let_start()
        job = Job(launch, by_user=by_user)
        job.live = live = Live(show)
        job.task = self._host.background(self._run(job))
        wait = asyncio.ensure_future(self._runner.elapse(patience) if patience else asyncio.Future())
        self._waits.add(wait)
        try:
            await asyncio.wait([job.task, wait], return_when=asyncio.FIRST_COMPLETED)
            released = wait.cancelled()
            if not job.ending and len(self.running) >= MAX_RUNNING:
                await _cancel(job)
                job.ending = f"stopped: it took long, and there are {MAX_RUNNING} jobs already"
                job.failed = True
        except asyncio.CancelledError:
            await _cancel(job)
            live.flush()  # it is all that remains of an interrupted command
            raise
        finally:
            self._waits.discard(wait)
            wait.cancel()
            live.stop()
            job.live = None
        if job.task.done():
            return await self._result(job)
        self._enrol(job)
        why = "The user sent it to the background" if released else f"Still running after {patience:g} s"
        output = await self._unread(job)
        text = f"{output}\n[{why}, so it goes on as job {job.number}. {self._advice}]"
        return Output(text.lstrip("\n"), f"goes on as job {job.number}", preview=_preview(output))

    def release(self) -> int:
        """Stop waiting for commands, so that they become jobs. Gives their number."""
        if self._waits and len(self.running) + len(self._waits) > MAX_RUNNING:
            raise OmpError(f"{MAX_RUNNING} jobs are running, which is the limit. Stop one first.")
        return sum(wait.cancel() for wait in self._waits)

    async def start(self, launch: Launch) -> Output:
        if len(self.running) >= MAX_RUNNING:
            raise OmpError(f"{MAX_RUNNING} jobs are running, which is the limit. Stop one first.")
        job = Job(launch)
        self._enrol(job)
        job.task = self._host.background(self._run(job))
        text = f"Started job {job.number}. {self._advice}"
        if launch.terminal:
            await self.await_answer(job)
            text += f"\n{await self.read(job)}"
        else:
            self._starting.append(job)
        return Output(text, f"job {job.number}")

    def end_turn(self) -> None:
        self._starting.clear()

    async def end_run(self) -> None:
        await self._runner.rest()

    def get(self, number: int | str | None) -> Job | None:
        return next((job for job in self._jobs.values() if str(job.number) == str(number)), None)

    def find(self, number: int | str | None) -> Job:
        if job := self.get(number):
            return job
        known = ", ".join(map(str, self._jobs))
        raise OmpError(f"Name one of the jobs {known}." if known else "There are no jobs.")

    def listing(self) -> str:
        rows = [
            [str(job.number), job.state, one_line(secrets.mask(job.launch.command))]
            for job in self._jobs.values()
        ]
        return columns(rows) or "There are no jobs."

    async def read(self, job: Job) -> str:
        """The state and the new output. A completion that is still queued is withdrawn, and given instead."""
        output = await self._unread(job)
        queued = job.announcement
        if queued and queued in self._host.inbox.items:
            self._host.inbox.remove(queued)
            return f"{output}\n{text_of(queued.message.content)}".strip()
        return f"{job.headline}\n{output}".rstrip()

    async def wait(self, job: Job, seconds: float) -> None:
        """Until the job ends, the time is up or the user steers. One with a terminal may prompt instead."""
        await self._until(job, seconds, job.prompts if job.launch.terminal else None)

    async def await_answer(self, job: Job, seconds: float = 0) -> None:
        """Like `wait`, but also until the job falls silent."""
        await self._until(job, seconds or ANSWER_SECONDS, partial(job.has_answered, time.monotonic()))

    def wake(self) -> None:
        self._news.set()

    async def stop(self, job: Job, ending: str, *, quietly: bool = False) -> None:
        """`quietly`, if the user sees it anyway."""
        if not job.ending:
            await _cancel(job)
            await self._announce(job, ending, Timing.ASIDE, quietly=quietly)

    async def take_back(self, job: Job) -> None:
        """The model is not told, since the call that started the job leaves its context."""
        await self.stop(job, "stopped because its prompt is being taken back")
        if job.announcement and job.announcement in self._host.inbox.items:
            self._host.inbox.remove(job.announcement)

    def stop_writers(self) -> None:
        """A job keeps the rights that it started with, so it cannot go on in a read-only session."""
        for job in self.running:
            if not (job.launch.read_only or job.stopping):
                job.stopping = True
                self._host.background(self.stop(job, "stopped because plan mode is read-only"))

    async def close(self) -> None:
        """Stop everything, and log what the model has not heard, for the session's next run."""
        await self._runner.rest()
        if running := self.running:
            await asyncio.gather(*(self.stop(job, "stopped because the session ended") for job in running))
        for job in self._jobs.values():
            if job.announcement and job.announcement in self._host.inbox.items:
                self._host.record(job.announcement.message)
                self._host.inbox.remove(job.announcement)

    @property
    def _advice(self) -> str:
        advice = "The `job` tool reads, awaits or stops it."
        if not self._host.frontend.interactive:
            advice += " It is stopped when you give your final answer, so wait for it if you need its result."
        return advice

    async def _let_start(self) -> None:
        """Models send a server's start and a request to it in one reply."""
        if self._starting:
            await asyncio.gather(*map(self.await_answer, self._starting))
            self._starting.clear()

    def _enrol(self, job: Job) -> None:
        self._last_number += 1
        job.number = self._last_number
        self._jobs[job.number] = job
        self._host.record(CustomEntry(LAST_JOB, job.number))
        if job.by_user:
            return
        if self._host.read_only:  # plan mode came on while it ran
            self.stop_writers()
        if not job.launch.read_only:  # what it writes after its call has ended is still the model's work
            job.held.enter_context(authorship.writing(self._host.settings.project))

    async def _run(self, job: Job) -> None:
        try:
            with job.held:
                failure = await self._runner.run(job.launch, job.add, job.attach)
        except (OmpError, OSError) as error:
            failure = explain(error).rstrip(".")
        job.failed = bool(failure)
        if job.number:
            await self._announce(job, failure or "finished", Timing.ASIDE if job.by_user else Timing.STEER)
        else:
            job.ending = failure or "finished"

    async def _result(self, job: Job) -> Output:
        whole = job.unread.text().rstrip("\n")
        text = await digest(whole, job.launch, self._host)
        outcome = count(whole.count("\n") + 1, "line") if whole else "no output"
        failed = job.failed or not job.ending
        if failed:
            outcome = job.ending or "stopped"
            text = f"{text}\n[{outcome}]".lstrip("\n")
        text += missing.hint(text, self._host.project.root, job.launch.cwd)
        text += self._confined.remarks(job.launch, text, failed=failed)
        return Output(text, outcome, failed, preview=_preview(whole))

    async def _unread(self, job: Job) -> str:
        async with job.reporting:
            output = await digest(job.take_output().rstrip("\n"), job.launch, self._host)
            if job.ending:  # its completion has the remarks
                return output
            return output + self._confined.remarks(job.launch, output, failed=False)

    async def _announce(self, job: Job, ending: str, timing: Timing, *, quietly: bool = False) -> None:
        async with job.reporting:
            if job.ending:
                return
            output = await digest(job.unread.text().rstrip(), job.launch, self._host)
            output += self._confined.remarks(job.launch, output, failed=job.failed)
            job.unread = Capture()
            job.ending = ending
            if not quietly:
                self._host.inform(job.headline)
            message = note(COMPLETION, f"{job.headline}\n{output}".rstrip(), job=job.number)
            job.announcement = self._host.inbox.push(message, timing)
            self.wake()

    async def _until(self, job: Job, seconds: float, is_ready: Callable[[], bool] | None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not (job.ending or self._steered() or (is_ready and is_ready())):
                    self._news.clear()
                    await (asyncio.sleep(POLL_SECONDS) if is_ready else self._news.wait())

    def _steered(self) -> bool:
        return any(item.timing is Timing.STEER and item.typed is not None for item in self._host.inbox.items)


async def _cancel(job: Job) -> None:
    job.task.cancel()
    await asyncio.wait([job.task])
    job.held.close()  # it may never have begun


def _preview(output: str) -> str:
    text = secrets.mask(final_text(output[-8 * PREVIEW_CHARS :]))
    if len(text) <= PREVIEW_CHARS:
        return text
    end = text[-PREVIEW_CHARS:]
    return end.partition("\n")[2] or f"…{end}"
