"""Asks the user about what a running command does, such as each host that it connects to."""

import asyncio
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

from omp.agent import grants
from omp.agent.frontend import Answer, Question
from omp.agent.host import Host
from omp.agent.permissions import Grant
from omp.base import secrets
from omp.base.errors import OmpError
from omp.base.text import one_line
from omp.features.shell.launch import Launch
from omp.features.shell.sandboxing.needs import HOST
from omp.workspace.running.sandbox import hosts
from omp.workspace.running.sandbox.backend import Backend
from omp.workspace.running.sandbox.hosts import Destination
from omp.workspace.running.sandbox.order import Trace
from omp.workspace.running.sandbox.settings import SANDBOX_NETWORK

SETTLED_SECONDS = 0.5  # most ports that tests open are closed again by then
FIRST_RANDOM_PORT = 32768
FREEZE_SECONDS = 2  # a program that waits longer for an answer may begin to use up its retries
NOTABLE_WAIT_SECONDS = 10
MAX_NOTES = 8
OPEN_PORT = "The user can open the sandbox's port"


class Running:
    """A command in the sandbox, from its start until its result has been given."""

    def __init__(self, launch: Launch, host: Host, backend: Backend) -> None:
        self._backend = backend
        self.launch = launch
        self.host = host
        self.trace = Trace(is_job=launch.background)
        self.ended = False
        self.ports = 0
        self.answers: dict[str, bool] = {}
        """What the user has said about a host, for this command only."""
        self.waits: dict[str, float] = {}
        """For each host that the user was slow to allow, the seconds that it took."""
        self._notes: dict[str, bool] = {}

    def send(self, number: signal.Signals) -> None:
        if self.trace.policy:
            self._backend.send(self.trace.policy, number)

    def note(self, text: str) -> None:
        """Keep a line for the model, which is told it once."""
        if sum(self._notes.values()) < MAX_NOTES:
            self._notes.setdefault(text, True)

    def take_notes(self) -> list[str]:
        unread = [text for text, is_unread in self._notes.items() if is_unread]
        self._notes = dict.fromkeys(self._notes, False)
        if self.ended:
            return [text for text in unread if not text.startswith(OPEN_PORT)]
        return unread


