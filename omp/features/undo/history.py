"""Reading steps back: completing one that a crash has cut short, and leaving out other sessions' work."""

import os
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress

from omp.base import locks, paths
from omp.features.undo import format1
from omp.features.undo.activity import NAMED, changed_at
from omp.features.undo.changes import Change, combined, same
from omp.features.undo.reach import BRIEF_SECONDS, CLOCK_SLACK
from omp.features.undo.steps import Entry, Journal, Step, concede, read_step
from omp.features.undo.store import Store
from omp.features.undo.tree import Tree

BOOKKEEPING = re.compile(rb"(objects|refs|logs|lfs|modules)(/.*)?|index|packed-refs|[A-Z_]*(HEAD|MSG)")
GONE = "changes that are no longer stored, or were made in another folder"


def load(store: Store, step_ids: Sequence[str]) -> list[Step]:
    """A step that is no longer stored comes without an id."""
    if not step_ids:
        return []
    store.prepare()
    with store.in_use():
        steps = [_load(store, step_id) for step_id in step_ids]
    _credit_build_output(store, steps)
    began = min((entry.since for step in steps for entry in step.entries if entry.since), default=0)
    if began:
        rivals = _written_since(store, began, set(step_ids))
        for step in steps:
            concede(step, [rival for rival in rivals if rival.session != step.session])
    return steps


def net_changes(steps: Iterable[Step]) -> list[Change]:
    """A commit in a nested repository stays, as the user may build on it. Damage to its `.git` does not."""
    changes = combined(change for step in steps for change in step.changes)
    in_git = [change for change in changes if b"/.git/" in change.name]
    disturbed = {_repository_of(change) for change in in_git if not _is_gits_bookkeeping(change)}
    staying = {change.name for change in in_git if _repository_of(change) not in disturbed}
    return [change for change in changes if change.name not in staying]


def latest_unsaved(store: Store) -> str:
    """The id of the newest step of an unsaved session that has changed files and is not yet taken back."""
    taken_back = set()
    for path in reversed(store.journals()):
        if step := read_step(path):
            taken_back |= {entry.takes_back for entry in step.entries}
            is_wanted = step.entries[0].unsaved and step.id not in taken_back and not locks.is_held(path)
            if is_wanted and (step.changes or not step.finished):
                return step.id
    return ""


def _repository_of(change: Change) -> bytes:
    return change.name.partition(b"/.git/")[0]


def _is_gits_bookkeeping(change: Change) -> bool:
    inner = change.name.partition(b"/.git/")[2]
    if change.after is None or change.evidence == NAMED or not BOOKKEEPING.fullmatch(inner):
        return False
    if change.before is None:
        return inner != b"HEAD"  # with that, the repository itself is new
    return change.before.mode == change.after.mode and not inner.startswith(b"objects/")


def _load(store: Store, step_id: str) -> Step:
    path = store.journal_path(step_id)
    if not path.exists():
        format1.migrate(store, step_id)
    step = read_step(path)
    if step and not step.finished and not locks.is_held(path):
        journal = Journal(store.steps, step.id)
        try:
            followed = _what_followed(store, step, journal)
        except BaseException:
            journal.close()
            raise
        journal.finish(followed)
        if not step.entries[0].reversal:
            store.credit_agent([*step.changes, *followed.changes])
        step = read_step(path)
    return step or Step("", [Entry(lost=[GONE])])


def _what_followed(store: Store, step: Step, journal: Journal) -> Entry:
    """The changes since the last line of a journal, if a call or a job was running by then."""
    last = step.entries[-1]
    if not last.busy_since:
        return Entry()
    copier = store.copier_for(journal)
    tree = Tree.as_saved(store, copier, journal.baseline)
    with closing(tree.scanner):
        found = {change.name: change for change in tree.look()}
    for name, version in step.latest().items():
        found[name] = Change(name, version, copier.observe(name)[1])
    changes = [change for change in found.values() if not same(change.before, change.after)]
    for change in changes:
        change.doubtful = not -CLOCK_SLACK <= changed_at(change.name) - last.busy_since <= BRIEF_SECONDS
    store.secure(changes, journal)
    return Entry(last.busy_since, time.time(), changes)


def _credit_build_output(store: Store, steps: Iterable[Step]) -> None:
    """A new file that git ignores is hardly the user's, even if it came in the middle of a long command."""
    changes = (change for step in steps for entry in step.entries for change in entry.changes)
    new = [change for change in changes if change.doubtful and change.before is None]
    if new and store.repository:
        ignored = store.repository.ignored_among(change.name for change in new)
        for change in new:
            change.doubtful = change.name not in ignored or paths.is_secret(os.fsdecode(change.name))


def _written_since(store: Store, moment: float, known: set[str]) -> list[Step]:
    steps = []
    for path in store.journals():
        with suppress(FileNotFoundError):
            if path.stem not in known and path.stat().st_mtime >= moment - CLOCK_SLACK:
                steps.append(read_step(path))
    return [step for step in steps if step]
