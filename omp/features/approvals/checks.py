"""What is done before and after each call, in order."""

from functools import cached_property

from omp.agent.events import Event, MessageAdded
from omp.agent.host import Host
from omp.agent.tool import Output, ToolUse
from omp.base.errors import OmpError
from omp.features.approvals import masking
from omp.features.approvals.claude import ClaudeRules
from omp.features.approvals.consent import Consent
from omp.features.approvals.survey import SecretSurvey
from omp.llm.messages import ToolResult
from omp.workspace.authorship import Timesheet


class Checks:
    def __init__(self, host: Host, survey: SecretSurvey, parent: "Checks | None") -> None:
        self.rules: ClaudeRules = ClaudeRules(host, parent.rules if parent else None)
        self._consent: Consent = Consent(host, parent._consent if parent else None)
        self._host = host
        self._survey = survey
        self._known_folder = host.options.cwd
        """Where the model believes itself to be."""
        self._starts: dict[str, int] = {}
        """Of the running calls that may change files."""

    async def admit(self, use: ToolUse) -> None:
        """Raises `OmpError` if the call may not run."""
        self._check_folder(use)
        masking.refuse_mask(self._host, use)
        await self._consent.obtain(use)
        if not (use.access.tier == "read" or use.access.harmless or self._host.read_only):
            self._end(use.call.id)
            self._starts[use.call.id] = self._timesheet.begin()

    def after(self, use: ToolUse, output: Output) -> None:
        self._end(use.call.id)
        masking.learn_from(self._survey, use, output)

    def on_event(self, event: Event) -> None:
        """A call that fails or is interrupted has only its result to tell that it is over."""
        if isinstance(event, MessageAdded) and isinstance(event.message, ToolResult):
            self._end(event.message.tool_call_id)

    @cached_property
    def _timesheet(self) -> Timesheet:
        timesheet = Timesheet(self._host.settings.project)
        timesheet.settle()
        return timesheet

    def _end(self, call_id: str) -> None:
        if call_id in self._starts:
            self._timesheet.end(self._starts.pop(call_id))

    def _check_folder(self, use: ToolUse) -> None:
        """A call that was written for one folder, such as `rm *`, must not run in another."""
        cwd = self._host.cwd
        if not cwd.is_dir() and (use.access.command is not None or use.access.reads):
            raise OmpError(f"Not run: the working folder {cwd} has been deleted.")
        if cwd == self._known_folder:
            return
        started_in = self._host.options.cwd
        fate = "is back" if cwd == started_in else "has been deleted"
        news = f"The working folder {started_in} {fate}, so calls now start in {cwd}."
        self._known_folder = cwd
        self._host.warn(news)
        raise OmpError(f"Not run. {news} Check the call's paths, and send it again.")
