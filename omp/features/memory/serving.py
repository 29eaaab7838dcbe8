"""The one way out of memory. Nothing here needs an event loop."""

from collections.abc import Callable

from msgspec.structs import replace

from omp.base.project import Project
from omp.features.memory.forgotten import Forgotten
from omp.features.memory.item import SHARED, Item
from omp.features.memory.relevance import Cue
from omp.features.memory.shared import SharedFile

SHARED_JUDGED = 50


class Serving:
    """Adds what the team shares, drops what was forgotten, and checks the rest against the code."""

    def __init__(self, project: Project, warn: Callable[[str], None]) -> None:
        self._project = project
        self.forgotten = Forgotten(project)
        self.shared = SharedFile(project, warn)

    def results(self, query: str, found: list[Item], limit: int) -> list[Item]:
        """A backend's answer to a query, with the shared file's."""
        cue = Cue(query)
        own = {item.text for item in found}
        shared = [item for item in self.shared_matches(cue) if item.text not in own]
        if shared:
            strengths = {item.id: cue.strength(item) for item in (*shared, *found[:limit])}
            for item in sorted(shared, key=lambda each: -strengths[each.id]):
                weaker = (
                    at for at, other in enumerate(found) if strengths.get(other.id, 0) < strengths[item.id]
                )
                at = next(weaker, len(found))
                score = found[min(at, len(found) - 1)].score if found else round(strengths[item.id], 4)
                found = [*found[:at], replace(item, score=score), *found[at:]]
        return self.served(found[:limit])

    def shared_matches(self, cue: Cue) -> list[Item]:
        def hits(item: Item) -> float:
            lowered = item.text.lower()
            return sum(weight for term, weight in cue.weights.items() if term in lowered)

        likely = sorted(self.shared.items(), key=hits, reverse=True)[:SHARED_JUDGED]
        return [item for item in self.current(likely) if cue.touches(item.text)]

    def current(self, shared: list[Item]) -> list[Item]:
        """Without those that this user had forgotten or replaced, whatever a merge brings back."""
        traces = self.forgotten.traces()
        return [
            item for item in shared if traces.redact(item.text, item.timestamp, verbatim=True) == item.text
        ]

    def served(self, items: list[Item]) -> list[Item]:
        items = self.forgotten.traces().sift(items)
        if any(item.source == SHARED for item in items):
            from omp.features.memory.scrub import scrub

            in_force, _ = self.shared.rules()
            accepted = {rule.id for rule in in_force}
            for at, item in enumerate(items):
                if item.source == SHARED:
                    items[at] = replace(
                        item, text=scrub(item.text), kind="rule" if item.id in accepted else "note"
                    )
        if not any(item.paths or item.symbols for item in items):
            return items
        from omp.features.memory import anchors  # most searches are spared its imports

        return anchors.checked(self._project, items)
