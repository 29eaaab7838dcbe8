"""Putting files back."""

import asyncio
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from omp.agent.frontend import Option, Question
from omp.agent.host import Host
from omp.base import paths, storage
from omp.base.errors import OmpError
from omp.base.reporting import explain
from omp.base.text import count
from omp.features.undo.recorder import Recorder, label
from omp.features.undo.shadow import LINK, PROGRAM, Shadow, Version, version_of
from omp.features.undo.steps import Change, Step
from omp.llm.messages import View

FILES_PER_READ = 64
NAMES_SHOWN = 12


async def restore(host: Host, recorder: Recorder, changes: Sequence[Change]) -> Step | None:
    """Take changes back. Returns the step that this is in turn, or `None` if the user called it off."""
    shadow = recorder.shadow
    step = Step()
    found = {}
    for change in changes:
        with suppress(OmpError, OSError):
            found[change.name] = version_of(shadow.path(change.name))
        if change.name not in found:
            step.lost.append(f"{label(shadow.path(change.name), host)} (it is now too large or unreadable)")
    due = [change for change in changes if found.get(change.name, change.before) != change.before]
    if disputed := {change.name for change in due if change.doubtful or found[change.name] != change.after}:
        choice = await _ask(host, [label(shadow.path(name), host) for name in sorted(disputed)])
        if choice is None:
            return None
        if choice == "keep":
            due = [change for change in due if change.name not in disputed]
    # Too late for Esc: half a restore would leave files that match neither state.
    work = asyncio.create_task(_carry_out(host, recorder, step, found, due))
    while not work.done():
        with suppress(asyncio.CancelledError):
            await asyncio.shield(work)
    return work.result()


async def _carry_out(
    host: Host, recorder: Recorder, step: Step, found: dict[bytes, Version | None], due: Sequence[Change]
) -> Step:
    shadow = recorder.shadow
    async with shadow.locked():
        for change in due:
            path = shadow.path(change.name)
            present = found[change.name]
            if version_of(path) != present:
                raise OmpError(f"{label(path, host)} changed just now, so nothing was restored. Try again.")
            if present and present != change.after:
                present = await shadow.store(change.name)  # so that /redo can bring it back
            step.changes.append(Change(change.name, present, change.before))
        await recorder.steps.save(step)
        if failures := await _apply(shadow, step.changes):
            step.changes = [change for change in step.changes if change.name not in failures]
            step.lost += [f"{label(shadow.path(name), host)} ({why})" for name, why in failures.items()]
            await recorder.steps.save(step)
    return step


def names(labels: Sequence[str], separator: str = ", ") -> str:
    rest = [f"and {len(labels) - NAMES_SHOWN:,} more"] if len(labels) > NAMES_SHOWN else []
    return separator.join([*labels[:NAMES_SHOWN], *rest])


async def with_contents(shadow: Shadow, versions: Sequence[Version | None]) -> list[bytes]:
    """The content of each version; that of a missing file is empty."""
    contents = iter(await shadow.contents([version for version in versions if version]))
    return [next(contents) if version else b"" for version in versions]


def batches(changes: Sequence[Change]) -> Iterator[Sequence[Change]]:
    return (changes[start : start + FILES_PER_READ] for start in range(0, len(changes), FILES_PER_READ))


async def _ask(host: Host, labels: list[str]) -> str | None:
    title = f"{count(len(labels), 'file')} may hold changes that are not the agent's"
    if not host.frontend.interactive:
        raise OmpError(f"{title}: {names(labels)}.\nNothing was restored. Run this in a terminal to choose.")
    options = (
        Option("keep", "Leave those as they are, and restore the rest", "k"),
        Option("overwrite", "Restore those too", "o"),
        Option("cancel", "Do nothing", "n"),
    )
    answer = await host.ask(Question(f"{title}.", options, View(body=names(labels, "\n"))))
    return answer.key if answer and answer.key != "cancel" else None


async def _apply(shadow: Shadow, changes: Sequence[Change]) -> dict[bytes, str]:
    """Returns why each file that could not be restored could not."""
    failures = {}
    # Removals come first: a file may have to take the place of a folder, or the other way round.
    for batch in batches(sorted(changes, key=lambda change: change.after is not None)):
        contents = await with_contents(shadow, [change.after for change in batch])
        for change, data in zip(batch, contents, strict=True):
            try:
                _put(shadow.path(change.name), change.after, data, shadow.root)
            except (OmpError, OSError) as error:
                failures[change.name] = explain(error).rstrip(".")
    return failures


def _put(path: Path, version: Version | None, data: bytes, root: Path) -> None:
    if path.parent.resolve() != path.parent:
        raise OmpError("its folder is now a link")
    if version is None or version.mode == LINK or path.is_symlink():
        path.unlink(missing_ok=True)
    if version is None:
        _remove_empty_folders(path.parent, root)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if version.mode == LINK:
        path.symlink_to(os.fsdecode(data))
        return
    if path.exists():
        storage.replace_file(path, data)
    else:  # nothing is at stake, and waiting for the disk would make a deleted folder take minutes
        path.touch(0o600 if paths.is_secret(path) else 0o666)
        path.write_bytes(data)
    mode = stat.S_IMODE(path.stat().st_mode)
    if bool(mode & stat.S_IXUSR) != (version.mode == PROGRAM):
        path.chmod(mode | (mode & 0o444) >> 2 if version.mode == PROGRAM else mode & ~0o111)


def _remove_empty_folders(folder: Path, root: Path) -> None:
    with suppress(OSError):
        while root in folder.parents and not Path.cwd().is_relative_to(folder):
            folder.rmdir()
            folder = folder.parent
