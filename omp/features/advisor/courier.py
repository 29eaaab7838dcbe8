"""Takes the advisor's notes to the user and to the agent, and sees that none is stranded on the way."""

from omp.agent.host import Host
from omp.agent.inbox import Timing
from omp.agent.log.entries import CustomEntry
from omp.features.advisor.routing import Note, Phase, Route, Severity, Situation, route
from omp.features.advisor.settings import IMMUNE_TURNS, MAX_NOTES
from omp.llm import messages
from omp.llm.messages import AssistantMessage, CustomMessage, View, is_note

CUSTOM_TYPE = "advisor"
REMEMBERED_NOTES = 4096
MAX_RUNS_IN_A_ROW = 3  # two models must not argue for ever at the user's expense
FRAME = (
    '<advice severity="{severity}">\n{text}\n</advice>\n'
    "This is from a second model that reviews your work, not from the user. Check it before you act on it."
)


class Courier:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.closing = False
        self.answered = False
        """The agent has given its answer. The session may still be busy, say with a snapshot or a command."""
        self.runs_started = 0
        """By the advisor, since the user last spoke."""
        self.cooldown = 0
        """The turns that are left of it."""
        self.raised = 0
        """The nits and concerns of the present review."""
        self._said: dict[str, Severity] = {}
        self._held: dict[str, Note] = {}

    def take(self, note: Note, *, unfinished: bool) -> Route:
        host = self._host
        gist = note.gist
        quota_spent = self.raised >= host.settings[MAX_NOTES]
        way = route(note, self._situation(self._said, quota_spent, unfinished))
        if way != "drop":
            if note.severity != "blocker":
                self.raised += 1
            self._said[gist] = note.severity
            if len(self._said) > REMEMBERED_NOTES:
                del self._said[next(iter(self._said))]
            self._held.pop(gist, None)
            self._send(note, way)
        return way

    def release_held(self) -> None:
        held = self._held
        self._held = {}
        for note in held.values():
            self._send(note, route(note, self._situation({}, quota_spent=False, unfinished=False)))

    def rescue(self) -> None:
        """No request is coming. Move what waits in the inbox to the log, where it is shown and saved."""
        host = self._host
        for item in list(host.inbox.items):
            if is_note(item.message, CUSTOM_TYPE):
                host.record(item.message)
                host.inbox.remove(item)

    def forget(self) -> None:
        self._said = {}
        self.cooldown = 0

    def _send(self, note: Note, way: Route) -> None:
        host = self._host
        card = View(f"Advisor: {note.severity}", note.text, "card")
        text = FRAME.format(severity=note.severity, text=note.text)
        message = messages.note(CUSTOM_TYPE, text, None if way == "steer" else card, severity=note.severity)
        if way == "hold":
            self._held[note.gist] = note
        elif way == "card":
            host.record(message)
        elif way == "aside":
            host.inbox.push(message, Timing.ASIDE)
        else:
            # Shown and saved first: the delivery may be a long command, or a crash, away.
            host.record(CustomEntry(CUSTOM_TYPE, view=card))
            self.cooldown = host.settings[IMMUNE_TURNS]
            if self._phase() != "streaming":
                self.runs_started += 1
            host.inbox.push(message, Timing.STEER)

    def _situation(self, said: dict[str, Severity], quota_spent: bool, unfinished: bool) -> Situation:
        return Situation(
            phase=self._phase(),
            said=said,
            quota_spent=quota_spent,
            unfinished=unfinished,
            cooling_down=self.cooldown > 0,
            planning=self._host.read_only,
            may_start_turn=self._host.may_start_turn and self.runs_started < MAX_RUNS_IN_A_ROW,
        )

    def _phase(self) -> Phase:
        host = self._host
        if self.closing:
            return "closing"
        if host.interrupted:
            return "interrupted"
        if host.running and (host.inbox.wants_turn or not self.answered):
            return "streaming"
        last = next((m for m in reversed(host.log.messages) if not isinstance(m, CustomMessage)), None)
        unanswered = last and (not isinstance(last, AssistantMessage) or last.calls)
        return "mid-work" if unanswered or host.inbox.wants_turn else "answered"
