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

Kind = Literal["transient", "throttled", "bad_call", "quota", "auth", "overflow", "policy", "fatal"]

LONGEST_WAIT_SECONDS = 86_400
SHOWN_CHARS = 300
EXPLANATION_CHARS = 1500
SEARCHED_CHARS = 4000
# Few servers have a code for an overflow. All name what is too long, and most the limit.
_TOO_MUCH = r"(exceed|maximum|too l(ong|arge)|(longer|greater|larger) than)"
_WINDOW = (
    r"(context[ _](length|window|size|limit)|(prompt|input) (length|token)|(model|sequence) (length|token))"
)
_OVERFLOW = (
    rf"{_TOO_MUCH}.{{0,80}}{_WINDOW}|{_WINDOW}.{{0,80}}{_TOO_MUCH}|(prompt|input)( is)? too long"
    r"|tokens \+ .?max_new_tokens|reduce the length of the messages|request_too_large"
)
# For the stops that have only a general code, such as `invalid_prompt`.
_POLICY_WORDS = r"violat\w+ (\w+ ){0,2}usage (polic|guideline)|blocked by content filter"
_QUOTA = (
    "insufficient_quota",
    "billing_error",
    "credit balance",
    "spend limit",
    "specified api usage limits",
    "free-models-per-day",
)
# An error in mid-stream has no status of its own, only a name. The first pattern that fits counts.
_STATUS_OF_NAME = {
    r"rate_limit|too_many_requests|throttling|resource_exhausted": 429,
    r"overloaded": 529,
    r"authentication|invalid_api_key": 401,
    r"permission|accessdenied": 403,
    r"image|invalid|unsupported|validation|mismatch": 400,
    r"not_found": 404,
}
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_DURATION = r"(\d{1,9}(?:\.\d{1,12})?) ?(ms|millis|s|m|h)[a-z]{0,7} ?"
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
        self.status = 0
        """The HTTP status, or the one that an error in mid-stream stands for."""
        self.said = ""
        """The provider's code, parameter and message, in lower case."""
        self.fallback = ""
        """The selector of the model that failed, if it stood in for the one that was asked."""

    @property
    def retryable(self) -> bool:
        return self.kind in ("transient", "throttled", "bad_call")


def stopped_by_policy(reason: object, explanation: object = None) -> ModelError:
    """Such a stop is the provider's decision: no other key or model is asked instead."""
    message = f"The provider stopped the request under its usage policy ({one_line(str(reason), 60)})."
    if explanation:
        message += f" {one_line(secrets.mask(str(explanation)), EXPLANATION_CHARS)}"
    return ModelError(message, "policy")


def names_policy(code: str) -> bool:
    """Whether an error's code, or a reason for stopping, is that of a usage policy."""
    if code in ("refusal", "sensitive"):
        return True
    return code.endswith(("_policy", "policy_violation", "content_filter"))


def classify(body: str, status: int = 200, headers: Mapping[str, str] | None = None) -> ModelError:
    """Read an error from an HTTP body, or from a frame in mid-stream."""
    headers = headers or {}
    if 300 <= status < 400:
        target = one_line(headers.get("location", "elsewhere"), 200)
        advice = "omp follows no redirect, as it would carry your key. Correct the provider's baseUrl."
        return ModelError(f"The provider redirects to {target}. {advice}", "fatal")
    error = _error_in(body)
    if stop := _policy_stop(error):
        return stop
    detail = _detail(error, body)
    shown = one_line(secrets.mask(detail), SHOWN_CHARS).rstrip(".")
    if status == 200 and not error:
        message = f"The provider sent no event stream, but: {shown}. Check its baseUrl and api."
        return ModelError(message, "fatal")
    opening = "reported an error" if status == 200 else f"answered {status}"
    if status == 200:
        status = _implied_status(error)
    names = (str(error[field]) for field in ("code", "type", "param") if error.get(field))
    said = " ".join([*names, detail])[:SEARCHED_CHARS].lower()
    kind = _kind(said, body.lower(), status)
    if kind == "transient" and headers.get("x-should-retry") == "false":
        kind = "fatal"
    advice = _ADVICE.get(kind, "")
    if "anthropic-workspace-id" in said:
        advice = " Export the workspace's id as ANTHROPIC_WORKSPACE_ID."
    wait = _retry_after(headers)
    if wait is None:
        wait = _named_wait(body.lower())
    failure = ModelError(f"The provider {opening}: {shown}.{advice}", kind, wait)
    failure.status = status
    failure.said = said
    return failure


