"""Asking about changes to git's history: before a command that names them, and else once it has made them."""

import asyncio
from collections.abc import Iterable, Iterator

from omp.agent import grants
from omp.agent.host import Host
from omp.agent.permissions import Concern
from omp.features.shell.sandboxing.gate import Gate, Running
from omp.features.shell.sandboxing.needs import GIT
from omp.workspace.running.sandbox.git import verbs
from omp.workspace.running.sandbox.git.verbs import Change
from omp.workspace.running.shell import patterns

ALLOW_KEY = "bash.allow"
MAX_NAMED = 8


class HistoryQuestions:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._underway: set[str] = set()
        """The verbs that finish what the user has let begin, such as a rebase that met a conflict."""
        self._refused: set[Change] = set()
        """Of the changes that no verb covers. An installer, such as husky, would try again each time."""

    def concerns(self, found: Iterable[str]) -> Iterator[Concern]:
        for verb in sorted((verbs.DEEDS.keys() & found) - self._underway):
            reason = f"it would {verbs.DEEDS[verb]}; git and its hooks stay in the sandbox"
            yield Concern(reason, ((GIT, verb),), _remedy(verb))

    def note_end(self, used: set[str], *, unfinished: bool) -> None:
        if unfinished:
            self._underway.update(*(verbs.SEQUELS.get(verb, ()) for verb in used))
        elif not self._underway.isdisjoint(used):
            self._underway.clear()

    def end_run(self) -> None:
        self._underway.clear()

    async def agrees(self, running: Running, changes: list[Change]) -> bool:
        host = running.host
        changes = [change for change in changes if not _is_granted(change, host)]
        task = asyncio.current_task()
        if not changes or (task and task.cancelling()):
            return not changes
        if self._refused.issuperset(changes):
            return False
        names = []
        if all(change.verbs for change in changes):
            names = sorted({change.verbs[0] for change in changes})
        text = "\n".join(["Keep what the command did in git? It would:", *_listed(changes)])
        answer = await self._gate.ask([running], text, [(GIT, name) for name in names])
        if answer is None:
            remedy = " and ".join(map(_remedy, names)) or "run omp in a terminal"
            running.note(f"Nobody is here to approve that. The user can {remedy}.")
            return False
        if answer.key in grants.YES:
            return True
        self._refused.update(change for change in changes if not change.verbs)
        running.note(f"The user refused that. {answer.text}".rstrip())
        return False


def _listed(changes: list[Change]) -> list[str]:
    """Those that no verb covers matter most, and are never left out."""
    grave = [change.deed for change in changes if not change.verbs]
    usual = [change.deed for change in changes if change.verbs]
    if len(usual) > MAX_NAMED:
        usual[MAX_NAMED:] = [f"make {len(usual) - MAX_NAMED} more such changes"]
    return [f"- {deed}" for deed in grave + usual]


def _is_granted(change: Change, host: Host) -> bool:
    """As for a command that names the verb."""
    if not change.verbs:
        return False
    verb = change.verbs[0]
    granted = host.grants.all()
    allowed = [value for kind, value in granted if kind == "command"]
    if setting := host.settings.schema.get(ALLOW_KEY):
        allowed += (pattern for _, listed in host.settings.each(setting) for pattern in listed)
    return (GIT, verb) in granted or any(patterns.matches(pattern, verb) for pattern in allowed)


def _remedy(verb: str) -> str:
    return f"add '{verb} *' to the setting {ALLOW_KEY}"
