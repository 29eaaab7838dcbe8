"""What the verdicts of hooks do."""

from msgspec.structs import replace

from omp.agent.host import Host
from omp.agent.inbox import Timing
from omp.agent.permissions import Concern
from omp.agent.tool import Output, ToolUse
from omp.base.errors import OmpError
from omp.base.text import one_line
from omp.features.hooks.dispatch import Dispatcher, Facts, Untrusted
from omp.features.hooks.handlers import Handler
from omp.features.hooks.protocol import Verdict
from omp.workspace.sources.claude import tools as claude_tools
from omp.workspace.sources.claude.hooks import EVENTS

MAX_REFUSED_STOPS = 3


class Runner:
    def __init__(self, host: Host, parent: "Runner | None") -> None:
        self._host = host
        self._hooks: Dispatcher = Dispatcher(host, parent._hooks if parent else None)
        self._refused_stops = 0
        self._questions: dict[str, list[Concern]] = {}
        """By the id of a call, what hooks want the user to be asked."""

    def has_hooks(self) -> bool:
        return bool(self._hooks.handlers(*EVENTS))

    async def guard(self, use: ToolUse) -> ToolUse:
        questions = []
        for handler in self._hooks.handlers("PreToolUse"):
            for facts in self._hooks.facts_of_call(handler, use):
                verdict = await self._judge(handler, facts)
                if reason := verdict.block or verdict.halt:
                    raise OmpError(f"Blocked by {handler.name}: {reason}")
                try:
                    use = _amended(use, verdict, facts)
                except OmpError as error:
                    raise OmpError(f"Blocked: {handler.name} amended the call wrongly. {error}") from None
                if verdict.permission == "allow":
                    use = replace(use, approved=True)
                elif verdict.permission == "ask":
                    reason = f"{handler.name} asks: {one_line(verdict.permission_reason, 300)}".rstrip(":. ")
                    questions.append(Concern(reason, remedy="change the hook", insists=True))
                self._hooks.queue(handler, verdict.message)
        if questions:
            self._questions[use.call.id] = questions
        return use

    def questions(self, use: ToolUse) -> list[Concern]:
        return self._questions.pop(use.call.id, [])

    async def before_question(self, use: ToolUse) -> None:
        """A hook may spare the user a question by refusing. It cannot agree, since it knows of no sandbox."""
        for handler in self._hooks.handlers("PermissionRequest"):
            for facts in self._hooks.facts_of_call(handler, use):
                verdict = await self._hooks.attempt(handler, facts)
                if reason := verdict.block or verdict.halt:
                    raise OmpError(f"Blocked by {handler.name}: {reason}")
                if verdict.permission == "allow":
                    self._host.inform(f"Only you can agree to this, although {handler.name} would.")

    async def notify(self, kind: str, message: str) -> None:
        await self._tell(
            "Notification", kind, {"notification_type": kind, "message": message, "title": "omp"}
        )

    async def report_failure(self, error: str) -> None:
        facts = {"error": "unknown", "error_details": error, "last_assistant_message": error}
        await self._tell("StopFailure", "", facts)

    async def start_subagent(self) -> None:
        """Its first request is about to leave, so messages go straight to the log."""
        for handler, message in await self._tell("SubagentStart", "", {}):
            if message:
                self._host.record(self._hooks.message(handler, message))

    async def review(self, use: ToolUse, output: Output) -> Output:
        for handler in self._hooks.handlers("PostToolUseFailure" if output.is_error else "PostToolUse"):
            for facts in self._hooks.facts_of_call(handler, use):
                verdict = await self._hooks.attempt(handler, facts | _facts_of_result(output, facts))
                if verdict.result is not None:
                    output = replace(output, text=verdict.result)
                self._hooks.queue(handler, verdict.block)
                self._hooks.queue(handler, verdict.message)
        return output

    async def admit(self, prompt: str) -> None:
        self._refused_stops = 0
        self._hooks.warn_of_idle_guards()
        async for handler, verdict in self._hooks.verdicts("UserPromptSubmit", "", {"prompt": prompt}):
            if reason := verdict.block or verdict.halt:
                self._hooks.halt = ""
                raise OmpError(f"Not sent, because of {handler.name}: {reason}")
            self._hooks.queue(handler, verdict.message)

    def check_halt(self) -> None:
        if reason := self._hooks.halt:
            self._hooks.halt = ""
            raise OmpError(reason)

    async def check_stop(self, event: str, answer: str) -> None:
        """A hook may send the model back to work, though not for ever."""
        facts = {
            "answer": answer,
            "last_assistant_message": answer,
            "stop_hook_active": self._refused_stops > 0,
        }
        async for handler, verdict in self._hooks.verdicts(event, "", facts):
            if verdict.halt:
                self._host.warn(self._hooks.halt)
                self._hooks.halt = ""
                return
            if not verdict.block:
                self._hooks.queue(handler, verdict.message)
            elif self._refused_stops < MAX_REFUSED_STOPS:
                self._refused_stops += 1
                self._hooks.queue(handler, verdict.block, Timing.FOLLOW_UP)
                return
            else:
                self._host.warn(f"Stopping, although {handler.name} still objects: {one_line(verdict.block)}")

    async def start(self) -> None:
        resumed = self._host.options.resume is not None
        source = "resume" if resumed else "startup"
        facts = {"source": source, "resumed": resumed}
        for handler, message in await self._tell("SessionStart", source, facts):
            self._hooks.queue(handler, message)

    async def before_cut(self, trigger: str) -> str:
        """Claude Code starts a session anew after a compaction, and hooks use that to restore context."""
        await self._tell("PreCompact", trigger, {"trigger": trigger, "custom_instructions": ""})
        said = await self._tell("SessionStart", "compact", {"source": "compact"})
        return "\n\n".join(message for _, message in said if message)

    async def end(self) -> None:
        await self._tell("SessionEnd", "other", {"reason": "other"})

    async def _tell(self, event: str, subject: str, facts: Facts) -> list[tuple[Handler, str]]:
        """Run the hooks of an event that cannot be blocked, and collect their messages."""
        said = []
        async for handler, verdict in self._hooks.verdicts(event, subject, facts):
            if verdict.block:
                self._hooks.warn(handler, f"objects, but cannot block this: {verdict.block}")
            said.append((handler, verdict.message))
        return said

    async def _judge(self, handler: Handler, facts: Facts) -> Verdict:
        """A failing guard of omp's blocks. Claude Code's contract lets the call pass, with a warning."""
        try:
            return await self._hooks.run(handler, facts)
        except OmpError as error:
            if handler.own_event or isinstance(error, Untrusted):
                raise OmpError(f"Blocked: {handler.name} {error}") from None
            self._hooks.warn(handler, f"failed, so the call goes on. It {error}")
            return Verdict()


