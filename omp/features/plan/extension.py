"""Plan mode: the session is read-only until the user approves a plan."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from omp.agent.command import Command, Prompt
from omp.agent.events import Event, Outcome, Rewound
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.options import Options
from omp.agent.permissions import Mode
from omp.agent.tool import Tool
from omp.features.plan import STATE
from omp.llm.messages import AssistantMessage

if TYPE_CHECKING:
    from omp.features.plan.planner import Planner


class PlanMode(Extension):
    """Loads the planner only for a session that plans, or once did."""

    _used = False

    @cached_property
    def _planner(self) -> "Planner":
        from omp.features.plan.planner import Planner

        self._used = True
        return Planner(self.host)

    def for_helper(self, host: Host) -> Extension | None:
        """A helper is read-only for as long as its parent is."""
        return None

    async def start(self) -> None:
        host = self.host
        if host.recorded(STATE):
            self._planner.resume()
        if host.options.plan:
            await self._planner.enter()

    def for_next_session(self, options: Options) -> Options:
        """The `plan` role's model only stood in."""
        if self._used and self._planner.working_model:
            return replace(options, model=self._planner.working_model)
        return options

    def mode(self) -> Mode:
        return "plan" if self._used and self._planner.planning else "default"

    async def set_mode(self, mode: Mode) -> None:
        if mode == self.mode():
            return
        if mode == "plan":
            await self._planner.enter()
        else:
            await self._planner.leave()

    def tools(self) -> Iterable[Tool[Any]]:
        return self._planner.tools() if self._used else ()

    def commands(self) -> Iterable[Command]:
        yield Command(
            "plan",
            "Plan before changing anything, or run the plan",
            self._command,
            "[on|off|run|REQUEST]",
            lambda before: {"": ("on", "off", "run"), "run": ("fresh",)}.get(before, ()),
        )

    def status(self) -> str:
        return "plan" if self.mode() == "plan" else ""

    async def before_request(self) -> None:
        if self._used:
            self._planner.brief()

    async def after_turn(self, reply: AssistantMessage) -> None:
        if self._used:
            await self._planner.act_on_approval()

    async def after_run(self, outcome: Outcome) -> None:
        if self._used:
            self._planner.forget_approval()

    async def before_cut(self) -> str:
        return self._planner.reminder() if self._used else ""

    def on_event(self, event: Event) -> None:
        if self._used and isinstance(event, Rewound):
            self._planner.after_rewind()

    async def _command(self, line: str) -> Prompt | None:
        match line.lower().split():
            case ["run", *rest] if rest in ([], ["fresh"]):
                await self._planner.run_latest(fresh=bool(rest))
                return Prompt("Start on the approved plan.")
            case ["on" | "off" as mode] if self._planner.planning == (mode == "on"):
                self.host.inform(f"Plan mode is already {mode}.")
            case ["off"]:
                await self.host.set_mode("default")
            case [] if self._planner.planning:
                await self.host.set_mode("default")
            case [] | ["on"]:
                await self.host.set_mode("plan")
            case _:
                await self.host.set_mode("plan")
                return Prompt("Make a plan for the request above.")
        return None
