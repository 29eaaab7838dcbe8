"""The project's store and the global one, together. Nothing here needs an event loop."""

import time
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from typing import TYPE_CHECKING

from omp.base import jsonio, paths
from omp.base.errors import OmpError
from omp.base.ids import now_iso
from omp.base.settings.layers import Settings
from omp.features.memory.backend import Report, silently
from omp.features.memory.item import Item, Scope
from omp.features.memory.local import readings
from omp.features.memory.local.glance import glance
from omp.features.memory.local.search import Search
from omp.features.memory.local.store import CURRENT, Store, open_store
from omp.features.memory.relevance import Cue
from omp.features.memory.settings import EMBEDDING_MODEL, EMBEDDINGS

if TYPE_CHECKING:
    from omp.features.memory.local.embeddings import Meaning

SESSIONS_PER_TRANSACTION = 25
EMBEDDED_PER_SEARCH = 64
CATCH_UP_SECONDS = 60
ALIKE = 0.5  # the cosine at which an item is recalled unasked, whatever its words
FOLLOWED_NOTES = 500
FOLLOWED_PATHS = 20


class Library:
    def __init__(self, settings: Settings) -> None:
        self.project = settings.project
        self.folders = {
            "project": self.project.state("memories"),
            "global": paths.home() / "memories" / "global",
        }
        self.embedding_model = settings[EMBEDDING_MODEL] if settings[EMBEDDINGS] else ""
        self.in_context = ""
        """The session whose turns the model still has before it, and which is not indexed meanwhile."""
        self._caught_up_at: float | None = None

    def open(self, scope: Scope = "project") -> AbstractContextManager[Store]:
        return open_store(self.folders[scope], scope)

    def search(self, query: str, limit: int, progress: Report = silently) -> list[Item]:
        with ExitStack() as stack:
            stores = [stack.enter_context(self.open(scope)) for scope in self._scopes()]
            self.catch_up(stores[0], progress)
            if self.meaning:
                for store in stores:
                    self.meaning.embed_missing(store, progress, EMBEDDED_PER_SEARCH)
            return Search(stores, query).best(limit, self.meaning)

    def glance(self, cue: Cue) -> list[Item]:
        """Sessions index themselves as they end, so looking for new ones can wait."""
        if cue.path:
            cue.former_paths = [old for old, new in self.renames.items() if new == cue.path]
        with ExitStack() as stack:
            stores = [stack.enter_context(self.open(scope)) for scope in self._scopes()]
            if self._caught_up_at is None or time.monotonic() - self._caught_up_at > CATCH_UP_SECONDS:
                self.catch_up(stores[0])
            found = glance(stores, cue)
            if self.meaning and not cue.path:
                cosines = self.meaning.nearest(stores, cue.query)
                keys = [key for key, cosine in cosines.items() if cosine > ALIKE]
                alike = [item for store in stores for item in store.fetch(keys).values()]
                cue.alike.update(item.id for item in alike)
                found += [item for item in alike if item not in found]
            return found

    @cached_property
    def renames(self) -> dict[str, str]:
        """Where the files that the latest facts name have gone since."""
        from omp.features.memory.repository import Repository

        repository = Repository(self.project)
        named = dict.fromkeys(path for item in self.anchored_facts() for path in item.paths)
        missing = [path for path in named if not repository.has(path)][:FOLLOWED_PATHS]
        return {path: repository.successor(path) for path in missing}

    def anchored_facts(self) -> list[Item]:
        """Of the latest few, latest first."""
        with self.open() as store:
            latest = "WHERE kind = ? ORDER BY time DESC LIMIT ?"
            found = [store.select(latest, kind, FOLLOWED_NOTES).values() for kind in ("note", "fact")]
        return [item for items in found for item in items if item.paths or item.symbols]

    def rules(self) -> list[Item]:
        rules: list[Item] = []
        for scope in reversed(self._scopes()):
            with self.open(scope) as store:
                rules += store.select("WHERE kind = 'rule' ORDER BY time, key").values()
        return rules

    def find(self, name: str, scope: Scope) -> Item | None:
        with self.open(scope) as store:
            return next(iter(store.select("WHERE id = ?", name).values()), None)

    def told_in(self, source: str) -> list[Item]:
        """A session's turns and summaries."""
        with self.open() as store:
            found = store.select("WHERE source IN (?, ?)", source, f"notes on {source}").values()
        return [item for item in found if item.is_turn or item.kind == "summary"]

    def add(self, items: list[Item], scope: Scope) -> None:
        with self.open(scope) as store, store.transaction():
            store.add(items)

    def items(self, scope: Scope, limit: int | None) -> list[Item]:
        """The latest by date; or all, replaced ones too, with each conversation in its order."""
        with self.open(scope) as store:
            if scope == "project":
                self.catch_up(store)
            if limit is None:
                return list(store.select("ORDER BY key").values())
            latest = store.select(f"WHERE {CURRENT} ORDER BY time DESC, key DESC LIMIT ?", limit)
            return list(reversed(latest.values()))

    def clear(self, scope: Scope) -> None:
        """The sessions so far are marked as read, or their content would come straight back."""
        with self.open(scope) as store:
            with store.transaction():
                store.delete("true")
                store.execute("DELETE FROM generated")
                sizes = readings.session_sizes(self.project) if scope == "project" else {}
                for session, size in sizes.items():
                    for stage in ("index", "extract"):
                        readings.save(store, stage, session, readings.Reading(size, now_iso()))
            store.execute("VACUUM")

    def update(self, progress: Report) -> None:
        """Index and embed everything that is new."""
        for scope in self._scopes():
            with self.open(scope) as store:
                if scope == "project":
                    self.catch_up(store, progress)
                    self._anchor_old_facts(store)
                if self.meaning:
                    self.meaning.embed_missing(store, progress)

    def _anchor_old_facts(self, store: Store) -> None:
        """Those from before the first commit, or from an omp that did not record what they name."""
        from omp.features.memory import anchors

        if not self.project.head():
            return
        old = store.select("WHERE kind IN ('note', 'fact', 'rule') AND extra = ''").values()
        if facts := [item for item in old if item.stands_alone]:
            facts = anchors.anchored(self.project, facts)
            with store.transaction():
                store.set_anchors(facts)

    def index_session(self, session: str) -> None:
        """Now, while the files that it names are as it left them."""
        from omp.features.memory.local import sessions

        path = self.project.state("sessions") / session
        if path.is_file():
            with self.open() as store:
                sessions.index(store, self.project, {session: path.stat().st_size})

    def catch_up(self, store: Store, progress: Report = silently) -> None:
        """Index the turns that sessions have gained, and drop those of deleted sessions."""
        known = readings.load(store, "index")
        sizes = readings.session_sizes(self.project)
        if deleted := known.keys() - sizes.keys():
            sources = jsonio.dumps(list(map(readings.source_of, deleted)))
            with store.transaction():
                store.delete(
                    "source IN (SELECT value FROM json_each(?)) AND kind IN ('user', 'assistant')", sources
                )
                store.execute_many("DELETE FROM readings WHERE session = ?", [(each,) for each in deleted])
        unread = [session for session in readings.unread(known, sizes) if session != self.in_context]
        for start in range(0, len(unread), SESSIONS_PER_TRANSACTION):
            from omp.features.memory.local import sessions

            progress(f"Indexing session {start + 1:,} of {len(unread):,}…")
            batch = {session: sizes[session] for session in unread[start : start + SESSIONS_PER_TRANSACTION]}
            sessions.index(store, self.project, batch)
        self._caught_up_at = time.monotonic()

    @cached_property
    def meaning(self) -> "Meaning | None":
        if not self.embedding_model:
            return None
        try:
            from omp.features.memory.local.embeddings import Meaning
        except ImportError as error:
            raise OmpError(
                f"{EMBEDDINGS.key} needs {error.name}, which is missing. "
                "Install omp with its extra, as in `pipx install --force '.[embeddings]'`, or turn that off."
            ) from None
        return Meaning(self.embedding_model)

    def _scopes(self) -> list[Scope]:
        return ["project", "global"] if (self.folders["global"] / "memory.db").exists() else ["project"]
