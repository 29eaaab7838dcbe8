"""Retains on their way. Each is a file, which goes only when the server confirms that it is stored."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct

from omp.base import jsonio, locks, paths, storage
from omp.base.errors import OmpError
from omp.base.ids import uuid7
from omp.features.memory.backend import Report
from omp.features.memory.hindsight import directives, payloads
from omp.features.memory.hindsight.api import Api, Missing, Refused
from omp.features.memory.hindsight.payloads import Operation
from omp.features.memory.item import Item


class Document(Struct, frozen=True):
    """An item of the retain call. A second one with the same id replaces the first, so resending is safe."""

    document_id: str
    content: str
    context: str
    timestamp: str
    tags: list[str]
    metadata: dict[str, str]

    def as_rule(self) -> Item | None:
        if self.metadata.get("kind") != "rule":
            return None
        name = self.document_id.rpartition(":")[2]
        return Item(
            self.content, self.context, self.timestamp, name, "rule", author=self.metadata.get("author", "")
        )


class Parcel(Struct, frozen=True):
    bank: str = ""
    documents: list[Document] = []
    operation: str = ""
    """Chosen here, so that the server can tell a repeat from a new request."""
    sent: bool = False
    held_by: str = ""
    """A session file. While that is open, the parcel is only insurance against a kill."""


class _Receipt(Struct, frozen=True):
    success: bool = True
    operation_id: str | None = None


class _Count(Struct, frozen=True):
    memory_unit_count: int = 1


class _Fact(Struct, frozen=True):
    id: str
    document_id: str | None = None
    state: str | None = None


class Outbox:
    """A project's parcels go to its current server; other projects' only if they were meant for that one."""

    def __init__(self, api: Api, project: str) -> None:
        self._api = api
        self._project = project
        self._folder = paths.home() / "hindsight" / "outbox"
        self.failures: dict[Path, str] = {}
        """Parcels that the server turned down. They are tried again by the next process, or by `sync`."""
        self.fruitless: list[Document] = []
        """Notes in which the server's model found no fact, so that nothing of them can be recalled."""

    def put(self, bank: str, documents: list[Document], held_by: str = "") -> None:
        """A parcel for the same documents is replaced, so an old version never overtakes a new one."""
        name = sha256(
            " ".join([bank, *(document.document_id for document in documents)]).encode()
        ).hexdigest()
        stem = f"{self._project}+{name[:24]}"
        final = self._folder / f"{stem}+{self._api.account}.json"
        draft = self._folder / f"{stem}+{self._api.account}+held.json"
        with storage.locked(final):
            jsonio.write_state(draft if held_by else final, Parcel(bank, documents, uuid7(), held_by=held_by))
            if not held_by:
                for path in set(self._folder.glob(f"{stem}+*.json")) - {final}:
                    path.unlink()
        self.failures.pop(final, None)

    def parcels(self, *, with_held: bool = False) -> Iterator[tuple[Path, Parcel]]:
        """Oldest first, and read one at a time."""
        for path in self._paths():
            try:
                parcel = jsonio.read_state(path, Parcel)
            except OmpError as error:
                self.failures[path] = str(error)
                continue
            is_held = bool(parcel.held_by) and locks.is_held(Path(parcel.held_by))
            if parcel.documents and (with_held or not is_held):
                yield path, parcel

    def documents(self) -> list[Document]:
        return [document for _, parcel in self.parcels(with_held=True) for document in parcel.documents]

    def has(self, name: str) -> bool:
        return any(each.document_id == name for _, parcel in self.parcels() for each in parcel.documents)

    def revise(self, change: Callable[[Document], Document | None]) -> None:
        """Change documents, or with `None` take them out. The caller holds the `lease`."""
        for path, parcel in self.parcels(with_held=True):
            kept = list(filter(None, map(change, parcel.documents)))
            if kept != parcel.documents:
                self._update(path, parcel, Parcel(parcel.bank, kept, uuid7(), held_by=parcel.held_by))

    @property
    def lease(self) -> Path:
        return self._folder.parent / f"{self._api.account}.lease"

    async def deliver(self, progress: Report, *, confirm: bool = True) -> int:
        """Send what is unsent, ask after what was sent, and return how many parcels are still under way."""
        under_way = 0
        total = len(self._paths())
        if not total:
            return 0
        async with locks.lease(self.lease):
            for number, (path, parcel) in enumerate(self.parcels(), start=1):
                if path in self.failures or (parcel.sent and not confirm):
                    continue
                progress(f"{'Confirming' if parcel.sent else 'Sending'} retain {number:,} of {total:,}…")
                try:
                    after = await (self._confirm(path, parcel) if parcel.sent else self._send(parcel))
                except Refused as error:
                    self.failures[path] = str(error)
                else:
                    self._update(path, parcel, after)
                    if after.documents and path not in self.failures:
                        under_way += 1
        return under_way

    async def _send(self, parcel: Parcel) -> Parcel:
        if rule := parcel.documents[0].as_rule():  # each has a parcel to itself
            await directives.create(self._api, parcel.bank, rule, parcel.documents[0].tags)
            return Parcel()
        body = {
            "items": msgspec.to_builtins(parcel.documents),
            "async": True,
            "operation_id": parcel.operation,
        }
        receipt = await self._api.call(_Receipt, "POST", parcel.bank, "memories", body=body)
        if not receipt.success:
            raise Refused("Hindsight did not accept a retain. See the server's log.")
        if not receipt.operation_id:  # stored at once
            return Parcel()
        return msgspec.structs.replace(parcel, sent=True, operation=receipt.operation_id)

    async def _confirm(self, path: Path, parcel: Parcel) -> Parcel:
        try:
            operation = await self._api.call(Operation, "GET", parcel.bank, "operations", parcel.operation)
        except Missing:
            operation = Operation("not_found")
        if operation.status == "completed":
            await self._look_for_facts(parcel)
        if operation.status in ("completed", "failed", "cancelled"):
            await payloads.discard(self._api, parcel.bank, parcel.operation, operation)
        if operation.status == "completed":
            return Parcel()
        if operation.status == "not_found":  # pruned, or this is another server by now
            return await self._send(parcel)
        if operation.status in ("failed", "cancelled"):
            reason = (operation.error_message or operation.status).partition("\n")[0][:200]
            self.failures[path] = f"Hindsight could not store a retain: {reason}"
            return msgspec.structs.replace(parcel, sent=False, operation=uuid7())
        return parcel

    async def _look_for_facts(self, parcel: Parcel) -> None:
        [document, *others] = parcel.documents
        if not others and "session_id" not in document.metadata and "kind" not in document.metadata:
            with suppress(Missing):
                stored = await self._api.call(_Count, "GET", parcel.bank, "documents", document.document_id)
                if not stored.memory_unit_count and not await self._restore(parcel.bank, document):
                    self.fruitless.append(document)
                    await self._api.call(dict, "DELETE", parcel.bank, "documents", document.document_id)

    async def _restore(self, bank: str, document: Document) -> bool:
        """When a replaced text is retained again, the server sees no change. So undo the replacing."""
        name = document.document_id
        listing = self._api.pages(_Fact, bank, "memories", "list", document_id=name, state="invalidated")
        retired = [fact async for fact in listing if (fact.document_id, fact.state) == (name, "invalidated")]
        for fact in retired:
            await self._api.call(dict, "PATCH", bank, "memories", fact.id, body={"state": "valid"})
        return bool(retired)

    def _update(self, path: Path, before: Parcel, after: Parcel) -> None:
        if after == before:
            return
        with storage.locked(path):
            if jsonio.read_state(path, Parcel) != before:  # a newer version came meanwhile
                return
            if after.documents:
                jsonio.write_state(path, after)
            else:
                path.unlink()

    def _paths(self) -> list[Path]:
        with storage.locked(self._folder / "any"):
            found = self._folder.glob("*+*.json")
            ours = (p for p in found if p.name.startswith(f"{self._project}+") or self._api.account in p.name)
            return sorted(ours, key=lambda path: (path.stem.endswith("+held"), path.stat().st_mtime_ns))
