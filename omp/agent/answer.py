"""The model's last word in a run, as text and as data."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from omp.base import jsonio
from omp.base.errors import OmpError
from omp.llm.messages import AssistantMessage, Message, text_of


def last_answer(messages: Sequence[Message]) -> str:
    reply = next((each for each in reversed(messages) if isinstance(each, AssistantMessage)), None)
    return text_of(reply.content).strip("\n") if reply else ""


def json_in(answer: str) -> Any:
    """The whole answer as JSON, or else its only code block, which is how models often give it."""
    blocks = re.findall(r"(?ms)^```\w*[ \t]*\n(.*?)^```", answer)
    try:
        return jsonio.loads(blocks[0] if len(blocks) == 1 else answer)
    except msgspec.DecodeError as error:
        raise OmpError(f"it is not JSON ({error})") from None
