"""Why a request failed, and so what to do next."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import msgspec

from omp.base import jsonio, secrets
from omp.base.errors import OmpError
from omp.base.text import one_line

Kind = Literal["transient", "throttled", "quota", "auth", "overflow", "fatal"]

LONGEST_WAIT_SECONDS = 86_400
_OVERFLOW = (
    "context_length_exceeded",
    "exceeds the context window",
    "maximum context length",
    "prompt is too long",
    "exceed context limit",
    "exceeds the maximum number of tokens",
    "maximum prompt length",
    "reduce the length of the messages",
    "greater than the context length",
    "exceed_context_size_error",
    "exceeds the available context size",
    "request_too_large",
)
_QUOTA = (
    "insufficient_quota",
    "billing_error",
    "credit balance",
    "spend limit",
    "specified api usage limits",
    "free-models-per-day",
)
# An error in mid-stream has no status of its own, only a name.
_STATUS_OF_NAME = {
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "invalid_request_error": 400,
    "invalid_prompt": 400,
}
_ADVICE: dict[Kind, str] = {
    "auth": " Check the provider's API key.",
    "quota": " Add credit, or choose another model.",
    "overflow": " The conversation no longer fits the model's window.",
}


class ModelError(OmpError):
    def __init__(self, message: str, kind: Kind = "transient", retry_after: float | None = None) -> None:
        super().__init__(secrets.mask(message))
        self.kind = kind
        self.retry_after = None if retry_after is None else min(max(0, retry_after), LONGEST_WAIT_SECONDS)

    @property
    def retryable(self) -> bool:
        return self.kind in ("transient", "throttled")


def filtered() -> ModelError:
    return ModelError("The provider's content filter stopped the reply.", "fatal")


def classify(body: str, status: int = 200, headers: Mapping[str, str] | None = None) -> ModelError:
    """Read an error from an HTTP body, or from a frame in mid-stream."""
    headers = headers or {}
    if 300 <= status < 400:
        target = one_line(headers.get("location", "elsewhere"), 200)
        advice = "omp follows no redirect, as it would carry your key. Correct the provider's baseUrl."
        return ModelError(f"The provider redirects to {target}. {advice}", "fatal")
    error = _error_in(body)
    detail = one_line(secrets.mask(_detail(error, body)), 300).rstrip(".")
    if status == 200 and not error:
        message = f"The provider sent no event stream, but: {detail}. Check its baseUrl and api."
        return ModelError(message, "fatal")
    opening = "reported an error" if status == 200 else f"answered {status}"
    kind = _kind(body.lower(), _implied_status(error) if status == 200 else status)
    if kind == "transient" and headers.get("x-should-retry") == "false":
        kind = "fatal"
    wait = _retry_after(headers)
    if wait is None and (delay := re.search(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"', body)):
        wait = float(delay[1])
    return ModelError(f"The provider {opening}: {detail}.{_ADVICE.get(kind, '')}", kind, wait)


def _kind(body: str, status: int) -> Kind:
    # Gemini words every limit alike; only the quota's id or a limit of zero tells them apart.
    used_up = status == 429 and re.search(r'"quotaid":\s*"[^"]*perday|limit: 0\b', body)
    if status == 402 or used_up or any(marker in body for marker in _QUOTA):
        return "quota"
    if status == 429:
        return "throttled"
    if status == 413 or any(marker in body for marker in _OVERFLOW):
        return "overflow"
    if status in (401, 403) or "api_key_invalid" in body:
        return "auth"
    if status >= 500 or status in (408, 409) or "tool_use_failed" in body:
        return "transient"
    return "fatal"


def _error_in(body: str) -> dict[str, Any]:
    try:
        found: Any = jsonio.loads(body)
    except msgspec.DecodeError:
        return {}
    found = found[0] if isinstance(found, list) and found else found
    if not isinstance(found, dict):
        return {}
    error = found.get("error") or found.get("detail")
    if not error:
        return found if "message" in found or found.get("type") == "error" else {}
    return error if isinstance(error, dict) else {"message": error}


def _detail(error: dict[str, Any], body: str) -> str:
    if body.lstrip().startswith("<"):
        title = re.search(r"<(?:title|h1)[^<>]*>([^<]*)", body, re.IGNORECASE)
        return f"a web page ({title[1].strip()})" if title else "a web page"
    upstream = error["metadata"].get("raw") if isinstance(error.get("metadata"), dict) else None
    return ": ".join(str(text) for text in (error.get("message"), upstream) if text) or body or "no details"


def _implied_status(error: dict[str, Any]) -> int:
    code = str(error.get("code"))
    if re.fullmatch(r"[45]\d\d", code):
        return int(code)
    return _STATUS_OF_NAME.get(code) or _STATUS_OF_NAME.get(str(error.get("type")), 500)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError, OverflowError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None
