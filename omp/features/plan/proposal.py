"""The `propose_plan` tool, which puts a plan before the user."""

from msgspec import Struct

from omp.agent.frontend import Answer, Option, Question
from omp.agent.host import Host
from omp.agent.log.entries import CustomEntry
from omp.agent.tool import Arguments, Output, Tool, ToolContext
from omp.base.errors import OmpError
from omp.base.reporting import explain
from omp.base.text import clean
from omp.llm.messages import View

PLAN = "plan"
OPTIONS = (
    Option("run", "Yes, in this conversation", "y"),
    Option("fresh", "Yes, with a fresh context", "f"),
    Option("edit", "Edit the plan first", "e"),
    Option("no", "No, keep planning", "n"),
)


class Approval(Struct, frozen=True):
    plan: str
    fresh: bool


class ProposalArguments(Arguments, frozen=True):
    plan: str


class ProposePlan(Tool[ProposalArguments]):
    name = "propose_plan"
    description = (
        "Put the whole plan, in Markdown, before the user. They approve it, edit it, or say what to change."
    )
    tier = "read"

    def __init__(self, host: Host) -> None:
        self._host = host
        self.approval: Approval | None = None

    def concurrent(self, arguments: ProposalArguments) -> bool:
        return False

    async def run(self, arguments: ProposalArguments, context: ToolContext) -> Output:
        proposed = clean(arguments.plan).strip()
        if not proposed:
            raise OmpError("The plan is empty.")
        plan, answer = await self._decide(proposed, context.call_id)
        if answer.key in ("run", "fresh"):
            self.approval = Approval(plan, fresh=answer.key == "fresh")
            return Output("Approved." if plan == proposed else "Approved, with the user's edits.", "approved")
        edits = "" if plan == proposed else f"\nThey edited it to:\n{plan}"
        if answer.text:
            return Output(
                f"Refine the plan and propose it again. The user says: {answer.text}{edits}", "refine"
            )
        return Output(f"Not approved. Stop, and wait for the user.{edits}", "not approved")

    async def _decide(self, plan: str, call_id: str) -> tuple[str, Answer]:
        """Each version is saved as it is shown, so an edit outlives a dismissed question."""
        host = self._host
        shown = ""
        while True:
            if plan != shown:
                host.record(CustomEntry(PLAN, plan, View("Plan", plan, "markdown")))
                shown = plan
            question = Question("Run this plan?", OPTIONS, free_text="what to change", tool_call_id=call_id)
            answer = await host.ask(question) or Answer()
            if answer.key != "edit":
                return plan, answer
            plan = await self._edited(plan)

    async def _edited(self, plan: str) -> str:
        try:
            text = clean(await self._host.frontend.edit(f"{plan}\n") or "").strip()
        except OmpError as error:
            self._host.warn(explain(error))
            return plan
        if not text:
            self._host.inform("The plan is unchanged: no editor saved a new one.")
        return text or plan