def _amended(use: ToolUse, verdict: Verdict, facts: Facts) -> ToolUse:
    shown = facts["tool_input"]
    changed = {key: value for key, value in (verdict.tool_input or {}).items() if shown.get(key) != value}
    changes = (verdict.arguments or {}) | claude_tools.own_arguments(use.tool.name, changed)
    if not changes:
        return use
    saw_a_part = use.tool.name in ("task", "job") or "edits" in shown
    if facts["tool_name"] in ("Edit", "Write") and use.tool.name not in ("edit", "write"):
        saw_a_part = True
    saw_another_tool = "tool" in facts and facts["tool"]["name"] != use.tool.name
    if (changed and saw_a_part) or saw_another_tool:
        raise OmpError(f"It saw only a part of this call of {use.tool.name}, and cannot change that.")
    aliases = use.tool.aliases
    kept = {key: value for key, value in use.call.arguments.items() if aliases.get(key) not in changes}
    return use.amended(kept | changes)


def _facts_of_result(output: Output, facts: Facts) -> Facts:
    response = {"stdout": output.text, "stderr": "", "interrupted": False, "success": not output.is_error}
    if "file_path" in facts["tool_input"]:
        response["filePath"] = facts["tool_input"]["file_path"]
    found: Facts = {"tool_response": response}
    if output.is_error:
        found["error"] = output.text
    if "tool" in facts:
        found["result"] = {"text": output.text, "isError": output.is_error}
    return found
