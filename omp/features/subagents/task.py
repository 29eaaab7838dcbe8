"""The `task` tool, and the kinds of subagent that it offers."""

from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from typing import Annotated, Any

from msgspec import Struct

from omp.agent.host import Host
from omp.agent.tool import Arguments, Output, Tool, ToolContext, doc
from omp.base import secrets
from omp.base.errors import OmpError, did_you_mean
from omp.base.text import count, one_line

MAX_TASKS = 100
MAX_INDEX_CHARS = 1500
DEFAULT = "worker"
OTHER_TOOLS = (".agents", ".claude", ".cursor")
"""Other agents' folders, in which kinds are sought too."""


class Kind(Struct, frozen=True):
    name: str
    description: str
    instructions: str = ""
    """Empty for a bundled kind, whose prompt is `NAME.md` in this folder."""
    tools: frozenset[str] | None = None
    """By omp's names or Claude Code's."""
    model: str = ""
    read_only: bool = False
    from_project: bool = False
    disallowed_tools: frozenset[str] = frozenset()
    allowed_calls: tuple[str, ...] = ()
    forbidden_calls: tuple[str, ...] = ()
    """Both with a limit in brackets, as `Bash(git diff:*)`."""
    caveat: str = ""


BUNDLED = (
    Kind(DEFAULT, "the default; does any work"),
    Kind("scout", "read-only; finds and explains code", read_only=True),
    Kind("reviewer", "read-only; finds faults in a change", read_only=True),
)


class Assignment(Arguments, frozen=True):
    task: str
    agent: str = ""
    isolated: Annotated[
        bool, doc("Work in a git worktree with the installed packages, merged back after")
    ] = False

    @property
    def kind(self) -> str:
        return self.agent.strip().lower() or DEFAULT


class TaskArguments(Arguments, frozen=True):
    tasks: tuple[Assignment, ...]


Delegate = Callable[[Sequence[Assignment], ToolContext], Awaitable[Output]]


class Task(Tool[TaskArguments]):
    name = "task"
    _purpose = (
        "Run subagents in parallel and get their reports, for large searches or independent work. They "
        "see none of this conversation, so make each task complete. Agents:"
    )
    delegates = True
    aliases = {"prompt": "task", "subagent_type": "agent", "agent_type": "agent", "description": ""}
    tier = "read"  # each call that a subagent makes is judged by itself

    def __init__(self, host: Host, kinds: dict[str, Kind], delegate: Delegate) -> None:
        self._host = host
        self._kinds = kinds
        self._delegate = delegate

    @cached_property
    def description(self) -> str:
        index = ", ".join(f"{k.name} ({one_line(k.description, 150)})" for k in self._kinds.values())
        if len(index) > MAX_INDEX_CHARS:
            index = one_line(", ".join(self._kinds), MAX_INDEX_CHARS)
        return f"{self._purpose} {secrets.mask(index)}"

    def respell(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Other agents start one subagent with each call."""
        arguments = super().respell(arguments if "tasks" in arguments else {"tasks": [arguments]})
        if isinstance(arguments["tasks"], list):
            arguments["tasks"] = list(map(self._in_own_words, arguments["tasks"]))
        return arguments

    def _in_own_words(self, assignment: Any) -> Any:
        from omp.workspace.sources.claude.tools import AGENT_TYPES  # only a call needs it

        if not isinstance(assignment, dict):
            return assignment
        if assignment.get("isolation") == "worktree":
            del assignment["isolation"]
            assignment["isolated"] = True
        asked = str(assignment.get("agent")).lower()
        for ours, theirs in AGENT_TYPES.items():
            if asked == theirs.lower() and asked not in self._kinds:
                assignment["agent"] = ours
        return assignment

    def subject(self, arguments: TaskArguments) -> str:
        tasks = arguments.tasks
        return tasks[0].task if len(tasks) == 1 else count(len(tasks), "subagent")

    async def run(self, arguments: TaskArguments, context: ToolContext) -> Output:
        if not 0 < len(arguments.tasks) <= MAX_TASKS:
            raise OmpError(f"Give from 1 to {MAX_TASKS} tasks.")
        for assignment in arguments.tasks:
            self._check(assignment)
        return await self._delegate(arguments.tasks, context)

    def _check(self, assignment: Assignment) -> None:
        if not assignment.task.strip():
            raise OmpError("Nothing was started: a task is empty.")
        if assignment.kind not in self._kinds:
            hint = did_you_mean(assignment.kind, self._kinds) or f" There are: {', '.join(self._kinds)}."
            raise OmpError(f"Nothing was started: there is no agent `{assignment.agent}`.{hint}")
        if assignment.isolated and not self._host.project.git_dir:
            raise OmpError("Nothing was started: `isolated` needs a git repository.")
