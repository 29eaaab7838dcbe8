"""Running a program in its own process group, so that nothing it starts is left behind."""

import asyncio
import atexit
import errno
import fcntl
import os
import signal
import subprocess
import termios
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO

from msgspec import Struct

from omp.base import executables
from omp.base.pipes import Pipes
from omp.base.pipes import Sink as Sink

DRAIN_SECONDS = 0.1  # a background child may hold the pipes open for ever
GRACE_SECONDS = 0.5  # between TERM and KILL
# Each line has the mark of a program that is being started, or `-`, and then the groups that are alive.
# The input ends when omp does, however that happens. A program whose pid omp had yet to learn is found
# by the mark in its environment, where there is a /proc.
WATCHDOG = """
starting=-
while read -r mark groups; do starting=$mark alive=$groups; done
[ -z "$alive" ] || kill -s KILL -- $alive
[ "$starting" = - ] || for attempt in 1 2 3; do
    sleep 0.1
    kill -s KILL $(grep -lsxz "OMP_COMMAND_ID=$starting" /proc/[0-9]*/environ | cut -d/ -f3)
done
"""

_groups: set[int] = set()


class Finished(Struct, frozen=True):
    code: int
    stdout: bytes
    stderr: bytes


class Terminal(Struct, frozen=True):
    """The two ends of a pseudo-terminal, which stay the caller's to close."""

    ours: int
    theirs: int
    controls: bool
    """Whether Ctrl-C on it interrupts the program. If not, one that the program starts may take it."""

    def screen(self) -> IO[bytes]:
        return open(os.dup(self.ours), "rb", buffering=0)


async def stream(
    argv: Sequence[str],
    cwd: Path,
    on_stdout: Sink,
    on_stderr: Sink | None = None,
    *,
    env: Mapping[str, str] | None = None,
    stdin: bytes | int | None = None,
    pass_fds: Sequence[int] = (),
    terminal: Terminal | None = None,
) -> int:
    """Run a program and return its exit code. Without `on_stderr` the two streams are one.

    `stdin` is all of the input, or a descriptor that stays the caller's to close. A `terminal` is all three.
    When the program ends, the caller is cancelled or omp is killed, the whole group is stopped.
    """
    _tell_watchdog(mark := os.urandom(8).hex())  # before there is anything to lose sight of
    source, output, errors = _streams(stdin, terminal, apart=on_stderr is not None)
    try:
        program = subprocess.Popen(
            argv,
            bufsize=0,
            executable=_executable(argv[0]),
            cwd=cwd,
            env={**(os.environ if env is None else env), "OMP_COMMAND_ID": mark},
            stdin=source,
            stdout=output,
            stderr=errors,
            pass_fds=pass_fds,
            start_new_session=True,
            preexec_fn=_take_terminal if terminal and terminal.controls else None,
        )
    except (OSError, ValueError):
        _tell_watchdog()
        raise
    exited = _exit_of(program)
    pipes = Pipes()
    try:
        watch_group(program.pid)
        pipes.read(terminal.screen() if terminal else program.stdout, on_stdout)
        pipes.read(program.stderr, on_stderr or on_stdout)
        if isinstance(stdin, bytes):
            pipes.write(program.stdin, stdin)
        await exited.wait()
        await _within(DRAIN_SECONDS, pipes.drained)
        return program.returncode
    finally:
        try:
            if _signal_group(program.pid, signal.SIGTERM):
                await _within(GRACE_SECONDS, pipes.drained, exited)
        finally:
            _signal_group(program.pid, signal.SIGKILL)
            forget_group(program.pid)
            pipes.close()
            await _within(GRACE_SECONDS, exited)


async def run(
    argv: Sequence[str], cwd: Path, *, env: Mapping[str, str] | None = None, stdin: bytes | None = None
) -> Finished:
    """Run a program whose output is known to be of modest size."""
    stdout = bytearray()
    stderr = bytearray()
    code = await stream(argv, cwd, stdout.extend, stderr.extend, env=env, stdin=stdin)
    return Finished(code, bytes(stdout), bytes(stderr))


def watch_group(group: int) -> None:
    """Have a process group killed if omp dies, even by `kill -9`, before `forget_group`."""
    _groups.add(group)
    _tell_watchdog()


def forget_group(group: int) -> None:
    _groups.discard(group)
    _tell_watchdog()


def _streams(stdin: bytes | int | None, terminal: Terminal | None, *, apart: bool) -> tuple[int, int, int]:
    if terminal:
        return terminal.theirs, terminal.theirs, terminal.theirs
    errors = subprocess.PIPE if apart else subprocess.STDOUT
    if isinstance(stdin, bytes):
        return subprocess.PIPE, subprocess.PIPE, errors
    return subprocess.DEVNULL if stdin is None else stdin, subprocess.PIPE, errors


def _take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def _executable(name: str) -> str:
    if name not in executables.NAMES:
        return name
    if found := executables.find(name):
        return found
    raise FileNotFoundError(errno.ENOENT, "It is not on PATH, outside the project", name)


def _tell_watchdog(starting: str = "-") -> None:
    if orders := _watchdog().stdin:
        with suppress(BrokenPipeError):
            orders.write(" ".join([starting, *(f"-{group}" for group in _groups)]).encode() + b"\n")


@cache
def _watchdog() -> subprocess.Popen[bytes]:
    watchdog = subprocess.Popen(
        ["/bin/sh", "-c", WATCHDOG],
        bufsize=0,
        cwd="/",
        env={},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    atexit.register(_dismiss, watchdog)
    return watchdog


def _dismiss(watchdog: subprocess.Popen[bytes]) -> None:
    with suppress(subprocess.TimeoutExpired):  # a fork of this process may still hold its input
        watchdog.communicate(timeout=GRACE_SECONDS)


def _exit_of(program: subprocess.Popen[bytes]) -> asyncio.Event:
    """An event that is set once the program has ended and is reaped."""
    loop = asyncio.get_running_loop()
    exited = asyncio.Event()

    def reap() -> None:
        loop.remove_reader(handle)
        os.close(handle)
        program.wait()
        exited.set()

    def wait_in_thread() -> None:
        program.wait()
        loop.call_soon_threadsafe(exited.set)

    try:
        handle = os.pidfd_open(program.pid)
    except (AttributeError, OSError):  # macOS, and Linux before 5.3
        threading.Thread(target=wait_in_thread, daemon=True).start()
    else:
        loop.add_reader(handle, reap)
    return exited


async def _within(seconds: float, *events: asyncio.Event) -> None:
    if not all(event.is_set() for event in events):
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for event in events:
                    await event.wait()


def _signal_group(group: int, number: int) -> bool:
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):  # macOS gives the latter for a group of zombies
        return False
    return True
