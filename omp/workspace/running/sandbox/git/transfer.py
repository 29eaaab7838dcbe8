"""Carrying what a command did in a copy of `.git` over to the real one, as far as the user agrees.

Git itself makes each change, so it fails if a ref has moved meanwhile, and the reflog has the old value.
"""

import asyncio
import os
import re
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from omp.base.reporting import explain
from omp.workspace.running.sandbox.git import history, judging, objects, verbs
from omp.workspace.running.sandbox.git.history import History
from omp.workspace.running.sandbox.git.index import Index
from omp.workspace.running.sandbox.git.repository import NotKept, Repository, replacing
from omp.workspace.running.sandbox.git.verbs import Change

OBJECT_ID = r"[0-9a-f]{40}|[0-9a-f]{64}"
REMOTE_HEAD = r"refs/remotes/[^/]+/HEAD ref: refs/remotes/\S+"


class Transfer:
    """`prepare` it, ask the user about `uncovered`, and then `finish` it."""

    def __init__(
        self, repository: Repository, copy: Repository, before: History, index: Index, allowed: frozenset[str]
    ) -> None:
        self._repository = repository
        self._copy = copy
        self._before = before
        self._after = before
        self._index = index
        self._allowed = allowed
        self._settings: tuple[judging.Settings, judging.Settings] = ({}, {})
        self._of_history: list[Change] = []
        self._of_settings: list[Change] = []
        self.problems: list[str] = []
        """What was not kept, and why."""

    @property
    def uncovered(self) -> list[Change]:
        """The changes that the user has not agreed to yet."""
        return self._of_history + self._of_settings

    @property
    def leaves_work_unfinished(self) -> bool:
        return bool(self._after.unfinished) or len(self._after.stashes) > len(self._before.stashes)

    async def prepare(self) -> None:
        repository = self._repository
        before = self._before
        try:
            await objects.carry_over(self._copy.common, repository)
            after = await asyncio.to_thread(history.read, self._copy.own, self._copy.common)
            _check_refs(before, after)
            changes = [change async for change in judging.in_history(before, after, repository)]
            if after.config != before.config:
                self._settings = (
                    await repository.settings(before.config),
                    await repository.settings(after.config),
                )
        except (NotKept, OSError) as error:
            self._note(error)
            return
        self._after = after
        self._of_history = [change for change in changes if self._allowed.isdisjoint(change.verbs)]
        changes = list(judging.in_settings(*self._settings))
        self._of_settings = [change for change in changes if self._allowed.isdisjoint(change.verbs)]

    async def finish(self, *, agreed: bool) -> None:
        """Whatever the answer, new stashes and the index are kept, so that no work is lost."""
        steps = [self._store_stashes]
        if agreed or not self._of_history:
            steps.append(self._move_history)
        if agreed or not self._of_settings:
            steps.append(self._change_settings)
        if not agreed:
            self.problems += [f"it was not allowed to {change.deed}" for change in self.uncovered]
        for step in (*steps, self._replace_index):
            try:
                await step()
            except (NotKept, OSError) as error:
                self._note(error)

    def _note(self, error: Exception) -> None:
        self.problems.append(explain(error).rstrip("."))

    async def _replace_index(self) -> None:
        if self._index.is_changed:
            checks_out = self._allowed.intersection(verbs.ADDING) - {verbs.COMMIT, verbs.AMEND}
            await self._index.carry_over(may_add_submodules=bool(checks_out))

    async def _move_history(self) -> None:
        before = self._before
        after = self._after
        if after.shallow != before.shallow:
            _put(self._repository.common / "shallow", after.shallow or None)
        names = judging.changed_refs(before, after)
        if names or after.head != before.head:
            await self._check_complete([after.head, *(after.refs.get(name, "") for name in names)])
            messages = await asyncio.to_thread(history.last_messages, self._copy.own, self._copy.common)
            await self._move_refs(names, messages)
            await self._move_head(messages.get("HEAD", ""))
        await self._drop_stashes()
        for name in before.state.keys() | after.state.keys():
            if after.state.get(name) != before.state.get(name):
                _put(self._repository.own / name, after.state.get(name))
        for name in history.STATE_FOLDERS:
            with suppress(OSError):
                (self._repository.own / name).rmdir()

    async def _check_complete(self, values: list[str]) -> None:
        if ids := "\n".join(value for value in values if re.fullmatch(OBJECT_ID, value)):
            arguments = ("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all")
            await self._repository.run(*arguments, stdin=ids.encode())

    async def _move_refs(self, names: list[str], messages: dict[str, str]) -> None:
        run = self._repository.run
        orders = []
        for name in names:
            old = self._before.refs.get(name, "")
            new = self._after.refs.get(name, "")
            if new.startswith("ref: "):
                await run("symbolic-ref", name, new.removeprefix("ref: "))
            elif old.startswith("ref: "):
                await run("symbolic-ref", "--delete", name)
            else:
                absent = "0" * len(old or new)
                message = (messages.get(name) or "omp") if new else ""  # so deletions come first
                orders.append((message, f"update {name}\0{new or absent}\0{old or absent}\0"))
        for message, group in groupby(sorted(orders), key=lambda order: order[0]):
            listing = os.fsencode("".join(order for _, order in group))
            await run("update-ref", "--no-deref", "-m", message or "omp", "-z", "--stdin", stdin=listing)

    async def _move_head(self, message: str) -> None:
        old = self._before.head
        new = self._after.head
        if new == old:
            return
        if history.head_of(self._repository.own) != old:
            raise NotKept("something else changed HEAD meanwhile")
        if not message.startswith(("rebase", "pull")):  # `git switch -` looks for these words
            message = f"checkout: moving from {old} to {new}".replace("refs/heads/", "")
        if new.startswith("refs/heads/"):
            await self._repository.run("symbolic-ref", "-m", message, "HEAD", new)
        else:
            await self._repository.run("update-ref", "--no-deref", "-m", message, "HEAD", new)

    async def _store_stashes(self) -> None:
        for value, message in self._after.stashes:
            if (value, message) not in self._before.stashes:
                await self._check_complete([value])
                await self._repository.run("stash", "store", "--message", message, value)

    async def _drop_stashes(self) -> None:
        repository = self._repository
        for stash in set(self._before.stashes).difference(self._after.stashes):
            present = history.read(repository.own, repository.common).stashes[::-1]
            if stash in present:
                await repository.run("stash", "drop", f"stash@{{{present.index(stash)}}}")

    async def _change_settings(self) -> None:
        before, after = self._settings
        for key in {**after, **before}:
            if after.get(key) == before.get(key):
                continue
            if key in before:
                await self._repository.run("config", "--local", "--unset-all", "--", key)
            for value in after.get(key, ()):
                await self._repository.run("config", "--local", "--add", "--", key, value)


def _check_refs(before: History, after: History) -> None:
    ids = [value for value, _ in after.stashes]
    if not after.head.startswith("refs/heads/"):
        ids.append(after.head)
    for name, value in after.refs.items() - before.refs.items():
        if not re.fullmatch(REMOTE_HEAD, f"{name} {value}"):
            ids.append(value)
    if not all(re.fullmatch(OBJECT_ID, value) for value in ids):
        raise NotKept("a ref was damaged")


def _put(path: Path, text: str | None) -> None:
    if text is None:
        path.unlink(missing_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as new:
        new.write_bytes(os.fsencode(text))