def _policy_stop(error: dict[str, Any]) -> ModelError | None:
    explanations = (error.get("message"), _within(error, "misalignment", "detailed_explanation"))
    explanation = " ".join(str(text) for text in explanations if text)
    if _within(error, "metadata", "flagged_input"):  # OpenRouter's moderation
        return stopped_by_policy("moderation", explanation)
    for name in (str(error.get("code")), str(error.get("type"))):
        if names_policy(name):
            stop = stopped_by_policy(name, explanation)
            stop.said = f"{name} {explanation}"[:SEARCHED_CHARS].lower()
            return stop
    if re.search(_POLICY_WORDS, explanation[:SEARCHED_CHARS].lower()):
        return stopped_by_policy("moderation", explanation)
    upstream = _within(error, "metadata", "raw")  # OpenRouter passes a provider's answer on as text
    return _policy_stop(_error_in(upstream)) if isinstance(upstream, str) else None


def _kind(said: str, body: str, status: int) -> Kind:
    if "tool_use_failed" in said:
        return "bad_call"
    # Gemini words every limit alike; only the quota's id or a limit of zero tells them apart.
    used_up = status == 429 and re.search(r'"quotaid":\s*"[^"]*perday|limit: 0\b', body)
    if status == 402 or used_up or any(marker in body for marker in _QUOTA):
        return "quota"
    if status == 429:
        return "throttled"
    if status == 413 or re.search(_OVERFLOW, said):
        return "overflow"
    if status in (401, 403) or "api_key_invalid" in body:
        return "auth"
    if status >= 500 or status in (408, 409):
        return "transient"
    return "fatal"


def _error_in(body: str) -> dict[str, Any]:
    try:
        found: Any = jsonio.loads(body)
    except msgspec.DecodeError:
        return {}
    if isinstance(found, list) and found:
        found = found[0]
    if not isinstance(found, dict):
        return {}
    error = found.get("error") or found.get("detail")
    if not error:
        return found if "message" in found or found.get("type") == "error" else {}
    return error if isinstance(error, dict) else {"message": error}


def _within(error: dict[str, Any], section: str, field: str) -> Any:
    inner = error.get(section)
    return inner.get(field) if isinstance(inner, dict) else None


def _detail(error: dict[str, Any], body: str) -> str:
    if body.lstrip().startswith("<"):
        title = re.search(r"<(?:title|h1)[^<>]*>([^<]*)", body, re.IGNORECASE)
        return f"a web page ({title[1].strip()})" if title else "a web page"
    texts = (error.get("message"), _within(error, "metadata", "raw"))
    return ": ".join(str(text) for text in texts if text) or body or "no details"


def _implied_status(error: dict[str, Any]) -> int:
    names = [str(error.get(field)).lower() for field in ("code", "status_code", "type")]
    for name in names:
        if re.fullmatch(r"[45][0-9][0-9]", name):
            return int(name)
        for pattern, status in _STATUS_OF_NAME.items():
            if re.search(pattern, name):
                return status
    return 500


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError, OverflowError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None


def _named_wait(body: str) -> float | None:
    """Gemini's `retryDelay`, or a wait in words: "try again in 1m26.4s", "retry after 20 seconds"."""
    for lead in (r'"retrydelay":\s*"', r"(?:(?:again|retry) (?:in|after)|wait(?: for)?) (?:about )?"):
        if named := re.search(f"{lead}((?:{_DURATION}){{1,4}})", body):
            parts = re.findall(_DURATION, named[1].replace("millis", "ms"))
            return sum(float(number) * _SECONDS_IN[unit] for number, unit in parts)
    return None
