"""The `hindsight` backend."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from omp.base import locks
from omp.base.errors import OmpError
from omp.base.ids import now_iso
from omp.base.text import count
from omp.features.memory import settings as schema
from omp.features.memory.backend import Backend, Erasure, Reflection, Report, Services, silently
from omp.features.memory.forgotten import Forgotten
from omp.features.memory.hindsight import directives, memories
from omp.features.memory.hindsight.api import Api, Refused, Unavailable
from omp.features.memory.hindsight.courier import KEPT, Courier
from omp.features.memory.hindsight.outbox import Outbox
from omp.features.memory.hindsight.place import Place, Places
from omp.features.memory.hindsight.removal import Removal
from omp.features.memory.hindsight.rulebook import Rulebook
from omp.features.memory.hindsight.searching import Searching
from omp.features.memory.hindsight.state import changing_state, read_state
from omp.features.memory.hindsight.upkeep import Upkeep
from omp.features.memory.item import Item, Scope
from omp.features.memory.relevance import Cue
from omp.features.memory.wording import contains, plain_words

if TYPE_CHECKING:
    from omp.agent.log.log import Log
    from omp.features.memory.hindsight.recorder import Recorder

DOCUMENTS_PER_PARCEL = 100


class Hindsight(Backend):
    receipt = "Sent to memory"

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        settings = self.settings
        self._api = api = Api(settings)
        self._places = Places(settings)
        self._outbox = Outbox(api, settings.project.repository_key)
        self._upkeep = Upkeep(api, self._places, settings)
        self._courier = Courier(api, self._outbox, self._upkeep, self.warn)
        self._searching = Searching(api, self._places, settings)
        self._rulebook = Rulebook(api, self._outbox, self._places, settings.project)
        self._recorder: Recorder | None = None
        self.retains_unasked = settings[schema.AUTO_RETAIN]
        self.recalls_unasked = settings[schema.AUTO_RECALL]
        self.sharing = f" on {api.url}, for everyone who shares it"

    async def retain(self, items: list[Item], scope: Scope) -> None:
        author = self._places.user if scope == "project" else ""
        documents = []
        for position, item in enumerate(items):
            place = self._place_for(item, scope)
            document = memories.document_for(item, place, author, position)
            if item.kind == "rule":
                self._outbox.put(place.bank, [document])
                self._rulebook.add(place, replace(item, scope=scope))
            elif not item.replaced_by:
                documents.append(document)
        bank = self._places.within(scope)[0].bank
        for start in range(0, len(documents), DOCUMENTS_PER_PARCEL):
            self._outbox.put(bank, documents[start : start + DOCUMENTS_PER_PARCEL])
        self._courier.post()

    async def settle(self, progress: Report) -> None:
        await self._settled(progress)
        self._courier.report_fruitless()

    async def confirm(self, item: Item, scope: Scope, progress: Report) -> bool:
        await self._settled(progress)
        name = self._place_for(item, scope).document(item.id)
        if any(document.document_id == name for document in self._outbox.fruitless):
            raise OmpError(
                "Hindsight found no fact in that, and stored nothing. Word it as a whole statement."
            )
        return not self._outbox.has(name)

    async def recall(self, query: str, limit: int) -> list[Item]:
        with self._noting_outage():
            found, _ = await self._searching.recall(query, limit)
        return found[:limit]

    async def candidates(self, cue: Cue) -> list[Item]:
        with self._noting_outage():
            if cue.path:
                return await self._searching.naming(cue.path)
            found, cue.alike = await self._searching.recall(cue.query)
            return found

    async def reflect(self, question: str, recall: Callable[[str, int], Awaitable[list[Item]]]) -> Reflection:
        await self._upkeep.send_missions()
        reflection = await self._searching.reflect(question)
        return replace(reflection, text=Forgotten(self.settings.project).traces().redact(reflection.text))

    async def rules(self) -> list[Item]:
        return await self._rulebook.rules()

    async def items(self, scope: Scope, limit: int | None = None) -> list[Item]:
        await self.settle(silently)
        places = self._places.within(scope)
        facts = [fact for place in places for fact in await memories.facts(self._api, place, limit)]
        facts.sort(key=lambda fact: fact.order)
        items = memories.visible(facts, self._places)
        items += [rule for rule in await self.rules() if rule.scope == scope]
        return items if limit is None else sorted(items, key=lambda item: item.time)[-limit:]

    async def find(self, name: str, scope: Scope) -> Item | None:
        places = self._places.within(scope)
        for rule in await self.rules():
            if (rule.id, rule.scope) == (name, scope):
                return rule
        for document in self._outbox.documents():
            if any(document.document_id == place.document(name) for place in places):
                return memories.as_fact(document).as_item(self._places.user)
        for place in places:
            if fact := await memories.find(self._api, place, name):
                return fact.as_item(self._places.user)
        return None

    async def containing(self, text: str, scope: Scope) -> list[Item]:
        """A document may hold words that none of its facts has, and so may the outbox."""
        found = [rule for rule in await self.rules() if rule.scope == scope]
        word = max(plain_words(text), key=len)
        waiting = [document for document in self._outbox.documents() if not document.as_rule()]
        for place in self._places.within(scope):
            facts = [
                each for each in await memories.facts(self._api, place, q=word) if contains(each.text, text)
            ]
            have_facts = {fact.document_id for fact in facts}
            documents = {}
            for listed in await memories.documents(self._api, place, q=word):
                if listed.id not in have_facts:
                    documents[listed.id] = (
                        await memories.document(self._api, place, listed.id)
                    ).as_document()
            for document in waiting:
                if place.tag in document.tags and document.document_id not in have_facts:
                    documents[document.document_id] = document
            found += memories.visible([*facts, *map(memories.as_fact, documents.values())], self._places)
        return [item for item in found if contains(item.text, text)]

    async def grounds(self, item: Item) -> list[Item]:
        for place in self._places.within(item.scope):
            fact = await memories.find(self._api, place, item.id)
            if fact and fact.document_id:
                stored = await memories.document(self._api, place, fact.document_id)
                lines = (stored.original_text or "").split("\n")
                turns = (memories.turn_in(line) or {"role": "", "text": line} for line in lines)
                return [
                    Item(turn["text"], "", "", kind="user" if turn["role"] == "user" else "chat")
                    for turn in turns
                ]
        return []

    async def edit(self, old: Item, new: Item) -> bool:
        """Only a rule is patched. A patched fact would leave the old words in its document."""
        place = self._places.within(old.scope)[0]
        if old.kind != "rule" or not await directives.rewrite(self._api, place, old, new):
            return False
        await self._rulebook.fetch(place)
        return True

    async def erase(self, erasure: Erasure) -> None:
        places = self._places.within(erasure.scope)
        if erasure.scope == "global":  # a preference may have been said in a conversation too
            places.append(self._places.conversations)
        names = {item.id for item in erasure.items}
        for place in places:
            self._rulebook.remove(place, names)
        removal = Removal(self._api, self._outbox, places)
        async with locks.lease(self._outbox.lease):
            was_sent = removal.is_on_its_way(erasure)
            if not was_sent:
                removal.erase_waiting(erasure)
        if was_sent:
            await self._courier.drain_before_deleting(silently)
        async with locks.lease(self._outbox.lease):
            removal.erase_waiting(erasure)
            await removal.erase(erasure)
        if erasure.traces:
            with suppress(Refused):
                await directives.leave_traces(self._api, self._places.conversations, erasure.traces.every)
        self._courier.post()
        if not self._recorder:  # a command; a session delivers in the background
            await self.settle(silently)

    async def clear(self, scope: Scope, progress: Report) -> None:
        places = self._places.own(scope)
        await self._courier.drain_before_deleting(progress)
        async with locks.lease(self._outbox.lease):
            await Removal(self._api, self._outbox, places).clear(progress)
        for place in places:
            self._rulebook.remove(place, None)
        with changing_state() as state:
            state.cleared |= {place.tag: now_iso() for place in places}
        if scope == "project":
            self._places.leave_earlier()

    async def sync(self, progress: Report) -> str:
        self._outbox.failures.clear()
        waiting = sum(len(parcel.documents) for _, parcel in self._outbox.parcels())
        try:
            await self._courier.drain(progress)
            await self._upkeep.retag()
        except OmpError as error:
            raise OmpError(f"{error}\n{KEPT}") from None
        self._courier.report_fruitless()
        return f"Delivered {count(waiting, 'retain')}." if waiting else "Nothing is waiting to be delivered."

    async def status(self) -> dict[str, str | int]:
        places = self._places
        parcels = [parcel for _, parcel in self._outbox.parcels()]
        status: dict[str, str | int] = {
            "backend": "hindsight",
            "location": self._api.url,
            "bank": places.project.bank,
            "tag": places.project.tag,
            "user": places.user,
            "pending": sum(len(parcel.documents) for parcel in parcels if not parcel.sent),
            "unconfirmed": sum(len(parcel.documents) for parcel in parcels if parcel.sent),
        }
        try:
            counts = [await memories.count_documents(self._api, place) for place in places.within("project")]
            status["documents"] = sum(counts)
        except OmpError as error:
            status["problem"] = str(error)
        return status

    def follow(self, log: "Log", *, flush: bool = False) -> None:
        if not self.retains_unasked:
            return
        if self._recorder is None:
            # Commands are spared the log's imports.
            from omp.features.memory.hindsight.recorder import Recorder

            self._recorder = Recorder(self.settings, self._outbox, self._places, log)
        cleared = read_state().cleared
        when = max(cleared.get(place.tag, "") for place in self._places.within("project"))
        if self._recorder.record(when, flush=flush):
            self._courier.post()

    async def work(self) -> None:
        await self._courier.work()

    async def close(self) -> None:
        try:
            await self._courier.close()
        finally:
            await self._api.close()

    def _place_for(self, item: Item, scope: Scope) -> Place:
        if scope == "global":
            return self._places.personal
        if item.is_turn or item.kind in ("fix", "summary"):
            return self._places.conversations
        return self._places.project

    async def _settled(self, progress: Report) -> None:
        try:
            await self._courier.drain(progress)
        except OmpError as error:
            self.warn(f"{error}\n{KEPT}")

    @contextmanager
    def _noting_outage(self) -> Iterator[None]:
        """So that delivery tells of it in the same words, and the user hears of it once."""
        try:
            yield
        except Unavailable as error:
            self._courier.outage = str(error)
            raise
