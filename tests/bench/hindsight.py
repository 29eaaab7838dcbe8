"""The `hindsight` backend: omp's own CPU time and its requests, against a scripted server.

With HINDSIGHT_FOLDER=DIR a real server is installed and started there, and wall-clock time counts.
"""

import json
import os
import subprocess
import time
import uuid
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

from tests.bench import _inputs as inputs
from tests.bench._timing import children_cpu, timed
from tests.bench.interfaces.drivers import DRIVERS
from tests.bench.interfaces.scenarios import DONE, Job
from tests.support import hindsight
from tests.support.live import SERVERS, free_port
from tests.support.scripted_model import call

REAL = os.environ.get("HINDSIGHT_FOLDER")
LATE = "first requests that went out before the server had answered"
FACT = "The zebra parser reports an invalid option with exit code 64"


@contextmanager
def server():
    """Its address, and the requests that it gets."""
    if REAL:
        script = SERVERS / "hindsight-server"
        try:
            yield subprocess.check_output([script, "start", REAL, str(free_port())], text=True).strip(), []
        finally:
            subprocess.run([script, "stop", REAL], check=True)
    else:
        with hindsight.FakeHindsight() as fake, patch.object(hindsight, "LONGEST_PAGE", 500):
            yield fake.url, fake.calls


class Figures(dict):
    def __init__(self, calls):
        self._calls = calls
        self[LATE] = 0

    def time(self, label, action):
        self[f"{label}, ms"] = timed(action, time.perf_counter if REAL else children_cpu)

    def time_and_count(self, label, action):
        before = len(self._calls)
        self.time(label, action)
        if not REAL:
            self[f"{label}, requests"] = len(self._calls) - before


def time_command(user, figures, label, *arguments, shows, stdin=""):
    def run():
        done = user.run("memory", *arguments, stdin=stdin)
        assert shows in done.stdout + done.stderr

    figures.time_and_count(label, run)


def jobs(user, scale):
    def recalled():
        return FACT in user.model.requests[0].text

    prompt = "How does the zebra parser report an invalid option?"
    yield Job("a prompt", recalled, prompt=prompt)
    reads = [call("read", path=user.write(f"src/part{n}.py", "x = 1\n").as_posix()) for n in range(5 * scale)]
    yield Job(f"{len(reads)} rounds, each on a new file", recalled, [*reads, DONE], prompt)
    path = inputs.write_session(user, 20 * scale)
    user.chat(DONE, flags=["-r", path])  # which retains what it holds so far
    wait_for_server(user)
    yield Job(f"resuming after {20 * scale} prompts", recalled, prompt=prompt, resume=path)


def wait_for_server(user):
    """A real one takes minutes over a long conversation."""
    assert any(user.run("memory", "sync", code=None).returncode == 0 for _ in range(20))


def time_job(user, job, figures):
    saved = job.resume and job.resume.read_bytes()
    runs = [("memory off, -p", DRIVERS["-p"], "off"), *((*each, "hindsight") for each in DRIVERS.items())]
    for name, driver, backend in runs:
        if saved:
            job.resume.write_bytes(saved)
        user.model.play(job.replies)
        with patch.dict(user.env, OMP_MEMORY_BACKEND=backend):
            measure = figures.time_and_count if name == "-p" else figures.time
            measure(f"{job.label}: {name}", lambda driver=driver: driver(user, job))
        if backend == "hindsight" and not job.succeeded():
            assert REAL, job.label
            figures[LATE] += 1
        wait_for_server(user)


def measure(user, scale):
    with server() as (url, calls):
        settings = {"apiUrl": url, "bankId": uuid.uuid4().hex}
        user.configure({"memory": {"backend": "hindsight"}, "hindsight": settings})
        user.declare_model(contextWindow=100_000_000)
        figures = Figures(calls)
        command = partial(time_command, user, figures)
        number = 50 * scale
        notes = [{"text": f"Note {n}: {text[:300]}"} for n, text in enumerate(inputs.paragraphs(number))]
        command(f"import of {number}", "import", stdin=json.dumps(notes), shows="Imported")
        wait_for_server(user)
        command(f"retain among {number}", "retain", FACT, shows="Retained")
        command(f"recall among {number}", "recall", "zebra parser", shows=FACT)
        command(f"export of {number}", "export", shows=FACT)
        for job in jobs(user, scale):
            time_job(user, job, figures)
        command(f"forget among {number}", "forget", "--match", "exit code 64", "--yes", shows="Forgot")
        command(f"clear of {number}", "clear", "--yes", shows="Cleared")
    return figures
