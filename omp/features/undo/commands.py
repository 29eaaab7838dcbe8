"""`/undo`, `/redo`, `/rewind` and `/diff`."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from omp.agent.events import InputRestored, Rewound
from omp.agent.frontend import Option, Question
from omp.agent.host import Host
from omp.agent.log.entries import CustomEntry, Entry, message_in, records
from omp.base import secrets
from omp.base.errors import OmpError, did_you_mean
from omp.base.text import count, one_line
from omp.features.undo.activity import Activity
from omp.features.undo.recorder import STEP_RECORD, Recorder, label
from omp.features.undo.restore import batches, names, restore, with_contents
from omp.features.undo.steps import Change, Step, combined
from omp.llm.messages import UserMessage, View, note
from omp.workspace.editing import diffs

MAX_DIFF_CHARS = 200_000
SCOPES = {
    "both": "Files and conversation",
    "conversation": "Conversation only; the files stay as they are",
    "files": "Files only; the conversation goes on",
}


class Undone(Struct):
    """What `/redo` needs."""

    leaf: str | None
    step: str
    prompt: str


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
        if arguments.strip():
            raise OmpError("/undo takes back one whole prompt. /rewind 3 goes back three.")
        if not self._prompts:
            raise OmpError("There is nothing to undo.")
        await self._go_back(*self._prompts[-1], "both")

    async def rewind(self, arguments: str) -> None:
        if not self._prompts:
            raise OmpError("There is no prompt to go back to.")
        number, _, scope = arguments.strip().lower().partition(" ")
        latest_first = self._prompts[::-1]
        if not number:
            options = [Option(str(n), one_line(typed)) for n, (_, typed) in enumerate(latest_first, 1)]
            number = await self._pick("Go back to before which prompt?", options)
            scope = number and await self._pick("Restore what?", [Option(*item) for item in SCOPES.items()])
            if not scope:
                return
        if number not in map(str, range(1, len(latest_first) + 1)):
            raise OmpError(f"Say how many prompts to go back, from 1 to {len(latest_first)}: /rewind 1 both")
        if (scope := scope.strip() or "both") not in SCOPES:
            raise OmpError(f"/rewind restores {', '.join(SCOPES)}.{did_you_mean(scope, SCOPES)}")
        position, typed = latest_first[int(number) - 1]
        if await self._go_back(position, typed, scope) and scope != "files":
            self._host.emit(InputRestored(typed))

    async def redo(self, _: str) -> None:
        undos = records(self._since_last_prompt(), "undone")
        if not undos:
            raise OmpError("There is nothing to redo.")
        undone = msgspec.convert(undos[-1].data, Undone)
        steps = await self._load([undone.step] if undone.step else [])
        if restored := await restore(self._host, self._recorder, combined(steps)):
            self._move_to(undone.leaf)
            lost = [lost for step in steps if not step.id for lost in step.lost]
            self._report(f"Redid “{undone.prompt}”", restored, lost)

    async def diff(self, arguments: str) -> None:
        if arguments.strip() not in ("", "last"):
            raise OmpError("/diff shows the whole session's changes, and /diff last the last prompt's.")
        steps = await self._steps_in(self._since_last_prompt() if arguments.strip() else self._branch)
        changes = combined(steps)
        parts = []
        room = MAX_DIFF_CHARS
        for batch in batches(changes):
            versions = [version for change in batch for version in (change.before, change.after)]
            contents = await with_contents(
                self._recorder.shadow, versions if room > 0 else [None] * len(versions)
            )
            for change, old, new in zip(batch, contents[::2], contents[1::2], strict=True):
                body = "(binary)" if b"\0" in old or b"\0" in new else diffs.clip(diffs.unified(old, new))
                parts.append(f"{self._heading(change)}\n{body if room > 0 else '(not shown)'}".rstrip())
                room -= len(body)
        title = f"{count(len(changes), 'file')} changed" if changes else "No file has changed."
        self._host.show(View(title, secrets.mask("\n\n".join(parts)), "diff"))
        if any(not step.id for step in steps):
            self._host.warn("Older changes are no longer stored, and are missing here.")

    async def _go_back(self, position: int, typed: str, scope: str) -> bool:
        host = self._host
        prompt = one_line(typed, 50)
        steps = await self._steps_in(self._branch[position:])
        changes = combined(steps)
        restored = Step() if scope == "conversation" else await restore(host, self._recorder, changes)
        if restored is None:
            return False
        leaf = host.log.leaf
        put_back = {change.name for change in restored.changes}
        if scope == "files":
            host.record(CustomEntry(STEP_RECORD, restored.id))
            self._tell_model(
                f"The user put these files back as they were before “{prompt}”", restored.changes
            )
        else:
            self._move_to(self._branch[position - 1].id if position else None)
            left = [change for change in changes if change.name not in put_back]
            self._tell_model(
                "The user took back later messages, but these files may have changed since", left
            )
        undone = Undone(leaf, restored.id if restored.changes else "", prompt)
        host.record(CustomEntry("undone", msgspec.to_builtins(undone)))
        lost = [] if scope == "conversation" else [lost for step in steps for lost in step.lost]
        subject = {"both": "Went", "files": "The files went", "conversation": "The conversation went"}[scope]
        self._report(f"{subject} back to before “{prompt}”", restored, lost, " /redo returns.")
        return True

    def _since_last_prompt(self) -> list[Entry]:
        return self._branch[self._prompts[-1][0] if self._prompts else 0 :]

    def _move_to(self, entry_id: str | None) -> None:
        self._host.log.move_to(entry_id)
        self._host.emit(Rewound())

    async def _steps_in(self, entries: Sequence[Entry]) -> list[Step]:
        return await self._load([str(record.data) for record in records(entries, STEP_RECORD)])

    async def _load(self, ids: Sequence[str]) -> list[Step]:
        """A step that is no longer stored comes without an id."""
        steps = []
        recorder = self._recorder
        for step_id in ids:
            async with recorder.shadow.locked():
                step = recorder.steps.load(step_id)
                if step and step.started:  # omp was killed in the middle of it
                    await recorder.complete(step, Activity(), set())
            steps.append(
                step or Step("", lost=["changes that are no longer stored, or were made in another folder"])
            )
        return steps

    async def _pick(self, title: str, options: list[Option]) -> str:
        if not self._host.frontend.interactive:
            raise OmpError("Without a terminal, say how far to go back: /rewind 1 both")
        answer = await self._host.ask(Question(title, tuple(options)))
        return answer.key if answer else ""

    def _labels(self, changes: Sequence[Change]) -> list[str]:
        return [label(self._recorder.shadow.path(change.name), self._host) for change in changes]

    def _heading(self, change: Change) -> str:
        [name] = self._labels([change])
        old, new = (name if version else "/dev/null" for version in (change.before, change.after))
        modes = [version.mode for version in (change.before, change.after) if version]
        mode = f" (mode {modes[0]} → {modes[-1]})" if modes[0] != modes[-1] else ""
        doubt = " (perhaps not by the agent alone)" if change.doubtful else ""
        return f"--- {old}\n+++ {new}{mode}{doubt}"

    def _tell_model(self, text: str, changes: Sequence[Change]) -> None:
        if changes:
            self._host.record(note("undo", f"{text}: {names(self._labels(changes))}."))

    def _report(self, headline: str, restored: Step, lost: list[str], ending: str = "") -> None:
        files = self._labels(restored.changes)
        outcome = f"restored {count(len(files), 'file')}: {names(files)}" if files else "no file was restored"
        self._host.inform(f"{headline}; {outcome}.{ending}")
        if lost := list(dict.fromkeys(restored.lost + lost)):
            self._host.warn(f"Not restored: {names(lost, '; ')}.")
