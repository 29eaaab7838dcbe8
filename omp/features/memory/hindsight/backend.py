"""The `hindsight` backend."""

import asyncio
import time
from contextlib import suppress
from itertools import chain, zip_longest
from typing import TYPE_CHECKING

from msgspec import Struct

from omp.base import locks
from omp.base.errors import OmpError
from omp.base.ids import now_iso
from omp.base.text import count
from omp.features.memory import settings as schema
from omp.features.memory.backend import NOTHING_KNOWN, Backend, Reflection, Report, Services, silently
from omp.features.memory.hindsight import memories
from omp.features.memory.hindsight.api import Api, Missing, Refused, Unavailable
from omp.features.memory.hindsight.memories import Fact
from omp.features.memory.hindsight.outbox import Document, Outbox
from omp.features.memory.hindsight.place import places, user_name
from omp.features.memory.hindsight.state import changing_state, read_state
from omp.features.memory.item import Item, Scope
from omp.features.memory.scrub import scrub

if TYPE_CHECKING:
    from omp.agent.log.log import Log
    from omp.features.memory.hindsight.recorder import Recorder

DOCUMENTS_PER_PARCEL = 100
QUERY_BYTES = 1600
SAFE_QUERY_BYTES = 490  # some versions refuse more than 500 tokens
EXIT_SECONDS = 1.5
FIRST_POLL_SECONDS = 0.1
LONGEST_POLL_SECONDS = 3
FIRST_RETRY_SECONDS = 5
LONGEST_RETRY_SECONDS = 300
KEPT = "Nothing is lost: `omp memory sync` or the next launch delivers what is waiting."


class _Results(Struct, frozen=True):
    results: list[Fact]


class _Basis(Struct, frozen=True):
    memories: list[Fact] = []


class _Answer(Struct, frozen=True):
    text: str
    based_on: _Basis | None = None


