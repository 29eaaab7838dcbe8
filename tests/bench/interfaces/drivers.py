"""A driver starts omp, gives it one prompt, lets it finish and exit, and returns what was shown."""

import subprocess
from contextlib import suppress
from pathlib import Path

import pexpect

from omp.agent.log.store import session_id
from tests.support.acp_client import AcpClient
from tests.support.scripted_model import MODEL
from tests.support.user import OMP, PATIENCE

IDLE = rf"(?<!· )local/{MODEL}"  # during a run, a spinner and a time come first
PROGRAM = """
import asyncio, sys, omp

async def main(prompt, resume):
    async with omp.open_session(resume=resume) as session:
        result = await (session.command if prompt.startswith("/") else session.run)(prompt)
    print(result.text)

asyncio.run(main(*sys.argv[1:]))
"""


def flags(job):
    return ["-r", str(job.resume)] if job.resume else []


def repl(user, job):
    """No terminal emulator runs, as it would be timed."""
    options = {"dimensions": (30, 100), "encoding": "utf-8", "timeout": PATIENCE, "maxread": 1 << 16}
    child = pexpect.spawn(OMP, ["chat", *flags(job)], cwd=user.project, env=user.env, **options)
    child.delaybeforesend = child.delayafterread = None
    child.ptyproc.delayafterclose = 0
    with child:
        child.expect_exact("% of")
        child.send(f"\x1b[200~{job.prompt}\x1b[201~\r")
        child.expect_exact(job.shows)
        shown = child.before + child.after
        child.expect(IDLE)
        child.sendcontrol("u")  # /undo puts the prompt back in the input
        child.sendeof()
        with suppress(pexpect.EOF):
            while True:
                child.read_nonblocking(1 << 16)
        assert child.wait() == 0
    return shown


def print_mode(user, job):
    done = user.run("chat", *flags(job), "-p", job.prompt)
    return done.stdout + done.stderr


def acp(user, job):
    with AcpClient(user, checked=False) as editor:
        if job.resume:
            editor.load(session_id(job.resume))
            editor.messages.clear()
        else:
            editor.new()
        assert editor.prompt(job.prompt) == "end_turn"
    return editor.text()


def python_api(user, job):
    command = [Path(OMP).with_name("python"), "-c", PROGRAM, job.prompt, job.resume or ""]
    return subprocess.check_output(command, cwd=user.project, env=user.env, text=True, timeout=PATIENCE)


DRIVERS = {"REPL": repl, "-p": print_mode, "ACP": acp, "API": python_api}
