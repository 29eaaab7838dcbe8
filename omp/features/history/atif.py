"""A session in the Agent Trajectory Interchange Format (ATIF), which Harbor and its viewers read."""

from collections.abc import Iterator
from typing import Any

import msgspec

from omp.agent.log import usage
from omp.agent.log.entries import CompactionEntry, Entry, message_in
from omp.agent.log.reader import Transcript
from omp.base import jsonio
from omp.base.errors import OmpError
from omp.base.version import VERSION
from omp.llm.messages import (
    AssistantMessage,
    Content,
    CustomMessage,
    Text,
    Thinking,
    ToolResult,
    Usage,
    UserMessage,
    text_of,
)

SCHEMA_VERSION = "ATIF-v1.7"
Json = dict[str, Any]


def as_atif(transcript: Transcript, title: str) -> Iterator[str]:
    steps = _steps(transcript.entries)
    if not steps:
        raise OmpError("This session has no messages, and a trajectory needs at least one.")
    agent = {"name": "omp", "version": VERSION}
    if models := [step["model_name"] for step in steps if "model_name" in step]:
        agent["model_name"] = models[0]
    spent = _metrics(usage.overall(transcript.entries).usage)  # subagents and compaction included
    trajectory = {
        "schema_version": SCHEMA_VERSION,
        "session_id": transcript.header.id,
        "agent": agent,
        "steps": steps,
        "final_metrics": {f"total_{key}": value for key, value in spent.items()}
        | {"total_steps": len(steps)},
        "extra": {"title": title},
    }
    yield msgspec.json.format(jsonio.dumps(trajectory)) + "\n"


def _steps(entries: list[Entry]) -> list[Json]:
    """A reply and the results of its calls are one step."""
    steps: list[Json] = []
    callers: dict[str, Json] = {}
    for entry in entries:
        item = message_in(entry) or entry
        if isinstance(item, ToolResult):
            if caller := callers.pop(item.tool_call_id, None):
                caller.setdefault("observation", {"results": []})["results"].append(_result(item))
        elif fields := _fields(item):
            step = {"step_id": len(steps) + 1, "timestamp": entry.timestamp or None, **fields}
            steps.append(step)
            callers |= {call["tool_call_id"]: step for call in step.get("tool_calls", ())}
    return steps


def _fields(item: object) -> Json | None:
    match item:
        case UserMessage():
            return {"source": "user", "message": _text(item.content)}
        case AssistantMessage():
            return _reply(item)
        case CustomMessage():
            return {"source": "system", "message": _text(item.content), "extra": {"type": item.custom_type}}
        case CompactionEntry():
            return {"source": "system", "message": item.summary, "extra": {"type": "compaction"}}
    return None


def _reply(reply: AssistantMessage) -> Json:
    fields: Json = {
        "source": "agent",
        "model_name": f"{reply.provider}/{reply.model}",
        "message": text_of(reply.content),
        "metrics": _metrics(reply.usage),
        "extra": {"stop_reason": reply.stop_reason},
    }
    if reply.error_message:
        fields["extra"]["error"] = reply.error_message
    if thoughts := [block.thinking for block in reply.content if isinstance(block, Thinking)]:
        fields["reasoning_content"] = "\n\n".join(thoughts)
    if reply.calls:
        fields["tool_calls"] = [
            {"tool_call_id": call.id, "function_name": call.name, "arguments": call.arguments}
            for call in reply.calls
        ]
    return fields


def _result(result: ToolResult) -> Json:
    extra = {"is_error": result.is_error}
    return {"source_call_id": result.tool_call_id, "content": _text(result.content), "extra": extra}


def _metrics(spent: Usage) -> Json:
    """In ATIF the prompt's tokens include the cached ones."""
    return {
        "prompt_tokens": spent.input + spent.cache_read + spent.cache_write,
        "completion_tokens": spent.output,
        "cached_tokens": spent.cache_read,
        "cost_usd": spent.cost.total,
    }


def _text(content: Content) -> str:
    """ATIF keeps images in files of their own, and an export is one file."""
    return "\n\n".join(block.text if isinstance(block, Text) else "[An image was here.]" for block in content)