class Hindsight(Backend):
    def __init__(self, services: Services) -> None:
        super().__init__(services)
        settings = self.settings
        self._api = Api(settings)
        self._places = places(settings)
        self._outbox = Outbox(self._api, settings.project.key)
        self._mission = scrub(settings[schema.BANK_MISSION].strip())
        self._retains_unasked = settings[schema.AUTO_RETAIN]
        self._recorder: Recorder | None = None
        self._has_mail = asyncio.Event()
        self._unsent = False
        self._outage = ""
        self.recalls_unasked = settings[schema.AUTO_RECALL]
        self.sharing = f" on {self._api.url}, for everyone who shares it"

    async def retain(self, items: list[Item], scope: Scope) -> None:
        place = self._places[scope]
        documents = [
            Document(
                place.document(item.id),
                item.text,
                item.source,
                item.timestamp,
                [place.tag],
                {"source": item.source, "position": str(position)},
            )
            for position, item in enumerate(items)
        ]
        for start in range(0, len(documents), DOCUMENTS_PER_PARCEL):
            self._outbox.put(place.bank, documents[start : start + DOCUMENTS_PER_PARCEL])
        self._post()

    async def settle(self, progress: Report) -> None:
        try:
            await self._drain(progress)
        except OmpError as error:
            self.warn(f"{error}\n{KEPT}")

    async def recall(self, query: str, limit: int) -> list[Item]:
        query = scrub(query[: QUERY_BYTES * 10]).strip()
        if not any(map(str.isalnum, _cut(query, QUERY_BYTES))):  # the server refuses a query without words
            return []
        banks = dict.fromkeys(place.bank for place in self._places.values())
        try:
            rankings = await asyncio.gather(*(self._recall_from(bank, query) for bank in banks))
        except Unavailable as error:
            self._outage = str(error)
            raise
        by_text: dict[str, Fact] = {}
        for fact in filter(None, chain.from_iterable(zip_longest(*rankings))):
            by_text.setdefault(fact.text, fact)
        ranked = enumerate(list(by_text.values())[:limit], start=1)
        return [fact.as_item(self._places["global"], round(1 / rank, 4)) for rank, fact in ranked]

    async def reflect(self, question: str) -> Reflection:
        if not any(map(str.isalnum, question)):
            return Reflection(NOTHING_KNOWN, {})
        await self._send_mission()
        bank = self._places["project"].bank
        body = {"query": scrub(question), **self._filter(bank), "include": {"facts": {}}}
        answer = await self._api.call(_Answer, "POST", bank, "reflect", body=body, patience=4)
        used = (fact for fact in (answer.based_on or _Basis()).memories if fact.type != "observation")
        sources = (fact.as_item(self._places["global"]) for fact in used)
        return Reflection(scrub(answer.text), dict(enumerate(sources, start=1)))

    async def items(self, scope: Scope, limit: int | None = None) -> list[Item]:
        await self.settle(silently)
        facts = await memories.facts(self._api, self._places[scope], limit)
        return [fact.as_item(self._places["global"]) for fact in facts]

    async def forget(self, name: str, scope: Scope) -> bool:
        place = self._places[scope]
        name = name.lower()
        async with locks.lease(self._outbox.lease):
            was_waiting = self._outbox.discard(lambda document: document.document_id == place.document(name))
            return await memories.forget(self._api, place, name) or was_waiting

    async def clear(self, scope: Scope, progress: Report) -> None:
        place = self._places[scope]
        await self._drain(progress, tolerant=True)  # or the server would store them after the deletion
        async with locks.lease(self._outbox.lease):
            await memories.clear(self._api, place, progress)
            self._outbox.discard(lambda document: place.tag in document.tags)
        with changing_state() as state:
            state.cleared[place.tag] = now_iso()

    async def sync(self, progress: Report) -> str:
        self._outbox.failures.clear()
        waiting = sum(len(parcel.documents) for _, parcel in self._outbox.parcels())
        try:
            await self._drain(progress)
        except OmpError as error:
            raise OmpError(f"{error}\n{KEPT}") from None
        return f"Delivered {count(waiting, 'retain')}." if waiting else "Nothing is waiting to be delivered."

    async def status(self) -> dict[str, str | int]:
        place = self._places["project"]
        parcels = [parcel for _, parcel in self._outbox.parcels()]
        status: dict[str, str | int] = {
            "backend": "hindsight",
            "location": self._api.url,
            "bank": place.bank,
            "tag": place.tag,
            "user": user_name(self.settings),
            "pending": sum(len(parcel.documents) for parcel in parcels if not parcel.sent),
            "unconfirmed": sum(len(parcel.documents) for parcel in parcels if parcel.sent),
        }
        try:
            status["documents"] = await memories.count_documents(self._api, place)
        except OmpError as error:
            status["problem"] = str(error)
        return status

    def follow(self, log: "Log", *, flush: bool = False) -> None:
        if not self._retains_unasked:
            return
        if self._recorder is None:
            from omp.features.memory.hindsight.recorder import Recorder

            self._recorder = Recorder(self.settings, self._outbox, self._places["project"], log)
        if self._recorder.record(read_state().cleared.get(self._places["project"].tag, ""), flush=flush):
            self._post()

    async def work(self) -> None:
        """Deliver what earlier launches left, and then each retain as it comes."""
        delay: float = FIRST_RETRY_SECONDS
        while True:
            self._has_mail.clear()
            try:
                await self._drain(silently, patient=True)
                delay = FIRST_RETRY_SECONDS
            except Unavailable as error:
                self._report_outage(str(error))
                await asyncio.sleep(min(error.retry_after, LONGEST_RETRY_SECONDS))
                with suppress(TimeoutError):
                    async with asyncio.timeout(delay):  # `wait_for` can swallow a cancellation
                        await self._has_mail.wait()
                delay = min(delay * 2, LONGEST_RETRY_SECONDS)
                continue
            except OmpError as error:
                self.warn(f"{error}\n{KEPT}")
            await self._has_mail.wait()

    async def close(self) -> None:
        """One short try to send. The next launch sees to the confirmation."""
        try:
            if self._unsent:
                async with asyncio.timeout(EXIT_SECONDS):
                    await self._deliver(silently, confirm=False)
                for failure in self._outbox.failures.values():
                    self.warn(f"{failure}\n{KEPT}")
        except TimeoutError:
            self._report_outage(f"Hindsight at {self._api.url} is slow to answer.")
        except OmpError as error:
            self._report_outage(str(error))
        finally:
            await self._api.close()

    def _post(self) -> None:
        self._unsent = True
        self._has_mail.set()

    async def _drain(self, progress: Report, *, patient: bool = False, tolerant: bool = False) -> None:
        """Deliver until all is confirmed. Unless patient, give up once the server makes no headway."""
        delay = FIRST_POLL_SECONDS
        fewest = 0
        deadline = 0.0
        while under_way := await self._deliver(progress):
            if under_way < fewest or not fewest:
                fewest = under_way
                deadline = time.monotonic() + self._api.timeout
            if time.monotonic() > deadline and not patient:
                raise OmpError(
                    "Hindsight has received everything, but has not yet confirmed that it is stored."
                )
            await asyncio.sleep(delay)
            delay = min(delay * 1.5, LONGEST_POLL_SECONDS)
        if self._outbox.failures and not tolerant:
            raise OmpError(next(iter(self._outbox.failures.values())))

    async def _deliver(self, progress: Report, *, confirm: bool = True) -> int:
        had_unsent = self._unsent
        self._unsent = False
        try:
            under_way = await self._outbox.deliver(progress, confirm=confirm)
            if had_unsent or under_way:
                await self._send_mission()
        except asyncio.CancelledError:
            self._unsent = True
            raise
        return under_way

    def _report_outage(self, cause: str) -> None:
        """An outage has many symptoms; the first one stands for all."""
        self._outage = self._outage or cause
        self.warn(f"{self._outage}\n{KEPT}")

    async def _recall_from(self, bank: str, query: str, size: int = QUERY_BYTES) -> list[Fact]:
        body = {
            "query": _cut(query, size),
            "max_tokens": self.settings[schema.RECALL_MAX_TOKENS],
            "types": ["world", "experience"],
            **self._filter(bank),
        }
        try:
            return (await self._api.call(_Results, "POST", bank, "memories", "recall", body=body)).results
        except Missing:
            return []
        except Refused:
            if min(size, len(query.encode())) <= SAFE_QUERY_BYTES:
                raise
            return await self._recall_from(bank, query, SAFE_QUERY_BYTES)

    def _filter(self, bank: str) -> dict[str, object]:
        """`any` also admits what other clients stored without tags, which is meant for everyone."""
        tags = [place.tag for place in self._places.values() if place.bank == bank]
        return {"budget": self.settings[schema.RECALL_BUDGET], "tags": tags, "tags_match": "any"}

    async def _send_mission(self) -> None:
        bank = self._places["project"].bank
        key = f"{self._api.account} {bank}"
        if read_state().missions.get(key, "") == self._mission:
            return
        if self._mission:
            await self._api.call(dict, "PUT", bank, body={"reflect_mission": self._mission})
        else:  # an empty mission in that call would change nothing
            with suppress(Missing):
                await self._api.call(
                    dict, "PATCH", bank, "config", body={"updates": {"reflect_mission": None}}
                )
        with changing_state() as state:
            state.missions[key] = self._mission


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")
