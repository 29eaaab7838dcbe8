"""Taking steps back as the user sees it: a question about disputed files, the work, and the report."""

import asyncio
import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import dropwhile

from omp.agent.frontend import Option, Question
from omp.agent.host import Host
from omp.base import paths
from omp.base.errors import OmpError
from omp.base.text import count
from omp.features.undo import refs
from omp.features.undo.changes import Change, combined_in_git
from omp.features.undo.history import net_changes
from omp.features.undo.recorder import Recorder, outlast_interrupts
from omp.features.undo.restore import Restoration
from omp.features.undo.steps import Entry, Journal, Step
from omp.features.undo.store import KEPT_DAYS
from omp.llm.messages import View

NAMES_SHOWN = 12
CHOICES = ("keep", "overwrite")


class Reversal:
    def __init__(self, host: Host, recorder: Recorder, steps: Sequence[Step]) -> None:
        self.step_id = ""
        """Of the step that this is in turn, if it has changed anything."""
        self.changes = net_changes(steps)
        self.left_in_git: list[str] = []
        self._host = host
        self._recorder = recorder
        self._steps = steps
        self._work = Restoration(recorder.store, self.changes, host.cwd)
        self._entry = Entry(time.time())
        self._lost: list[str] = []

    @property
    def restored(self) -> list[Change]:
        return self._work.done

    @property
    def lacked_room(self) -> bool:
        return self._work.lacked_room

    async def run(self, choice: str = "", takes_back: str = "") -> bool:
        """False if the user has called it off. `choice` answers the question beforehand."""
        if not self._steps:
            return True
        if disputed := await asyncio.to_thread(self._work.disputed):
            choice = choice or await self._ask(disputed)
            if choice not in CHOICES:
                return False
            if choice == "keep":
                left = set(disputed)
                self._work.changes = [change for change in self.changes if change.name not in left]
        await self._recorder.finish()  # or a step that follows a job would take this work for the job's
        # Too late for Esc: half a restore would leave files that match neither state.
        work = asyncio.ensure_future(asyncio.to_thread(self._carry_out, takes_back))
        await outlast_interrupts(work)
        work.result()
        return True

    def report(self, headline: str, lost: Iterable[str], ending: str = "") -> None:
        host = self._host
        work = self._work
        files = self.labels(change.name for change in work.done if not change.is_folder)
        folders = self.labels(change.name for change in work.done)
        if files:
            outcome = f"restored {count(len(files), 'file')}: {names(files)}"
        elif folders:
            outcome = f"restored {count(len(folders), 'folder')}: {names(folders)}"
        else:
            outcome = "no file was restored"
        host.inform(f"{headline}; {outcome}.{ending}")
        in_git = list(map(refs.describe_move, self._entry.refs))
        if self._entry.staged:
            in_git.append("what was staged")
        if in_git:
            host.inform(f"Put back in git: {names(in_git)}.")
        if kept := self.labels(work.kept.names):
            place = paths.display(work.kept.folder)
            host.inform(
                f"What that removed or overwrote is kept for {KEPT_DAYS} days in {place}: {names(kept)}."
            )
        failures = [f"{self._recorder.label(name)} ({why})" for name, why in sorted(work.failures.items())]
        if missing := list(dict.fromkeys([*failures, *self._lost, *lost])):
            host.warn(f"Not restored: {names(missing, '; ')}.")

    def labels(self, files: Iterable[bytes]) -> list[str]:
        """All that is in a nested repository's `.git` has one."""
        outer = {b"".join(name.partition(b"/.git/")[:2]) for name in files}
        return [self._recorder.label(name) for name in sorted(outer)]

    def _carry_out(self, takes_back: str) -> None:
        store = self._recorder.store
        first = self._recorder.first_entry()
        first.unsaved = False
        first.reversal = True
        with store.in_use():
            journal = Journal(store.steps)
            entry = self._entry
            try:
                with suppress(OSError):  # a full disk must not keep the user from their files
                    journal.append(first)
                self._work.carry_out()
                self._restore_git()
                entry.takes_back = "" if self.lacked_room else takes_back
            finally:
                entry.until = time.time()
                entry.changes = self._work.done
                try:
                    journal.finish(entry)
                except OSError as error:
                    self._lost.append(f"the record for /redo ({error.strerror})")
        if entry.changes or entry.staged or entry.refs:
            self.step_id = journal.id

    def _restore_git(self) -> None:
        store = self._recorder.store
        entries = [entry for step in self._steps for entry in step.entries if entry.staged or entry.refs]
        if not (entries and store.repository and store.refs):
            return
        self._entry.head = refs.checked_out(store.refs.read())
        moves = [change for entry in entries for change in entry.refs]
        self._entry.refs, self.left_in_git = store.refs.take_back(combined_in_git(moves))
        first_states = {change.name: change.before for change in reversed(moves)}
        for change in self._entry.refs:
            if change.after != first_states[change.name]:
                self.left_in_git.append(
                    f"{refs.describe(change.name)} (only as far as your own change to it)"
                )
        self._lost += self.left_in_git
        # On top of another commit, the old entries would stage the reverse of it.
        head = refs.checked_out(store.refs.read())
        entries = list(dropwhile(lambda entry: entry.head != head, entries))
        declined = {change.name for change in self.changes} - {change.name for change in self._work.changes}
        root = os.fsencode(store.root)
        staged = combined_in_git(change for entry in entries for change in entry.staged)
        try:
            self._entry.staged = store.repository.unstage(
                change for change in staged if os.path.join(root, change.name) not in declined
            )
        except OmpError as error:
            self._lost.append(f"what was staged in git ({error})")

    async def _ask(self, disputed: list[bytes]) -> str:
        labels = self.labels(disputed)
        title = f"{count(len(labels), 'file')} may hold changes that are not the agent's"
        if not self._host.frontend.interactive:
            advice = "Add `keep` to the command to leave those files, or `overwrite` to restore them too."
            raise OmpError(f"{title}: {names(labels)}.\nNothing was restored. {advice}")
        options = (
            Option("keep", "Leave those as they are, and restore the rest", "k"),
            Option("overwrite", f"Restore those too, and keep a copy for {KEPT_DAYS} days", "o"),
            Option("cancel", "Do nothing", "n"),
        )
        answer = await self._host.ask(Question(f"{title}.", options, View(body=names(labels, "\n"))))
        return answer.key if answer else ""


def names(labels: Sequence[str], separator: str = ", ") -> str:
    shown = list(labels[:NAMES_SHOWN])
    if len(labels) > NAMES_SHOWN:
        shown.append(f"and {len(labels) - NAMES_SHOWN:,} more")
    return separator.join(shown)
