"""Settings of hooks and Python extensions."""

from typing import Literal, get_args

from msgspec import Struct

from omp.base.settings.setting import Seconds, Setting

HookEvent = Literal["session_start", "prompt", "tool_call", "tool_result", "stop", "session_end"]


class Hook(Struct, frozen=True, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    event: str
    command: str
    tools: str | tuple[str, ...] = "*"
    timeout_seconds: Seconds = 30

    def __post_init__(self) -> None:
        if self.event not in get_args(HookEvent):
            raise ValueError(f"the events are {', '.join(get_args(HookEvent))}")


HOOKS = Setting[list[Hook]](
    "hooks", [], "Commands to run on events: `[{event: tool_call, command: ./guard}]`."
)
EXTENSIONS = Setting[list[str]]("extensions", [], "Python files or installed modules that extend omp.")
CLAUDE_HOOKS = Setting[bool]("claudeCode.hooks", True, "Run the hooks in Claude Code's settings files.")
