"""Time limits as models give them: in seconds, or out of other agents' habit in milliseconds."""

from typing import Any

from msgspec.structs import replace

from omp.agent.tool import Output

MAX_SECONDS = 1e7
DAY_SECONDS = 86_400
MILLISECOND_NAMES = ("timeout_ms", "timeoutMs")


def in_seconds(arguments: dict[str, Any]) -> dict[str, Any]:
    """Turn a limit whose name says milliseconds into `timeout`."""
    for name in MILLISECOND_NAMES:
        if isinstance(arguments.get(name), int | float) and arguments.get("timeout") is None:
            rest = {key: value for key, value in arguments.items() if key != name}
            seconds = arguments[name] / 1000
            # A hair more keeps a long limit from being taken for milliseconds again.
            return rest | {"timeout": seconds + 0.001 if seems_milliseconds(seconds) else seconds}
    return arguments


def seems_milliseconds(timeout: float) -> bool:
    """1,800 and 7,200 are round numbers of seconds; 2,000 and 120,000 are not."""
    return timeout >= 1000 and timeout % 500 == 0 and timeout / 1000 <= DAY_SECONDS


def meant_seconds(timeout: float) -> float:
    return min(timeout / 1000 if seems_milliseconds(timeout) else timeout, MAX_SECONDS)


def remarked(output: Output, timeout: float) -> Output:
    if not seems_milliseconds(timeout):
        return output
    remark = f"[timeout is in seconds; {timeout:.0f} was taken as milliseconds]"
    return replace(output, text=f"{output.text or '(no output)'}\n{remark}")
