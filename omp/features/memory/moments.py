"""Following a conversation for the moments at which memory may help: a prompt, a failure, a new file."""

from pathlib import Path

from msgspec import Struct

from omp.agent.log.log import Log
from omp.agent.report import report_of
from omp.features.memory import transcript
from omp.features.memory.fixes import Failure, Pairing
from omp.features.memory.item import Item
from omp.features.memory.scrub import scrub
from omp.features.memory.transcript import command_of
from omp.features.memory.withdrawal import WITHDRAWN
from omp.llm.messages import (
    SUMMARY,
    AssistantMessage,
    Message,
    Text,
    ToolResult,
    UserMessage,
    is_note,
    text_of,
)


class Moment(Struct, frozen=True):
    """One of the three is set."""

    prompt: str = ""
    failure: Failure | None = None
    path: str = ""


class Moments:
    """All that it knows is in the model's context, so a resume, a rewind or a compaction needs no care."""

    def __init__(self, log: Log, root: Path) -> None:
        self._log = log
        self._root = f"{root}/"
        self._messages: list[Message] = []
        self._read = 0
        self._due: list[Moment] = []
        self._commands: dict[str, str] = {}
        self._touched: set[str] = set()
        self._sent: set[str] = set()
        self._said: list[str] = []
        self._pairing = Pairing()
        self._catch_up()

    def take(self) -> list[Moment]:
        """Those since the model last spoke."""
        self._catch_up()
        due = self._due
        self._due = []
        return due

    def fixes(self, *, run_ended: bool) -> list[Item]:
        self._catch_up()
        return self._pairing.take(run_ended=run_ended)

    def knows(self, item: Item) -> bool:
        """Whether the model has it before it."""
        self._catch_up()
        if item.id in self._sent or item.text in self._sent:
            return True
        return any(item.text in text or f"[{item.id}]" in text for text in self._said)

    def _catch_up(self) -> None:
        messages = self._log.messages
        if messages is not self._messages:
            self._start_over(messages)
        for message in messages[self._read :]:
            self._note(message)
        self._read = len(messages)

    def _start_over(self, messages: list[Message]) -> None:
        """What came before the model's last words has had its moment, and its fixes are stored."""
        self._messages = messages
        self._touched = set()
        self._sent = set()
        self._said = []
        self._pairing = Pairing()
        replies = [at for at, message in enumerate(messages) if isinstance(message, AssistantMessage)]
        self._read = replies[-1] + 1 if replies else 0
        for message in messages[: self._read]:
            self._note(message)
            self._pairing.take(run_ended=isinstance(message, AssistantMessage) and not message.calls)
        self._due = []

    def _note(self, message: Message) -> None:
        if message.content != (Text(WITHDRAWN),):
            self._sent.update(transcript.recalled_in(message), transcript.ids_in(message))
        if isinstance(message, AssistantMessage):
            self._due = []
            calls = (call for call in message.calls if call.name == "bash")
            self._commands = {call.id: command_of(call) for call in calls}
            self._sent.update(
                str(call.arguments.get("text")) for call in message.calls if call.name == "retain"
            )
            if text := text_of(message.content):
                self._said.append(text)
        elif isinstance(message, UserMessage):
            self._said.append(message.typed)
            self._due.append(Moment(prompt=message.typed))
        elif isinstance(message, ToolResult):
            self._note_result(message)
        elif is_note(message, SUMMARY):
            self._said.append(text_of(message.content))

    def _note_result(self, result: ToolResult) -> None:
        report = report_of(result)
        self._pairing.changed(self._inside(report.modified_files))
        for path in self._inside(report.modified_files + report.read_files):
            if path not in self._touched:
                self._touched.add(path)
                self._due.append(Moment(path=path))
        command = self._commands.get(result.tool_call_id)
        if command and result.is_error and "exit code" in report.outcome:
            failure = Failure.of(scrub(command), text_of(result.content))
            if transcript.blames_sandbox(result):
                self._pairing.refused(scrub(command))
            self._pairing.failed(failure)
            self._due.append(Moment(failure=failure))
        elif command and not result.is_error and not report.outcome.startswith("job "):
            self._pairing.worked(scrub(command))

    def _inside(self, paths: tuple[str, ...]) -> list[str]:
        return [path.removeprefix(self._root) for path in paths if path.startswith(self._root)]
