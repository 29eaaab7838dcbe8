"""Messages as Markdown, for people and for models."""

import re

from omp.base import jsonio
from omp.base.text import shorten
from omp.llm.messages import AssistantMessage, Image, Message, ToolResult, UserMessage, text_of


def section(message: Message, tool_chars: int | None = None) -> str:
    """One message under a heading. Each call and result is cut to `tool_chars`, if that is given."""
    text = text_of(message.content)
    images = [f"[image: {block.mime_type}]" for block in message.content if isinstance(block, Image)]
    if isinstance(message, UserMessage):
        parts = ["## User", message.typed, fenced(text_of(message.content[1:]))]
    elif isinstance(message, AssistantMessage):
        parts = ["## Assistant", text]
        for call in message.calls:
            parts += [f"### Call: {call.name}", fenced(shorten(jsonio.dumps(call.arguments), tool_chars))]
        if message.stop_reason in ("error", "aborted"):
            parts.append(f"({message.error_message or 'Interrupted.'})")
    elif isinstance(message, ToolResult):
        heading = f"### {'Error' if message.is_error else 'Result'}: {message.tool_name}"
        parts = [heading, fenced(shorten(text, tool_chars))]
    else:
        parts = [f"### Note: {message.custom_type}", fenced(shorten(text, tool_chars))]
    return "\n\n".join(filter(None, parts + images)) + "\n\n"


def fenced(text: str, language: str = "") -> str:
    longest = max(map(len, re.findall("```+", text)), default=2)
    fence = "`" * (longest + 1)
    return f"{fence}{language}\n{text}\n{fence}" if text else ""
