"""Entering and leaving plan mode, and starting on an approved plan. Its state is in the log."""

from collections.abc import Iterable
from typing import Any

import msgspec

from omp.agent.host import Host
from omp.agent.log import context
from omp.agent.log.entries import CustomEntry, message_in
from omp.agent.tool import Tool
from omp.base.errors import OmpError
from omp.base.text import prompt_beside
from omp.features.plan import STATE
from omp.features.plan.proposal import PLAN, ProposePlan
from omp.llm.messages import AssistantMessage, latest_note, note, text_of

BRIEFING = "plan-mode"
OVER = "Plan mode is over: you may change things again."
CARRY_OUT = f"{OVER} The user approved the plan. Carry it out, and check the result."


class State(msgspec.Struct, frozen=True, rename="camel"):
    planning: bool = False
    working_model: str = ""
    """The one to go back to, if the `plan` role took its place."""
    plan_model: str = ""
    approved: str = ""


class Planner:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._state = State()
        self._propose = ProposePlan(host)

    @property
    def planning(self) -> bool:
        return self._state.planning

    @property
    def working_model(self) -> str:
        return self._state.working_model

    def tools(self) -> Iterable[Tool[Any]]:
        host = self._host
        can_propose = host.frontend.interactive and host.options.allows(self._propose.name)
        return [self._propose] if self._state.planning and can_propose else []

    def resume(self) -> None:
        host = self._host
        self._state = self._saved()
        if self._state.planning:
            host.inform("This session is in plan mode. `/plan run` starts the work, and `/plan off` leaves.")

    def after_rewind(self) -> None:
        """The mode stays as the user last set it, as the model does. A plan belongs to its branch."""
        saved = self._saved()
        if saved.planning == self._state.planning:
            self._state = msgspec.structs.replace(self._state, approved=saved.approved)
        else:
            self._become(msgspec.structs.replace(self._state, approved=""))

    async def enter(self) -> None:
        host = self._host
        if self._state.planning:
            return
        model = await host.client.catalog.for_role("plan", host.model)
        working = host.model
        self._become(State(True, working.label, model.label))
        host.inform(f"Plan mode is on, with {model.selector}: nothing changes until you approve a plan.")
        if model != working:
            host.use_model(model)

    async def leave(self, approved: str = "") -> None:
        host = self._host
        state = self._state
        if not state.planning:
            return
        if host.model.label == state.plan_model != state.working_model:  # else the user chose it
            try:
                host.use_model(await host.client.catalog.resolve(state.working_model))
            except OmpError as error:
                host.warn(f"{error} {host.model.selector} stays.")
        self._become(State(approved=approved))
        host.inform("Plan mode is off.")

    def brief(self) -> None:
        """Tell the model the mode, whenever its context says otherwise: also after a cut or a rewind."""
        host = self._host
        planning = self._state.planning
        told = latest_note(host.log.messages, BRIEFING)
        if bool(told and told.details.get("planning")) != planning:
            host.record(note(BRIEFING, self._rules() if planning else OVER, planning=planning))

    def reminder(self) -> str:
        if self._state.planning:
            return "Plan mode is on: change nothing until the user approves a plan."
        if self._state.approved:
            return f"The last plan that the user approved:\n{self._state.approved}"
        return ""

    async def act_on_approval(self) -> None:
        """Only once the turn is over, so that the calls sent along with a proposal are still read-only."""
        if approval := self._propose.approval:
            self.forget_approval()
            await self._begin(approval.plan, fresh=approval.fresh)

    def forget_approval(self) -> None:
        self._propose.approval = None

    async def run_latest(self, *, fresh: bool) -> None:
        """Approve the plan that was last put forward."""
        if self._host.running:
            raise OmpError("That has to wait until the current work ends. Esc stops it.")
        plan = self._latest_plan() if self._state.planning else ""
        if not plan:
            raise OmpError("There is no plan to run. Ask for one with `/plan REQUEST`.")
        await self._begin(plan, fresh=fresh)

    async def _begin(self, plan: str, *, fresh: bool) -> None:
        host = self._host
        await self.leave(plan)
        if fresh:
            kept = await host.before_cut()  # which includes `reminder`, and so the plan
            host.record(context.cleared(host.log.entries, "\n\n".join(kept)))
        orders = CARRY_OUT if fresh else f"{CARRY_OUT}\n<plan>\n{plan}\n</plan>"
        host.record(note(BRIEFING, orders, planning=False))

    def _latest_plan(self) -> str:
        """The last proposal of this spell of planning; without one, the last answer."""
        answer = ""
        for entry in reversed(self._host.log.entries):
            if isinstance(entry, CustomEntry) and entry.custom_type == PLAN:
                return str(entry.data)
            if isinstance(entry, CustomEntry) and entry.custom_type == STATE:
                break
            reply = message_in(entry)
            if isinstance(reply, AssistantMessage) and reply.stop_reason == "stop" and not reply.calls:
                answer = answer or text_of(reply.content)
        return answer

    def _saved(self) -> State:
        return msgspec.convert(self._host.recorded(STATE) or {}, State)

    def _rules(self) -> str:
        ending = f"Then call `{self._propose.name}`." if self.tools() else "Give the plan as your answer."
        return f"{prompt_beside(__file__, 'planning')}\n{ending}"

    def _become(self, state: State) -> None:
        self._state = state
        self._host.record(CustomEntry(STATE, msgspec.to_builtins(state)))
