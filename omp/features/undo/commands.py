"""`/undo`, `/redo`, `/rewind` and `/diff`."""

import asyncio
import os
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import Struct

from omp.agent.events import InputRestored, Rewound
from omp.agent.frontend import Option, Question
from omp.agent.host import Host
from omp.agent.log.entries import CustomEntry, Entry, message_in, records
from omp.base.errors import OmpError, did_you_mean
from omp.base.text import one_line
from omp.features.undo import history
from omp.features.undo.diff import Diff
from omp.features.undo.recorder import STEP_RECORD, Recorder
from omp.features.undo.reversal import CHOICES, Reversal, names
from omp.features.undo.steps import Step
from omp.llm.messages import UserMessage, note

ATTEMPT_RECORD = "undo_attempt"
SCOPES = {
    "both": "Files and conversation",
    "conversation": "Conversation only; the files stay as they are",
    "files": "Files only; the conversation goes on",
}
SUBJECTS = {"both": "Went", "files": "The files went", "conversation": "The conversation went"}


class Undone(Struct, omit_defaults=True):
    """What `/redo` needs."""

    leaf: str | None
    step: str
    prompt: str
    attempts: list[str] = []
    """The steps of earlier tries, which a full disk cut short."""


class Commands:
    def __init__(self, host: Host, recorder: Recorder) -> None:
        self._host = host
        self._recorder = recorder
        self._branch = host.log.branch()
        self._prompts = [
            (position, message.typed)
            for position, message in enumerate(map(message_in, self._branch))
            if isinstance(message, UserMessage)
        ]

    async def undo(self, arguments: str) -> None:
        words, choice = _split_choice(arguments)
        if words == ["unsaved"]:
            await self._undo_unsaved(choice)
        elif words:
            raise OmpError("/undo takes back one whole prompt. /rewind 3 goes back three.")
        elif self._prompts:
            await self._go_back(*self._prompts[-1], "both", choice)
        elif await asyncio.to_thread(history.latest_unsaved, self._recorder.store):
            raise OmpError(
                "There is nothing to undo here. `/undo unsaved` takes back a run with --no-session."
            )
        else:
            raise OmpError("There is nothing to undo.")

    async def rewind(self, arguments: str) -> None:
        if not self._prompts:
            raise OmpError("There is no prompt to go back to.")
        words, choice = _split_choice(arguments)
        latest_first = self._prompts[::-1]
        if words:
            number = words[0]
            scope = " ".join(words[1:]) or "both"
        else:
            options = [Option(str(n), one_line(typed)) for n, (_, typed) in enumerate(latest_first, 1)]
            number = await self._pick("Go back to before which prompt?", options)
            if not number:
                return
            scope = await self._pick("Restore what?", [Option(*item) for item in SCOPES.items()])
            if not scope:
                return
        if number not in map(str, range(1, len(latest_first) + 1)):
            raise OmpError(f"Say how many prompts to go back, from 1 to {len(latest_first)}: /rewind 1 both")
        if scope not in SCOPES:
            raise OmpError(f"/rewind restores {', '.join(SCOPES)}.{did_you_mean(scope, SCOPES)}")
        await self._go_back(*latest_first[int(number) - 1], scope, choice)

    async def redo(self, arguments: str) -> None:
        words, choice = _split_choice(arguments)
        if words:
            raise OmpError("/redo reverses the last /undo or /rewind. Repeat it to go further.")
        undos = records(self._since_last_prompt(), "undone")
        if not undos:
            raise OmpError("There is nothing to redo.")
        undone = msgspec.convert(undos[-1].data, Undone)
        steps = await self._load([step_id for step_id in (*undone.attempts, undone.step) if step_id])
        reversal = Reversal(self._host, self._recorder, steps)
        if await reversal.run(choice):
            _stop_if_short_of_room(reversal)
            self._move_to(undone.leaf)
            reversal.report(f"Redid “{undone.prompt}”", _lost(steps))

    async def diff(self, arguments: str) -> None:
        host = self._host
        first, _, rest = arguments.strip().partition(" ")
        path = rest.strip() if first == "last" else arguments.strip()
        steps = await self._steps_in(self._since_last_prompt() if first == "last" else self._branch)
        only = b""
        if path:
            folder, name = os.path.split(os.path.normpath(host.cwd / os.path.expanduser(path)))
            only = os.fsencode(os.path.join(os.path.realpath(folder), name))
        diff = Diff(self._recorder.store, self._recorder.label)
        host.show(await asyncio.to_thread(diff.view, history.net_changes(steps), only))
        if any(not step.id for step in steps):
            host.warn("Older changes are no longer stored, and are missing here.")

    async def _go_back(self, position: int, typed: str, scope: str, choice: str) -> None:
        host = self._host
        prompt = one_line(typed, 50)
        await host.before_rewind(self._branch[position:])
        await self._recorder.settle()
        steps = await self._steps_in(self._branch[position:])
        reversal = Reversal(host, self._recorder, steps)
        if scope != "conversation" and not await reversal.run(choice):
            return
        if reversal.lacked_room and reversal.step_id:
            host.record(CustomEntry(ATTEMPT_RECORD, reversal.step_id))
        _stop_if_short_of_room(reversal)
        attempts = [str(record.data) for record in records(self._since_last_prompt(), ATTEMPT_RECORD)]
        undone = Undone(host.log.leaf, reversal.step_id, prompt, attempts)
        put_back = {change.name for change in reversal.restored}
        if scope == "files":
            if reversal.step_id:
                host.record(CustomEntry(STEP_RECORD, reversal.step_id))
            restored = reversal.labels(change.name for change in reversal.restored if not change.is_folder)
            self._tell_model(f"The user put these files back as they were before “{prompt}”", restored)
        else:
            self._move_to(self._branch[position - 1].id if position else None)
            left = (
                change for change in reversal.changes if not (change.name in put_back or change.is_folder)
            )
            text = "The user took back later messages, but these files may have changed since"
            self._tell_model(text, reversal.labels(change.name for change in left))
        self._tell_model("The user took work back, but not this in git", reversal.left_in_git)
        host.record(CustomEntry("undone", msgspec.to_builtins(undone)))
        lost = [] if scope == "conversation" else _lost(steps)
        reversal.report(f"{SUBJECTS[scope]} back to before “{prompt}”", lost, " /redo returns.")
        if scope != "files":
            host.emit(InputRestored(typed))

    async def _undo_unsaved(self, choice: str) -> None:
        step_id = await asyncio.to_thread(history.latest_unsaved, self._recorder.store)
        if not step_id:
            raise OmpError("No run with --no-session has left changes to undo here.")
        steps = await self._load([step_id])
        reversal = Reversal(self._host, self._recorder, steps)
        if await reversal.run(choice, takes_back=step_id):
            _stop_if_short_of_room(reversal)
            reversal.report("Took back the last prompt of an unsaved session", _lost(steps))

    def _since_last_prompt(self) -> list[Entry]:
        return self._branch[self._prompts[-1][0] if self._prompts else 0 :]

    def _move_to(self, entry_id: str | None) -> None:
        self._host.log.move_to(entry_id)
        self._host.emit(Rewound())

    async def _steps_in(self, entries: Sequence[Entry]) -> list[Step]:
        return await self._load([str(record.data) for record in records(entries, STEP_RECORD)])

    async def _load(self, step_ids: Sequence[str]) -> list[Step]:
        return await asyncio.to_thread(history.load, self._recorder.store, step_ids)

    async def _pick(self, title: str, options: list[Option]) -> str:
        if not self._host.frontend.interactive:
            raise OmpError("Without a terminal, say how far to go back: /rewind 1 both")
        answer = await self._host.ask(Question(title, tuple(options)))
        return answer.key if answer else ""

    def _tell_model(self, text: str, labels: Sequence[str]) -> None:
        if labels:
            self._host.record(note("undo", f"{text}: {names(labels)}."))


def _split_choice(arguments: str) -> tuple[list[str], str]:
    """A last word may say what becomes of the files that others have changed."""
    words = arguments.lower().split()
    if words and words[-1] in CHOICES:
        return words[:-1], words[-1]
    return words, ""


def _lost(steps: Iterable[Step]) -> list[str]:
    return [lost for step in steps for lost in step.lost]


def _stop_if_short_of_room(reversal: Reversal) -> None:
    if reversal.lacked_room:
        reversal.report("The disk is full", ())
        raise OmpError("Some files are not back yet. Free some disk space, and give the command again.")
