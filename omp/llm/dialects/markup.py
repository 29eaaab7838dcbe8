"""Reasoning and tool calls that an open model wrote as tags in its text, because its server parsed none."""

import re
from collections.abc import Callable

from omp.llm.reply import Reply
from omp.llm.request import Request

THINK_OPEN = "<think>"
THINK_CLOSE = "</think>"
CALL_OPENERS = ("<tool_call>", "<function=")
MOST_QUOTED_TAGS = 50  # each costs a look at all the text before it


class Markup:
    """Takes a reply's text in pieces, which may end anywhere. `add` is the state that it is in."""

    def __init__(self, reply: Reply, request: Request) -> None:
        self.add: Callable[[str], None] = self._add_opening
        self._reply = reply
        self._request = request
        self._held = ""  # may be the start of a tag
        self._calls: list[str] = []
        self._tags = [THINK_CLOSE, *CALL_OPENERS] if request.tools else [THINK_CLOSE]
        self._quoted = 0

    def finish(self, *, cut: bool) -> None:
        held = self._held
        self._held = ""
        if self.add == self._add_thought:
            self._think(held)
        elif held == THINK_CLOSE and self._ends_in_thought():
            self._close_thought()
        elif held.strip():
            self._say(held)
        if self._calls:
            self._finish_calls(cut=cut)

    def _ends_in_thought(self) -> bool:
        has_calls = any(part.kind == "tool" for part in self._reply.parts)
        return not self._is_quoted(THINK_CLOSE, self._reply.text, "\n" if has_calls else "")

    def _finish_calls(self, *, cut: bool) -> None:
        from omp.llm.dialects import text_calls

        text = "".join(self._calls)
        self._calls = []
        end = text_calls.find_outside_calls(text, THINK_CLOSE)
        rest = text[end + len(THINK_CLOSE) :]
        if end < 0 or self._is_quoted(THINK_CLOSE, self._reply.text + text[:end], rest):
            text_calls.add_calls(text, self._reply, self._request, cut=cut)
            return
        self._say(text[:end])  # calls that the model only thought about
        self._enter(THINK_CLOSE, rest)
        self.finish(cut=cut)

    def _add_opening(self, text: str) -> None:
        text = self._held + text
        self._held = ""
        opening = text.lstrip()
        if opening.startswith(THINK_OPEN):
            self.add = self._add_thought
            self.add(opening.removeprefix(THINK_OPEN))
        elif THINK_OPEN.startswith(opening) and len(text) < 100:
            self._held = text
        else:
            self.add = self._add_text
            self.add(text)

    def _add_thought(self, text: str) -> None:
        thought, closed, rest = (self._held + text).partition(THINK_CLOSE)
        self._held = "" if closed else _start_of_tag(thought, [THINK_CLOSE])
        self._think(thought.removesuffix(self._held))
        if closed:
            self.add = self._add_answer
            self.add(rest)

    def _add_answer(self, text: str) -> None:
        """The blank lines after a thought are no part of the answer."""
        if text := text.lstrip("\n"):
            self.add = self._add_text
            self.add(text)

    def _add_text(self, text: str) -> None:
        if not self._held and "<" not in text:
            self._reply.current("text").pieces.append(text)
            return
        text = self._held + text
        while self._quoted < MOST_QUOTED_TAGS and (found := re.search("|".join(self._tags), text)):
            tag = found[0]
            rest = text[found.end() :]
            if tag == THINK_CLOSE and not rest:  # what follows tells whether it is only mentioned
                break
            self._say(text[: found.start()])
            self._held = ""
            if not self._is_quoted(tag, self._reply.text, rest):
                self._enter(tag, rest)
                return
            self._quoted += 1
            self._say(tag)
            text = rest
        self._held = _start_of_tag(text, self._tags)
        self._say(text.removesuffix(self._held))

    def _enter(self, tag: str, rest: str) -> None:
        if tag == THINK_CLOSE:
            self._close_thought()
            self.add = self._add_answer
            self.add(rest)
        else:
            self.add = self._add_call
            self.add(tag + rest)

    def _add_call(self, text: str) -> None:
        """Only the end of the reply tells whether this is a call, so it is not shown meanwhile."""
        self._calls.append(text)
        self._reply.signs_of_life += 1

    def _close_thought(self) -> None:
        """The chat template wrote the opening tag, so all the text so far was reasoning."""
        for part in self._reply.parts:
            if part.kind == "text":
                part.kind = "thinking"
                part.signature = THINK_OPEN
        self._think("")

    def _is_quoted(self, tag: str, before: str, rest: str) -> bool:
        from omp.llm.dialects import quoting

        if quoting.is_set_off(before):
            return True
        if tag != THINK_CLOSE:
            return before.endswith(("'", '"'))
        has_thought = any(part.kind == "thinking" for part in self._reply.parts)
        return has_thought or THINK_OPEN in before or quoting.is_a_word(before, rest)

    def _say(self, text: str) -> None:
        if text:
            self._reply.current("text").pieces.append(text)

    def _think(self, text: str) -> None:
        part = self._reply.current("thinking")
        part.signature = THINK_OPEN
        part.pieces.append(text)


def reread(reply: Reply, request: Request) -> None:
    """Look for markup in a whole reply. Its dialect has no form in which to give such thoughts back."""
    text = reply.text
    reply.parts = [part for part in reply.parts if part.kind != "text"]
    markup = Markup(reply, request)
    markup.add(text)
    markup.finish(cut=reply.stop_reason == "length")
    for part in reply.parts:
        if part.signature == THINK_OPEN:
            part.signature = None
    reply.parts.sort(key=lambda part: ("thinking", "text", "tool").index(part.kind))


def _start_of_tag(text: str, tags: list[str]) -> str:
    start = text.rfind("<")
    if start >= 0 and any(tag.startswith(text[start:]) for tag in tags):
        return text[start:]
    return ""
