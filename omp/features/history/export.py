"""A session as Markdown, or as one HTML page that loads and runs nothing."""

from collections.abc import Iterator
from html import escape
from pathlib import Path
from string import Template

from omp.agent.events import divider
from omp.agent.log import usage
from omp.agent.log.entries import CompactionEntry, CustomEntry, Entry, message_in
from omp.agent.log.markdown import fenced, section
from omp.agent.log.reader import Transcript
from omp.agent.report import report_of
from omp.base.text import count, printable
from omp.llm.messages import (
    AssistantMessage,
    Content,
    CustomMessage,
    Image,
    Message,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    UserMessage,
    View,
    text_of,
)

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
DIFF_CLASSES = {"+": "added", "-": "removed", "@": "hunk"}


def as_markdown(transcript: Transcript, title: str) -> Iterator[str]:
    yield f"# {title}\n\n{_facts(transcript)}\n\n"
    for item in filter(None, map(_visible, transcript.entries)):
        if isinstance(item, CompactionEntry):
            parts = ["---", f"*{divider(item).title}*", item.warning, fenced(item.summary)]
        elif isinstance(item, View):
            parts = [item.title and f"### {item.title}", fenced(item.body)]
        else:
            parts = [section(item).rstrip()]
        yield printable("\n\n".join(filter(None, parts))) + "\n\n"


def as_html(transcript: Transcript, title: str) -> Iterator[str]:
    top, bottom = Path(__file__).with_name("page.html").read_text("utf-8").split("$conversation")
    yield Template(top).substitute(title=_text(title), facts=_text(_facts(transcript)))
    page = _Page()
    yield from map(page.render, filter(None, map(_visible, transcript.entries)))
    yield from page.unanswered()
    yield bottom


def _visible(entry: Entry) -> Message | CompactionEntry | View | None:
    """What the user saw of an entry. Notes meant for the model alone, such as memories, stay private."""
    item = message_in(entry) or entry
    if isinstance(item, CustomMessage | CustomEntry):
        return item.view
    return item if isinstance(item, UserMessage | AssistantMessage | ToolResult | CompactionEntry) else None


def _facts(transcript: Transcript) -> str:
    entries = transcript.entries
    prompts = sum(isinstance(message_in(entry), UserMessage) for entry in entries)
    cost = usage.total_cost(entries)
    facts = [transcript.header.timestamp[:10], *usage.totals(entries), count(prompts, "prompt")]
    return printable(" · ".join([*facts, f"${cost:.2f}"] if cost else facts))


class _Page:
    def __init__(self) -> None:
        from markdown_it import MarkdownIt

        self._markdown = MarkdownIt("js-default", {"html": False}).disable("image")
        self._calls: dict[str, ToolCall] = {}

    def render(self, item: Message | CompactionEntry | View) -> str:
        match item:
            case UserMessage(content):
                attached = _pre(text_of(content[1:]))
                extras = _images(content) + (attached and _folded("note", "Attached", attached))
                prompt = f'<section class="user"><p>{_text(item.typed)}</p>{extras}</section>\n'
                return "".join([*self.unanswered(), prompt])
            case AssistantMessage():
                self._calls.update((call.id, call) for call in item.calls)
                return self._reply(item)
            case ToolResult():
                return self._result(item)
            case CompactionEntry():
                warning = item.warning and f'<p class="error">{_text(item.warning)}</p>'
                return _folded("divider", _text(divider(item).title), self._prose(item.summary)) + warning
            case View(title, body, style):
                draw = {"markdown": self._prose, "card": self._prose, "diff": _diff}.get(style, _pre)
                return f"<aside><p>{_text(title)}</p>{draw(body)}</aside>\n"
        return ""

    def unanswered(self) -> Iterator[str]:
        for call in list(self._calls.values()):
            yield self._result(ToolResult(call.id, call.name, (), True, {"outcome": "no result"}))

    def _reply(self, reply: AssistantMessage) -> str:
        parts = []
        for block in reply.content:
            if isinstance(block, Text):
                parts.append(f'<section class="reply">{self._prose(block.text)}</section>\n')
            elif isinstance(block, Thinking) and block.thinking:
                parts.append(_folded("note", "Reasoning", self._prose(block.thinking)))
        if reply.stop_reason in ("error", "aborted"):
            parts.append(f'<p class="error">{_text(reply.error_message or "Interrupted.")}</p>\n')
        return "".join(parts)

    def _result(self, result: ToolResult) -> str:
        call = self._calls.pop(result.tool_call_id, None)
        report = report_of(result)
        name, _, subject = report.title.partition(" ")
        heading = f"<b>{_text(name)}</b> <code>{_text(subject)}</code> <i>{_text(report.outcome)}</i>"
        if diff := report.diff:
            body = _diff(diff)
        else:
            arguments = call.arguments.items() if call else ()
            body = _pre("\n".join(f"{key}: {value}" for key, value in arguments))
            body += _pre(text_of(result.content)) + _images(result.content)
        return _folded("tool failed" if result.is_error else "tool", heading, body, shown=bool(diff))

    def _prose(self, text: str) -> str:
        return str(self._markdown.render(printable(text)))


def _text(text: str) -> str:
    return escape(printable(text))


def _pre(text: str) -> str:
    return f"<pre>{_text(text)}</pre>" if text else ""


def _diff(text: str) -> str:
    rows = (
        f'<span class="{DIFF_CLASSES.get(row[:1], "")}">{_text(row)}\n</span>' for row in text.split("\n")
    )
    return f'<pre class="diff">{"".join(rows)}</pre>'


def _folded(kind: str, heading: str, body: str, *, shown: bool = False) -> str:
    state = " open" if shown else ""
    return f'<details class="{kind}"{state}><summary>{heading}</summary>{body}</details>\n'


def _images(content: Content) -> str:
    images = (block for block in content if isinstance(block, Image) and block.mime_type in IMAGE_TYPES)
    return "".join(f'<img alt="Image" src="data:{i.mime_type};base64,{escape(i.data)}">' for i in images)
