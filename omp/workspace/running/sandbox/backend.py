"""What enforces a policy."""

import subprocess
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from omp.base import process
from omp.base.text import one_line
from omp.workspace.running.sandbox.policy import Policy, Wrapped

PROBE_SECONDS = 30


class Backend:
    """One serves a session and all its helpers."""

    substitutes = False
    """Whether it can put one folder in the place of another. If not, variables send programs there."""

    async def warm_up(self) -> None:
        """A command is likely to come. Begin what the first one would have to wait for."""

    def wrapped(self, policy: Policy, command: str) -> AbstractAsyncContextManager[Wrapped]:
        raise NotImplementedError

    async def run(self, policy: Policy, command: str, sink: process.Sink) -> int:
        """Run a command without input, and return its exit code. Whatever it has started ends with it."""
        async with self.wrapped(policy, command) as wrapped:
            return await process.stream(
                wrapped.argv, Path(policy.cwd), sink, env=wrapped.env, pass_fds=wrapped.pass_fds
            )

    async def hide(self, policy: Policy, paths: list[str]) -> bool:
        """Hide more from the command that is running under this very policy. Says whether that worked."""
        return False

    def send(self, policy: Policy, number: int) -> None:
        """Signal all processes of the command that is running under this very policy, if that can be done."""

    def serves(self, port: int) -> bool:
        """Whether a port of the user's loopback leads to a job in the sandbox."""
        return False

    async def rest(self) -> None:
        """Give up what waits for another command."""

    async def close(self) -> None: ...


def probe(argv: list[str], cwd: str = "/", env: Mapping[str, str] | None = None) -> str:
    """Why a trial run failed, if it did."""
    try:
        done = subprocess.run(argv, cwd=cwd, env=env, input=b"", capture_output=True, timeout=PROBE_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        return type(error).__name__
    said = one_line((done.stderr + done.stdout).decode(errors="replace"), 160)
    return (said or f"exit code {done.returncode}") if done.returncode else ""
