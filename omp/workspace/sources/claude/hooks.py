"""Claude Code's hooks: how they are declared, which calls they match, and what they may reply."""

import re
import shlex
from typing import Any, Literal

from msgspec import Struct, field

from omp.base.errors import OmpError
from omp.workspace.sources.claude.permissions import Rule

TOOL_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure")
EVENTS = (
    *TOOL_EVENTS,
    *("SessionStart", "UserPromptSubmit", "Notification", "Stop", "StopFailure"),
    *("SubagentStart", "SubagentStop", "PreCompact", "SessionEnd"),
)
_UNKNOWN_SUBJECTS = {"SubagentStart": "agent", "SubagentStop": "agent", "StopFailure": "error"}
_SECONDS = {"UserPromptSubmit": 30, "SessionEnd": 1.5}
_USUAL_SECONDS = 600
_MOST_SECONDS = {"SessionEnd": 60, "PermissionRequest": 5}  # an exit or a question waits for these
_PROJECT_DIR = r"\$CLAUDE_PROJECT_DIR\b|\$\{CLAUDE_PROJECT_DIR(?::-[^}]*)?\}"


class Declared(Struct, frozen=True):
    """One entry of a `hooks` list."""

    type: str = "command"
    command: str = ""
    args: list[str] | None = None
    timeout: float = 0
    shell: str = "bash"
    condition: str = field(default="", name="if")
    in_background: bool = field(default=False, name="async")
    rewakes: bool = field(default=False, name="asyncRewake")


class Group(Struct, frozen=True):
    hooks: list[dict[str, Any]]
    matcher: str | None = None


class Hook(Struct, frozen=True):
    event: str
    command: str
    matcher: str
    seconds: float
    condition: Rule | None
    in_background: bool


def hook_of(event: str, matcher: str, declared: Declared, condition: Rule | None) -> Hook:
    """Raises `OmpError` for one that omp cannot run."""
    if event not in EVENTS:
        raise OmpError("omp has no such event")
    if declared.type != "command" or declared.shell != "bash" or not declared.command.strip():
        raise OmpError("omp runs only shell commands")
    try:
        if not matches(matcher, "") and event in _UNKNOWN_SUBJECTS:
            raise OmpError(f"a matcher for the kind of {_UNKNOWN_SUBJECTS[event]} is not supported")
    except re.error as error:
        raise OmpError(f"the matcher `{matcher}` is no regular expression ({error})") from None
    command = declared.command
    if declared.args is not None:
        command = " ".join(map(_as_word, (command, *declared.args)))
    seconds = declared.timeout if declared.timeout > 0 else _SECONDS.get(event, _USUAL_SECONDS)
    seconds = min(seconds, _MOST_SECONDS.get(event, seconds))
    return Hook(event, command, matcher, seconds, condition, declared.in_background or declared.rewakes)


def matches(matcher: str, name: str) -> bool:
    """A matcher is a list of exact names, or else a regular expression that may fit anywhere."""
    if matcher.strip() in ("", "*"):
        return True
    if re.fullmatch(r"[\w ,|-]+", matcher):
        return bool(name) and name in re.split(r"\s*[,|]\s*", matcher.strip())
    return re.search(matcher, name) is not None


def from_project_root(command: str) -> str:
    """The command with relative paths, in which form trust can tell the files that it runs."""
    return re.sub(rf"{_PROJECT_DIR}|\$\(git rev-parse --show-toplevel\)", ".", command)


def _as_word(text: str) -> str:
    return '"$CLAUDE_PROJECT_DIR"'.join(map(shlex.quote, re.split(_PROJECT_DIR, text)))


class Decision(Struct, frozen=True):
    """The answer to a `PermissionRequest`."""

    behavior: Literal["allow", "deny"]
    message: str | None = None
    interrupt: bool = False


class Specific(Struct, frozen=True, rename="camel"):
    decision: Decision | None = None
    permission_decision: Literal["allow", "deny", "ask", "defer"] | None = None
    permission_decision_reason: str | None = None
    updated_input: dict[str, Any] | None = None
    additional_context: str | None = None
    updated_tool_output: Any = None
    updated_mcp_tool_output: Any = field(default=None, name="updatedMCPToolOutput")


class Reply(Struct, frozen=True, rename="camel"):
    goes_on: bool = field(default=True, name="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    decision: Literal["approve", "allow", "block", "deny"] | None = None
    reason: str | None = None
    hook_specific_output: Specific | None = None


def is_reply(reply: dict[str, Any]) -> bool:
    """Whether an object is in this form through and through, with no misspelt key."""
    specific = reply.get("hookSpecificOutput") or {}
    outer = {*Reply.__struct_encode_fields__, "suppressOutput"}
    inner = {*Specific.__struct_encode_fields__, "hookEventName"}
    if not isinstance(specific, dict) or set(reply) <= {"reason"}:
        return False
    return set(reply) <= outer and set(specific) <= inner
