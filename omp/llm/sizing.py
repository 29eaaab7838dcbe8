"""The output limit to ask for. Many servers refuse a request unless it fits beside the prompt."""

import re

from msgspec.json import encode as to_json
from msgspec.structs import replace

from omp.llm.messages import AssistantMessage, Image
from omp.llm.request import Request

SMALLEST_LIMIT = 256
IMAGE_TOKENS = 1600
FEWEST_BYTES_A_TOKEN = 3
_STATED_WINDOW = (
    r"(?:maximum (?:context|prompt) length(?: is| of)?|context (?:size|length)|allowed length|tokens allowed"
    r"|must be <=|tpm\): limit|n_ctx:|tokens >|\d >) \(?(\d[\d,]{3,11})|(\d{4,9}) maximum context length"
)


def stated_window(refusal: str) -> int:
    """The limit that a provider names when it refuses a request as too long, or 0."""
    match = re.search(_STATED_WINDOW, refusal.lower())
    return int((match[1] or match[2]).replace(",", "")) if match else 0


def fitted(request: Request) -> Request:
    """The limit falls by halves, so that it stays the same over many requests."""
    model = request.model
    limits = [limit for limit in (request.output_limit, model.compat.get("outputCeiling")) if limit]
    if not limits:
        return request
    limit = min(limits)
    prompt = _prompt_tokens(request)
    # If not even this much fits, the provider's refusal is the better judge, and leads to compaction.
    least = min(model.context_window // 8, 4096)
    while prompt + limit > model.context_window and limit > least:
        limit = max(limit // 2, least)
    if allowance := model.compat.get("tokenAllowance"):
        margin = allowance // 16
        limit = min(limit, max(allowance - prompt - margin, 2 * margin))
    return replace(request, max_tokens=max(limit, 1))


def _prompt_tokens(request: Request) -> int:
    """The provider's last count, and a generous estimate of what came after it."""
    tokens = 0
    for message in reversed(request.messages):
        if isinstance(message, AssistantMessage) and message.usage.total_tokens:
            return tokens + message.usage.total_tokens
        for block in message.content:
            tokens += IMAGE_TOKENS if isinstance(block, Image) else _estimate(block)
    return tokens + _estimate([request.system, request.tools])


def _estimate(value: object) -> int:
    return len(to_json(value)) // FEWEST_BYTES_A_TOKEN
