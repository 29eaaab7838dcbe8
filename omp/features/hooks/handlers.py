"""The hooks that are configured: omp's own, and those in Claude Code's settings."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from msgspec import Struct

from omp.base.settings.layers import Settings
from omp.base.text import one_line
from omp.features.hooks.settings import CLAUDE_HOOKS, HOOKS, Hook
from omp.workspace.sources.claude import hooks as claude_hooks
from omp.workspace.sources.claude import settings as claude_settings
from omp.workspace.sources.claude.permissions import Rule
from omp.workspace.sources.frontmatter import as_list

# Claude Code tells more events apart, so its names are the ones used within this feature.
_EVENTS = {
    "session_start": ("SessionStart",),
    "prompt": ("UserPromptSubmit",),
    "tool_call": ("PreToolUse",),
    "tool_result": ("PostToolUse", "PostToolUseFailure"),
    "stop": ("Stop",),
    "session_end": ("SessionEnd",),
}


class Handler(Struct, frozen=True):
    event: str
    command: str
    seconds: float
    shared: bool
    """The project declares it."""
    own_event: str = ""
    """For one of omp's own, the event as it was written."""
    tools: tuple[str, ...] = ()
    """For one of omp's own, the patterns of `tools`."""
    matcher: str = ""
    condition: Rule | None = None
    in_background: bool = False

    @property
    def name(self) -> str:
        return f"the hook `{one_line(self.command, 50)}`"

    def fits(self, subject: str) -> bool:
        """`subject` is what the event is about: a tool's name, or how the session started."""
        if not self.own_event:
            return claude_hooks.matches(self.matcher, subject)
        if self.event in claude_hooks.TOOL_EVENTS:
            return any(names_tool(pattern, subject) for pattern in self.tools)
        return subject != "compact"


def names_tool(pattern: str, name: str) -> bool:
    """A pattern is a glob, in which the `.*`, `^` and `$` of other agents' matchers work too."""
    glob = re.sub(r"\.[*+]", "*", pattern.strip("^$()"))
    return fnmatchcase(name.lower(), glob.lower())


def configured(settings: Settings) -> list[Handler]:
    """The project's come first, so that the user's guards judge a call in its final form."""
    handlers = [
        handler
        for source, hooks in settings.each(HOOKS)
        for hook in hooks
        for handler in _own(hook, shared=source == "project")
    ]
    if settings[CLAUDE_HOOKS]:
        handlers += _of_claude(settings)
    return sorted(handlers, key=lambda handler: not handler.shared)


def _own(hook: Hook, *, shared: bool) -> Iterator[Handler]:
    tools = tuple(pattern.strip() for item in as_list(hook.tools) for pattern in item.split("|"))
    for event in _EVENTS[hook.event]:
        yield Handler(event, hook.command, hook.timeout_seconds, shared, hook.event, tools)


def _of_claude(settings: Settings) -> Iterator[Handler]:
    files = claude_settings.load(settings.project)
    for file in files:
        if claude_settings.has_hooks_disabled(file, files) or (file.shared and not settings.trusted):
            continue
        for hook in file.hooks:
            yield Handler(
                hook.event,
                hook.command,
                hook.seconds,
                file.shared,
                matcher=hook.matcher,
                condition=hook.condition,
                in_background=hook.in_background,
            )
