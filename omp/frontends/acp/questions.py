"""Putting a question to the user in the editor.

The protocol has only permission requests for this. Some editors show an option by its kind and not its
name, and some only the first piece of content, so no request relies on more unless the editor is known.
"""

from contextlib import suppress
from pathlib import Path

from omp.agent.frontend import Answer, Option, Question
from omp.agent.log.markdown import fenced
from omp.base.errors import OmpError
from omp.base.ids import short_id
from omp.base.jsonrpc import Json
from omp.base.text import one_line, printable
from omp.frontends.acp import content
from omp.frontends.acp.editor import Editor
from omp.frontends.acp.transcript import Call, Transcript
from omp.llm.messages import View

SKIP = Option("omp:skip", "None of these")
NEXT = Option("omp:next", "No, show the next choice")


class Questions:
    def __init__(self, editor: Editor, transcript: Transcript, cwd: Path) -> None:
        self._editor = editor
        self._transcript = transcript
        self._cwd = cwd

    async def ask(self, question: Question) -> Answer | None:
        """Raises `OmpError` if the editor fails to ask, so that nobody takes that for the user's word."""
        if not self._editor.is_listening:
            return None
        if not question.options:
            return await self._ask_for_text(question)
        if call := self._transcript.calls.get(question.tool_call_id):
            return await self._choose(question, call)
        # The protocol ties every choice to a call, so a menu or a subagent's approval gets one of its own.
        call = Call(self._transcript.announce(f"question_{short_id()}", _title(question)), "", "other")
        answer = None
        try:
            answer = await self._choose(question, call)
            return answer
        finally:
            self._transcript.change(
                call.id, status="completed" if answer and answer.key != "no" else "failed"
            )

    async def _choose(self, question: Question, call: Call) -> Answer | None:
        shows_all = self._editor.abilities.shows_whole_requests
        options = [each for each in question.options if _can_be_offered(each, question)]
        refusal = next((each for each in options if _kind(each) == "reject_once"), SKIP)
        choices = [each for each in options if each is not refusal]
        steps = [choices] if shows_all else _steps(choices)
        if not shows_all:
            self._transcript.say(_overview(question, choices if len(steps) > 1 else []))
        key = None
        for number, step in enumerate(steps, 1):
            title = _title(question)
            if len(steps) > 1:
                title = f"{title} · choice {number} of {len(steps)}: {printable(step[0].label)}"
            elif not shows_all and step and step[0].label != "Yes":
                title = f"{title} · {printable(step[0].label)}"
            offered = [*step, refusal if number == len(steps) else NEXT]
            key = await self._request(question, call, title, offered)
            if key != NEXT.key:
                break
        if key in (None, SKIP.key, NEXT.key):
            return None
        if not any(option.key == key for option in options):
            raise self._failure(f"it answered `{one_line(str(key))}`, which was not on offer")
        return Answer(str(key))

    async def _request(self, question: Question, call: Call, title: str, options: list[Option]) -> str | None:
        """The chosen key; `None` if the user closed the question."""
        parts = self._explanation(question, call.path)
        shown: Json = {"toolCallId": call.id, "title": title, "kind": call.kind, "content": parts}
        if places := [{"path": part["path"]} for part in parts if part["type"] == "diff"]:
            shown["locations"] = places
        offered = [{"optionId": o.key, "name": printable(o.label), "kind": _kind(o)} for o in options]
        try:
            result = await self._editor.request("session/request_permission", toolCall=shown, options=offered)
        except OmpError as error:
            raise self._failure(str(error).rstrip(".")) from None
        match result:
            case {"outcome": {"outcome": "selected", "optionId": str(key)}}:
                return key
            case {"outcome": {"outcome": "cancelled"}}:
                return None
        raise self._failure("its answer has no outcome")

    def _failure(self, cause: str) -> OmpError:
        error = OmpError(f"The editor could not put the question to the user: {cause}.")
        self._transcript.say(content.quoted(f"**Error:** {error}"))
        return error

    def _explanation(self, question: Question, path: str) -> list[Json]:
        """The change or the command comes first."""
        reason = content.call_content(_reason(question))
        detail = question.detail or View()
        if detail.style == "diff":
            # A diff of one file may not name it, but the call's title does.
            path = path or content.absolute(detail.title.partition(" ")[2], self._cwd)
            hunks = [hunk for hunk, _ in content.changes(detail.body, path, self._cwd)]
            if hunks and all(hunk["path"] for hunk in hunks):
                files = content.by_file(hunks)
                return [
                    *(files if self._editor.abilities.shows_whole_requests else [content.as_one(files)]),
                    reason,
                ]
        texts = []
        if detail.title:  # the request's title may be cut short, and the user must see the whole of a command
            texts.append(fenced(printable(detail.title)))
        if detail.body:
            texts.append(content.markdown(View("", detail.body, detail.style)))
        return [content.call_content("\n\n".join(texts)), reason] if texts else [reason]

    async def _ask_for_text(self, question: Question) -> Answer | None:
        if self._editor.abilities.forms:
            with suppress(OmpError):
                return await self._ask_in_form(question)
        self._transcript.say(printable(question.title))  # the user can answer in the next prompt
        return None

    async def _ask_in_form(self, question: Question) -> Answer | None:
        form = {"type": "object", "properties": {"answer": {"type": "string", "title": question.free_text}}}
        match await self._editor.request(
            "elicitation/create", mode="form", message=printable(question.title), requestedSchema=form
        ):
            case {"action": "accept", "content": {"answer": str(text)}} if text.strip():
                return Answer(text=text)
        return None


def _can_be_offered(option: Option, question: Question) -> bool:
    """The protocol cannot hand a text over for editing, and has no kind of option for one session."""
    if option.key == "edit":
        return not question.tool_call_id
    return not (option.shortcut and option.key == "session")


def _kind(option: Option) -> str:
    """Only omp's own options have shortcuts. A model's "always" or "no" is an answer like any other."""
    if option in (SKIP, NEXT) or option.shortcut == "n":
        return "reject_once"
    return "allow_always" if option.shortcut and option.key == "always" else "allow_once"


def _steps(choices: list[Option]) -> list[list[Option]]:
    """The options of each request, such that none has two of a kind."""
    first: dict[str, Option] = {}
    for option in choices:
        first.setdefault(_kind(option), option)
    together = list(first.values())
    return [together, *([option] for option in choices if option not in together)]


def _overview(question: Question, choices: list[Option]) -> str:
    lines = [_reason(question)]
    if choices:
        lines += ["", *(f"- {one_line(option.label, 400)}" for option in choices)]
        lines += ["", "They come one at a time: accept yours, and reject any other."]
    return content.quoted("\n".join(lines))


def _reason(question: Question) -> str:
    lines = [question.title]
    if question.detail and question.detail.style == "diff":
        lines += content.moves_and_deletions(question.detail.body)
    return printable("\n".join(lines))


def _title(question: Question) -> str:
    return printable((question.detail and question.detail.title) or question.title)
