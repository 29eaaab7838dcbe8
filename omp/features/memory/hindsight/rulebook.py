"""The server's rules, in a copy on disk that keeps them in force through an outage."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from omp.base import jsonio
from omp.base.project import Project
from omp.features.memory.forgotten import Forgotten
from omp.features.memory.hindsight import directives
from omp.features.memory.hindsight.api import Api
from omp.features.memory.hindsight.outbox import Outbox
from omp.features.memory.hindsight.place import Place, Places
from omp.features.memory.item import Item

PATIENCE_SECONDS = 1.5
FRESH_SECONDS = 60


class _Copy(Struct):
    rules: dict[str, list[Item]] = {}
    """By server and place."""


class Rulebook:
    def __init__(self, api: Api, outbox: Outbox, places: Places, project: Project) -> None:
        self._api = api
        self._outbox = outbox
        self._places = places
        self._project = project
        self._path = project.state("memories") / "hindsight-rules.json"
        self._fetched_at: float | None = None

    async def rules(self) -> list[Item]:
        """What other machines have forgotten comes along, since it is kept in directives too."""
        places = self._places.shared()
        if self._fetched_at is None or time.monotonic() - self._fetched_at > FRESH_SECONDS:
            self._fetched_at = time.monotonic()
            with suppress(TimeoutError):  # recall and delivery tell of an outage
                async with asyncio.timeout(PATIENCE_SECONDS):
                    await asyncio.gather(
                        self._fetch_traces(), *map(self.fetch, places), return_exceptions=True
                    )
        return [rule for place in places for rule in self._read(place)]

    def add(self, place: Place, rule: Item) -> None:
        self._write(place, [*(other for other in self._read(place) if other.id != rule.id), rule])

    def remove(self, place: Place, names: Collection[str] | None) -> None:
        """Some, or with `None` all."""
        self._write(place, [rule for rule in self._read(place) if names is not None and rule.id not in names])

    async def fetch(self, place: Place) -> None:
        """A directive has no room for anchors, so those of the copy are kept."""
        waiting = {rule.id for document in self._outbox.documents() if (rule := document.as_rule())}
        before = {rule.id for rule in self._read(place)}
        stored = await directives.fetch(self._api, place)
        known = {rule.id: rule for rule in self._read(place)}
        rules = {}
        for rule in stored:
            if rule.id in known and known[rule.id].text == rule.text:
                rules[rule.id] = known[rule.id]
            else:
                rules[rule.id] = replace(rule, author="") if rule.author == self._places.user else rule
        unsent = {name: rule for name, rule in known.items() if name in waiting or name not in before}
        self._write(place, list((rules | unsent).values()))

    async def _fetch_traces(self) -> None:
        Forgotten(self._project).adopt(await directives.fetch_traces(self._api, self._places.conversations))

    def _read(self, place: Place) -> list[Item]:
        return jsonio.read_state(self._path, _Copy).rules.get(self._key(place), [])

    def _write(self, place: Place, rules: list[Item]) -> None:
        if rules != self._read(place):
            with jsonio.changing_state(self._path, _Copy) as copy:
                copy.rules[self._key(place)] = rules

    def _key(self, place: Place) -> str:
        return f"{self._api.url} {place.bank} {place.tag}"