class Gate:
    """A session and its helpers share one network, so a connection is put down to the likeliest commands."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self.running: list[Running] = []
        self._questions: dict[str, tuple[asyncio.Task[bool], list[Running]]] = {}
        self._unspent: set[str] = set()
        """The hosts that were allowed once, for a command that failed. The model will try again."""
        self._frozen: list[Running] = []
        self._open_questions = 0
        self._waited = 0.0
        self._waiting_since = 0.0
        self._checked: list[str] = []

    @contextmanager
    def watching(self, running: Running) -> Iterator[None]:
        self._check_setting()
        self.running.append(running)
        try:
            yield
        finally:
            running.ended = True
            self.running.remove(running)
            for question, askers in self._questions.values():
                if all(asker.ended for asker in askers):
                    question.cancel()

    async def settle(self, running: Running, *, failed: bool) -> None:
        """A program may give up before the user answers. Its result waits, or the model would try again."""
        for label, (question, askers) in list(self._questions.items()):
            if running in askers and not running.trace.is_job:
                await asyncio.wait([question])
                if not question.cancelled() and question.result():
                    failed = True
                    running.note(
                        f"The user allowed {label} only after the command had given up. Send it again."
                    )
        allowed = {label for label, is_allowed in running.answers.items() if is_allowed}
        self._unspent = self._unspent | allowed if failed else self._unspent - allowed

    def end_run(self) -> None:
        self._unspent.clear()

    def clock(self) -> float:
        """Seconds, which stand still while a question is open."""
        return (self._waiting_since if self._open_questions else time.monotonic()) - self._waited

    def is_granted(self, destination: Destination) -> bool:
        patterns = self._host.grants.of_kind(HOST)
        if any(map(destination.matches, (*self._listed(), *patterns))):
            return True
        return any(running.answers.get(destination.label) for running in self.running)

    async def admits(self, destination: Destination) -> bool:
        label = destination.label
        suspects = self._suspects()
        if not suspects:
            return False
        if any(suspect.launch.read_only for suspect in suspects):
            self._note(suspects, f"{label} was refused: a read-only command has no network.")
            return False
        if label in self._unspent:
            for suspect in suspects:
                suspect.answers[label] = True
        if self.is_granted(destination):
            return True
        if any(label in suspect.answers for suspect in suspects):
            return False
        if label not in self._questions:
            self._put(destination, suspects)
        question, _ = self._questions[label]
        await asyncio.wait([question])
        return not question.cancelled() and question.result()

    async def ask(self, suspects: list[Running], text: str, wanted: list[Grant]) -> Answer | None:
        """`None` if nobody could be asked. The grants are kept for as long as the answer says."""
        host = suspects[-1].host
        if not host.frontend.interactive:
            return None
        names = " and ".join(value for _, value in wanted)
        question = Question(
            f"{text}\n{_about(suspects)}", grants.options(names), free_text="a reason to refuse"
        )
        try:
            with self._standing_still(suspects):
                answer = await host.ask(question) or Answer("no")
        except OmpError:
            return None
        try:
            host.grants.keep(answer, wanted)
        except (OmpError, OSError) as error:
            self._host.warn(f"{names} is allowed only for now, since the answer was not saved: {error}")
        return answer

    def explain(self, failure: str) -> None:
        self._note(self._suspects(), failure)

    def has_jobs(self) -> bool:
        return any(running.trace.is_job for running in self.running)

    def announce(self, port: int, outer_port: int, age: float) -> bool:
        jobs = [running for running in self.running if running.trace.is_job]
        if len(jobs) < len(self.running):  # it may be the port of a command that is no job
            return False
        if port >= FIRST_RANDOM_PORT and age < SETTLED_SECONDS:
            return False
        job = jobs[-1]
        job.ports += 1
        if job.ports <= MAX_NOTES or port < FIRST_RANDOM_PORT:
            url = f"http://localhost:{outer_port}/"
            self._host.inform(f"A job listens on port {port}: {url}")
            job.note(f"{OPEN_PORT} {port} at {url}")
        return True

    def _suspects(self) -> list[Running]:
        return [running for running in self.running if not running.trace.is_job] or [*self.running]

    def _put(self, destination: Destination, suspects: list[Running]) -> None:
        question = asyncio.create_task(self._decide(destination, suspects))
        question.add_done_callback(lambda _: self._questions.pop(destination.label))
        self._questions[destination.label] = question, suspects

    async def _decide(self, destination: Destination, suspects: list[Running]) -> bool:
        label = destination.label
        started = time.monotonic()
        text = f"Allow this? It would connect to {label}, and could download from there or send data."
        if destination.is_local:
            text = f"Allow this? It would use your service on {label}, where /undo covers nothing."
        answer = await self.ask(suspects, text, [(HOST, label)])
        allowed = answer is not None and answer.key in grants.YES
        for suspect in suspects:
            suspect.answers[label] = allowed
            if allowed and (waited := time.monotonic() - started) > NOTABLE_WAIT_SECONDS:
                suspect.waits[label] = waited
        if answer is None:
            remedy = f'To allow it, add "{label}" to the setting {SANDBOX_NETWORK.key}.'
            refusal = f"The sandbox refused a connection to {label}. {remedy}"
            self._host.warn(refusal)
            self._note(suspects, refusal)
        elif not allowed:
            self._note(suspects, f"The user refused the connection to {label}. {answer.text}".rstrip())
        return allowed

    @contextmanager
    def _standing_still(self, suspects: list[Running]) -> Iterator[None]:
        """Stop the clock, and the commands that a call waits for. A job may be serving the user."""
        if not self._open_questions:
            self._waiting_since = time.monotonic()
        self._open_questions += 1
        timer = asyncio.get_running_loop().call_later(FREEZE_SECONDS, self._freeze, suspects)
        try:
            yield
        finally:
            timer.cancel()
            self._open_questions -= 1
            if not self._open_questions:
                self._waited += time.monotonic() - self._waiting_since
                while self._frozen:
                    self._frozen.pop().send(signal.SIGCONT)

    def _freeze(self, suspects: list[Running]) -> None:
        for suspect in suspects:
            if not suspect.trace.is_job:
                suspect.send(signal.SIGSTOP)
                self._frozen.append(suspect)

    def _listed(self) -> list[str]:
        """The lists add up, so a project's does not take the user's away."""
        return [pattern for _, patterns in self._host.settings.each(SANDBOX_NETWORK) for pattern in patterns]

    def _check_setting(self) -> None:
        listed = self._listed()
        for pattern in listed:
            if pattern not in self._checked and hosts.split(pattern) is None:
                self._host.warn(
                    f"`{one_line(pattern)}` in {SANDBOX_NETWORK.key} grants nothing. "
                    "Write a host, such as `example.com`, `*.example.org` or `localhost:5432`."
                )
        self._checked = listed

    @staticmethod
    def _note(suspects: list[Running], text: str) -> None:
        for suspect in suspects:
            suspect.note(text)


def _about(suspects: list[Running]) -> str:
    launches = [suspect.launch for suspect in suspects]
    commands = " or ".join(f"`{one_line(secrets.mask(each.command), 80)}`" for each in launches)
    reasons = [one_line(secrets.mask(each.reason), 300) for each in launches if each.reason]
    return "\nThe model's reason: ".join([f"The command: {commands}", *reasons])
