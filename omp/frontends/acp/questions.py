"""Putting a question to the user in the editor."""

from pathlib import Path

from omp.agent.frontend import Answer, Option, Question
from omp.agent.log.markdown import fenced
from omp.base.ids import short_id
from omp.base.jsonrpc import Json
from omp.base.text import printable
from omp.frontends.acp import content
from omp.frontends.acp.editor import Editor
from omp.frontends.acp.transcript import Transcript
from omp.llm.messages import View

SKIP = "omp:skip"
OPTION_KINDS = {"always": "allow_always", "no": "reject_once", SKIP: "reject_once"}


class Questions:
    def __init__(self, editor: Editor, transcript: Transcript, cwd: Path) -> None:
        self._editor = editor
        self._transcript = transcript
        self._cwd = cwd

    async def ask(self, question: Question) -> Answer | None:
        if not question.options:
            return await self._ask_for_text(question)
        if call := self._transcript.calls.get(question.tool_call_id):
            return await self._choose(question, call.id, call.path)
        # The protocol ties every choice to a call, so a menu or a subagent's approval gets one of its own.
        shown_id = self._transcript.announce(f"question_{short_id()}", _title(question))
        answer = None
        try:
            return (answer := await self._choose(question, shown_id, ""))
        finally:
            self._transcript.change(
                shown_id, status="completed" if answer and answer.key != "no" else "failed"
            )

    async def _choose(self, question: Question, shown_id: str, path: str) -> Answer | None:
        # The protocol cannot hand a text over for editing.
        options = [
            option for option in question.options if not (question.tool_call_id and option.key == "edit")
        ]
        if not any(option.key == "no" for option in options):
            options.append(Option(SKIP, "None of these"))
        call = {
            "toolCallId": shown_id,
            "title": _title(question),
            "content": self._explanation(question, path),
        }
        offered = [
            {"optionId": o.key, "name": printable(o.label), "kind": OPTION_KINDS.get(o.key, "allow_once")}
            for o in options
        ]
        match await self._editor.request("session/request_permission", toolCall=call, options=offered):
            case {"outcome": {"outcome": "selected", "optionId": key}}:
                return Answer(key) if any(option.key == key for option in question.options) else None
        return None

    def _explanation(self, question: Question, path: str) -> list[Json]:
        parts = [content.call_content(printable(question.title))]
        detail = question.detail or View()
        hunks = (
            [diff for diff, _ in content.changes(detail.body, path, self._cwd)]
            if detail.style == "diff"
            else []
        )
        if hunks and all(diff["path"] for diff in hunks):
            return parts + hunks
        # A title may be cut short, and the user must see the whole of a command.
        whole = [fenced(printable(detail.title))] if detail.title else []
        whole += [content.markdown(View("", detail.body, detail.style))] if detail.body else []
        return parts + [content.call_content(text) for text in whole]

    async def _ask_for_text(self, question: Question) -> Answer | None:
        if not self._editor.has_forms:
            self._transcript.say(printable(question.title))  # the user can answer in the next prompt
            return None
        form = {"type": "object", "properties": {"answer": {"type": "string", "title": question.free_text}}}
        match await self._editor.request(
            "elicitation/create", mode="form", message=printable(question.title), requestedSchema=form
        ):
            case {"action": "accept", "content": {"answer": str(text)}} if text.strip():
                return Answer(text=text)
        return None


def _title(question: Question) -> str:
    return printable((question.detail and question.detail.title) or question.title)
