"""Turns a session's events into updates, live and on replay alike."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from omp.agent.events import (
    Event,
    InputRestored,
    MessageAdded,
    Notice,
    Progress,
    ReplyDiscarded,
    RunEnded,
    Shown,
    ToolProgress,
    ToolStarted,
)
from omp.agent.log.entries import Entry, message_in
from omp.agent.log.markdown import fenced
from omp.agent.report import Step, report_of
from omp.base.ids import short_id
from omp.base.jsonrpc import Json
from omp.base.text import clean, one_line, printable
from omp.frontends.acp import content
from omp.frontends.acp.editor import Editor
from omp.llm.messages import (
    AssistantMessage,
    Image,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    UserMessage,
    text_of,
)
from omp.llm.reply import Delta

LIVE_CHARS = 4000
TITLE_CHARS = 200
CHUNKS = {"text": "agent_message_chunk", "thinking": "agent_thought_chunk"}
NOTICE_MARKS = {"info": "", "warning": "**Warning:** ", "error": "**Error:** "}
KINDS = {
    "read": "read",
    "bash": "execute",
    "job": "execute",
    "fetch": "fetch",
    "propose_plan": "switch_mode",
    **dict.fromkeys(("edit", "write", "ast_edit", "apply_patch"), "edit"),
    **dict.fromkeys(("grep", "glob", "ast_grep", "web_search", "recall"), "search"),
    **dict.fromkeys(("todo", "task", "reflect"), "think"),
}


class Call(Struct):
    """A tool call that has no result yet."""

    id: str
    """As the editor knows it."""
    path: str
    kind: str
    output: str = ""
    running: bool = False


class Transcript:
    def __init__(self, editor: Editor, cwd: Path) -> None:
        self.calls: dict[str, Call] = {}
        self.hide_thinking = False
        self._editor = editor
        self._cwd = cwd
        self._uses = Counter[str]()
        self._progress: dict[str, str] = {}
        self._message_id = ""
        self._streamed = False
        self._has_plan = False

    def replay(self, event: Event) -> None:
        """Only here are prompts sent: live, the editor has them already."""
        match event:
            case MessageAdded(UserMessage() as message):
                self.abandon_calls()
                prompt_id = short_id()
                for part in (*message.content[:1], *(p for p in message.content[1:] if isinstance(p, Image))):
                    self._editor.update(
                        "user_message_chunk", content=content.block(part), messageId=prompt_id
                    )
            case _:
                self.on_event(event)

    def on_event(self, event: Event) -> None:
        match event:
            case Delta(kind, text) if kind != "tool":
                self._streamed = True
                self._stream(kind, text)
            case MessageAdded(AssistantMessage() as reply):
                self._end_reply(reply)
            case ReplyDiscarded():
                if self._streamed:
                    self.say("> The reply above is discarded.")
                self._streamed = False
            case ToolStarted(started, title, _, paths) if call := self.calls.get(started.id):
                call.running = True
                places = [{"path": clean(path)} for path in paths]
                self.change(
                    call.id, status="in_progress", title=one_line(title, TITLE_CHARS), locations=places
                )
            case ToolProgress(call_id, text) if call := self.calls.get(call_id):
                call.output = (call.output + text)[-LIVE_CHARS:]
                self.change(call.id, content=[_output(call.output)])
            case Progress(key, text):
                self._show_progress(key, text)
            case MessageAdded(ToolResult() as result) if call := self.calls.pop(result.tool_call_id, None):
                self._end_call(call, result)
            case Shown(view):
                self.say(content.markdown(view))
            case Notice(level, text):
                self.say(content.quoted(NOTICE_MARKS[level] + printable(text)))
            case InputRestored(text):
                self.say(f"> This is yours to send again:\n\n{fenced(text)}")
            case RunEnded():
                self.abandon_calls()

    def rewind_plan(self, entries: Sequence[Entry]) -> None:
        """The protocol cannot take text back, but a plan is replaced whole."""
        results = (
            message for message in map(message_in, reversed(entries)) if isinstance(message, ToolResult)
        )
        lists = (report_of(result).todos for result in results)
        steps = next((steps for steps in lists if steps is not None), ())
        if steps or self._has_plan:
            self._show_plan(steps)

    def say(self, markdown: str) -> None:
        """A message of omp's own. The blank lines set it apart in editors that ignore message ids."""
        self._message_id = ""
        self._editor.update(
            CHUNKS["text"], content=content.block(f"\n\n{markdown}\n\n"), messageId=short_id()
        )

    def announce(self, call_id: str, title: str, kind: str = "other", **more: object) -> str:
        """Return the id that the editor knows the call by. Some servers use one id in every reply."""
        self._uses[call_id] += 1
        shown_id = call_id if self._uses[call_id] == 1 else f"{call_id}~{self._uses[call_id]}"
        title = one_line(title, TITLE_CHARS)
        self._editor.update(
            "tool_call", toolCallId=shown_id, title=title, kind=kind, status="pending", **more
        )
        return shown_id

    def change(self, shown_id: str, **fields: object) -> None:
        self._editor.update("tool_call_update", toolCallId=shown_id, **fields)

    def abandon_calls(self) -> None:
        """Those that a crash left without a result would spin for ever."""
        while self.calls:
            self.change(self.calls.popitem()[1].id, status="failed")

    def _stream(self, kind: str, text: str) -> None:
        if text and not (kind == "thinking" and self.hide_thinking):
            self._message_id = self._message_id or short_id()
            self._editor.update(CHUNKS[kind], content=content.block(clean(text)), messageId=self._message_id)

    def _end_reply(self, reply: AssistantMessage) -> None:
        for part in reply.content:
            if isinstance(part, ToolCall):
                self._begin_call(part)
            elif isinstance(part, Text) and not self._streamed:
                self._stream("text", part.text)
            elif isinstance(part, Thinking) and not self._streamed:
                self._stream("thinking", part.thinking)
        self._streamed = False
        self._message_id = ""

    def _begin_call(self, call: ToolCall) -> None:
        named = call.arguments.get("path")
        path = content.absolute(named, self._cwd) if isinstance(named, str) else ""
        title = f"{call.name} {call.arguments.get('command') or named or ''}"
        places = [{"path": path}] if path else []
        kind = KINDS.get(call.name, "other")
        shown_id = self.announce(call.id, title, kind, rawInput=call.arguments, locations=places)
        self.calls[call.id] = Call(shown_id, path, kind)

    def _end_call(self, call: Call, result: ToolResult) -> None:
        report = report_of(result)
        path = report.modified_files[0] if report.modified_files else call.path
        fields: Json = {"title": one_line(report.title, TITLE_CHARS)}
        if hunks := list(content.changes(report.diff, path, self._cwd)):
            fields["content"] = [diff for diff, _ in hunks]
            fields["locations"] = [{"path": diff["path"], "line": line} for diff, line in hunks]
        else:
            pictures = (content.call_content(part) for part in result.content if isinstance(part, Image))
            fields["content"] = [_output(text_of(result.content)), *pictures]
        self.change(call.id, status="failed" if result.is_error else "completed", **fields)
        if report.todos is not None:
            self._show_plan(report.todos)

    def _show_plan(self, steps: Sequence[Step]) -> None:
        self._has_plan = True
        entries = [{"content": step.content, "status": step.status, "priority": "medium"} for step in steps]
        self._editor.update("plan", entries=entries)

    def _show_progress(self, key: str, text: str) -> None:
        """Live lines, such as those of subagents, appear in the call that is running."""
        self._progress = {name: line for name, line in (self._progress | {key: text}).items() if line}
        if self._progress and (call := next((call for call in self.calls.values() if call.running), None)):
            self.change(call.id, content=[_output("\n".join(self._progress.values()))])


def _output(text: str) -> Json:
    return content.call_content(fenced(printable(text).rstrip()))
