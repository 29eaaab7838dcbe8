"""`/context` and `/compaction`."""

import re
from collections import Counter

from omp.agent.events import divider
from omp.agent.host import Host
from omp.agent.log.entries import CompactionEntry
from omp.base.errors import OmpError
from omp.base.text import columns
from omp.features.compaction import tokens
from omp.features.compaction.settings import COMPACTION
from omp.features.compaction.tokens import Meter
from omp.llm.messages import SUMMARY, AssistantMessage, CustomMessage, Image, Message, ToolResult, View

BAR_WIDTH = 50
MARKS = {
    "System prompt": "█",
    "Tool definitions": "▓",
    "Memory": "▙",
    "Summary": "▚",
    "Notes from omp": "▪",
    "Your messages": "▒",
    "Replies": "▆",
    "Tool results": "░",
    "Images": "▞",
    "Free": "·",
}
# What memory adds: sections of the system prompt, notes, and the results of its tools.
MEMORY_SECTIONS = r"(?s)<memories>\n.*?\n</memories>|The user's standing rules[^\n]*(?:\n- [^\n]*)+"
MEMORY_NOTES = ("memories", "memory-rules", "memory-news")
MEMORY_TOOLS = ("recall", "reflect")


def context_view(host: Host, meter: Meter) -> View:
    request = host.next_request()
    used = meter.size()
    window = meter.window
    estimates = Counter(
        {"System prompt": tokens.of_text(request.system), "Tool definitions": tokens.of_json(request.tools)}
    )
    remembered = sum(map(tokens.of_text, re.findall(MEMORY_SECTIONS, request.system)))
    estimates["System prompt"] -= remembered
    estimates["Memory"] += remembered
    for message in request.messages:
        images = sum(tokens.of_block(block) for block in message.content if isinstance(block, Image))
        estimates["Images"] += images
        estimates[_category(message)] += tokens.of_message(message) - images
    scale = used / max(1, estimates.total())
    sizes = {name: round(estimates[name] * scale) for name in MARKS if estimates[name]}
    sizes["Free"] = max(0, window - used)
    cell = max(used, window) / BAR_WIDTH
    bar = "".join(MARKS[name] * max(1, round(size / cell)) for name, size in sizes.items() if size)
    rows = [
        [f"{MARKS[name]} {name}", f"{size:>9,}", f"{size / window:>6.1%}"] for name, size in sizes.items()
    ]
    footer = (
        f"Compaction starts at {meter.threshold:,}." if host.settings[COMPACTION] else "Compaction is off."
    )
    title = f"Context: about {used:,} of {window:,} tokens ({used / window:.0%})"
    return View(title, f"{bar}\n{columns(rows)}\n{footer}")


def _category(message: Message) -> str:
    if isinstance(message, CustomMessage):
        if message.custom_type in MEMORY_NOTES:
            return "Memory"
        return "Summary" if message.custom_type == SUMMARY else "Notes from omp"
    if isinstance(message, ToolResult):
        return "Memory" if message.tool_name in MEMORY_TOOLS else "Tool results"
    return "Replies" if isinstance(message, AssistantMessage) else "Your messages"


def compaction_view(entry: CompactionEntry | None) -> View:
    if entry is None:
        raise OmpError("This conversation has not been compacted. /compact does it now.")
    parts = [entry.warning and f"**Warning:** {entry.warning}", entry.summary, entry.briefing]
    return View(divider(entry).title, "\n\n".join(filter(None, parts)), "markdown")
