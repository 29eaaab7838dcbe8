"""The state of the repository in a few lines, which spares the model its usual first two commands."""

import asyncio
from contextlib import suppress
from pathlib import Path

from omp.base import process
from omp.base.text import one_line
from omp.llm import connections
from omp.workspace import git

STATUS_LINES = 12
COMMITS = 4
PATIENCE_SECONDS = 1


async def describe(cwd: Path) -> str:
    """Empty if git fails or is slow: the model can ask for itself."""
    with suppress(TimeoutError, OSError):
        async with asyncio.timeout(PATIENCE_SECONDS) as deadline:
            setup = await git.without_programs(cwd)
            status, commits, _ = await asyncio.gather(
                _status(cwd, setup), _commits(cwd), _prepare_request(deadline)
            )
        if status is not None:
            return _text(status, commits or [])
    return ""


def _text(status: list[str], commits: list[str]) -> str:
    lines = ["Git status at the start:" if status else "Git status at the start: clean."]
    lines += (line[:3] + one_line(line[3:], 100) for line in status[:STATUS_LINES])
    if len(status) > STATUS_LINES:
        lines.append(f"and {len(status) - STATUS_LINES:,} more")
    if commits:
        lines.append("Last commits:")
        lines += (one_line(commit, 80) for commit in commits)
    return "\n".join(lines)


async def _prepare_request(deadline: asyncio.Timeout) -> None:
    """Use the wait for git, on whose time this does not count."""
    connections.load_libraries()
    deadline.reschedule(asyncio.get_running_loop().time() + PATIENCE_SECONDS)


async def _status(cwd: Path, setup: git.Setup) -> list[str] | None:
    arguments = ("--no-optional-locks", "status", "--short", "--no-branch", "--ignore-submodules=dirty")
    return _lines(await process.run([*git.GIT, "-c", "color.status=false", *arguments], cwd, env=setup.env))


async def _commits(cwd: Path) -> list[str] | None:
    arguments = ("log", f"-{COMMITS}", "--format=%h %s", "--no-show-signature")
    return _lines(await process.run([*git.GIT, *arguments], cwd))


def _lines(done: process.Finished) -> list[str] | None:
    return None if done.code else done.stdout.decode(errors="replace").splitlines()
