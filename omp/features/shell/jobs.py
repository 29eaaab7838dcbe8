"""Commands that run beside the conversation. The model learns of each one's end exactly once."""

import asyncio
import time
from contextlib import suppress

from omp.agent import overflow
from omp.agent.host import Host
from omp.agent.inbox import Item, Timing
from omp.agent.log.entries import CustomEntry
from omp.agent.tool import Output
from omp.base import secrets
from omp.base.errors import OmpError
from omp.base.reporting import explain
from omp.base.text import columns, one_line, strip_colours
from omp.features.shell.capture import Capture
from omp.features.shell.confined import Confined
from omp.features.shell.launch import Launch
from omp.features.shell.runner import Runner
from omp.llm.messages import View, note, text_of

MAX_RUNNING = 32
RECENT_BYTES = 8000
SHOWN_LINES = 20
COMPLETION = "async-result"


class Job:
    task: asyncio.Task[None]

    def __init__(self, number: int, launch: Launch) -> None:
        self.number = number
        self.launch = launch
        self.started = time.monotonic()
        self.ending = ""
        """How it ended; empty while it runs."""
        self.failed = self.stopping = False
        self.unread = Capture()
        self.recent = b""
        """The end of the output, for the user."""
        self.announcement: Item | None = None

    def add(self, chunk: bytes) -> None:
        self.unread.add(chunk)
        self.recent = (self.recent + chunk)[-RECENT_BYTES:]

    @property
    def state(self) -> str:
        return self.ending or f"running for {time.monotonic() - self.started:.0f} s"

    @property
    def headline(self) -> str:
        return f"Job {self.number} ({one_line(secrets.mask(self.launch.command), 60)}): {self.state}."

    def report(self, confined: Confined) -> str:
        """The state, and the output since the last report."""
        if not self.ending:
            return f"{self.headline}\n{self.unread.take()}".rstrip()
        output = self.unread.text().rstrip()
        self.unread = Capture()
        return (
            f"{self.headline}\n{output}{confined.remarks(self.launch, output, failed=self.failed)}".rstrip()
        )

    def view(self) -> View:
        output = secrets.mask(strip_colours(self.recent.decode(errors="replace")))
        lines = output[-RECENT_BYTES // 2 :].rstrip().split("\n")  # the half in which no key is cut
        return View(self.headline, "\n".join(lines[-SHOWN_LINES:]))


class Jobs:
    def __init__(self, host: Host, runner: Runner) -> None:
        self._host = host
        self._runner = runner
        self._jobs: dict[int, Job] = {}
        self._news = asyncio.Event()
        self._last_number: int = host.recorded("job") or 0  # a resumed session gives no number twice

    @property
    def running(self) -> list[Job]:
        return [job for job in self._jobs.values() if not job.ending]

    def start(self, launch: Launch) -> Output:
        if len(self.running) >= MAX_RUNNING:
            raise OmpError(f"{MAX_RUNNING} jobs are running, which is the limit. Stop one first.")
        self._last_number += 1
        self._host.record(CustomEntry("job", self._last_number))
        self._jobs[self._last_number] = job = Job(self._last_number, launch)
        job.task = self._host.background(self._run(job))
        text = (
            f"Started job {job.number}. The `job` tool (load it with find_tools) reads, awaits or stops it."
        )
        if not self._host.frontend.interactive:
            text += " It is stopped when you give your final answer, so wait for it if you need its result."
        return Output(text, f"job {job.number}")

    def find(self, number: int | str | None) -> Job:
        for job in self._jobs.values():
            if str(job.number) == str(number):
                return job
        known = ", ".join(map(str, self._jobs))
        raise OmpError(f"Name one of the jobs {known}." if known else "There are no jobs.")

    def listing(self) -> str:
        rows = [
            [str(job.number), job.state, one_line(secrets.mask(job.launch.command))]
            for job in self._jobs.values()
        ]
        return columns(rows) or "There are no jobs."

    def read(self, job: Job) -> str:
        """A completion that is still queued is withdrawn, and given here instead."""
        queued = job.announcement
        if queued and queued in self._host.inbox.items:
            self._host.inbox.remove(queued)
            return text_of(queued.message.content)
        return job.report(self._runner.confined)

    async def wait(self, job: Job, seconds: float) -> None:
        """Until the job ends, the time is up or the user steers."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not job.ending and not self._steered():
                    self._news.clear()
                    await self._news.wait()

    def wake(self) -> None:
        self._news.set()

    async def stop(self, job: Job, ending: str) -> None:
        if not job.ending:
            job.task.cancel()
            await asyncio.wait([job.task])
            self._end(job, ending, Timing.ASIDE)

    def stop_writers(self) -> None:
        """A job keeps the rights that it started with, so it cannot go on in a read-only session."""
        for job in self.running:
            if not (job.launch.read_only or job.stopping):
                job.stopping = True
                self._host.background(self.stop(job, "stopped because plan mode is read-only"))

    async def close(self) -> None:
        """Stop everything, and log what the model has not heard, for the session's next run."""
        if running := self.running:
            await asyncio.gather(*(self.stop(job, "stopped because the session ended") for job in running))
        for job in self._jobs.values():
            if job.announcement and job.announcement in self._host.inbox.items:
                self._host.record(job.announcement.message)
                self._host.inbox.remove(job.announcement)

    async def _run(self, job: Job) -> None:
        try:
            failure = await self._runner.run(job.launch, job.add)
        except (OmpError, OSError) as error:
            failure = explain(error).rstrip(".")
        job.failed = bool(failure)
        self._end(job, failure or "finished", Timing.STEER)

    def _end(self, job: Job, ending: str, timing: Timing) -> None:
        if not job.ending:
            job.ending = ending
            self._host.inform(job.headline)
            message = note(
                COMPLETION, overflow.fit(job.report(self._runner.confined), self._host), job=job.number
            )
            job.announcement = self._host.inbox.push(message, timing)
            self.wake()

    def _steered(self) -> bool:
        return any(item.timing is Timing.STEER and item.typed is not None for item in self._host.inbox.items)
