"""What `omp memory ...` and `/memory ...` do."""

import asyncio
from pathlib import Path

from omp.base import jsonio, storage
from omp.base.errors import OmpError
from omp.base.text import columns, count, one_line
from omp.features.memory import intake, standing
from omp.features.memory.console import RECALLED_ITEMS, Console, shown
from omp.features.memory.item import BY_USER, SHARED, Item, Scope
from omp.features.memory.keeper import Keeper, whose
from omp.features.memory.relevance import Cue
from omp.features.memory.wording import contains

PREVIEWED_ITEMS = 30


class Operations:
    def __init__(self, keeper: Keeper, console: Console, scope: Scope) -> None:
        self._keeper = keeper
        self._backend = keeper.backend
        self._console = console
        self._scope = scope
        self._whose = whose(scope)

    async def recall(self, query: str, limit: int) -> None:
        self._console.matches(await self._keeper.recall(query, limit), query)

    async def retain(self, text: str, *, is_rule: bool = False) -> None:
        item = intake.new_note(text, BY_USER, "rule" if is_rule else "note")
        retained = await self._keeper.retain(item, self._scope)
        is_stored = await self._backend.confirm(item, self._scope, self._console.progress)
        masked = "" if item.text == text.strip() else ", with its secrets masked"
        self._console.result(f"{'Retained' if is_stored else 'Queued'} {item.id}{masked}.")
        for old in dict.fromkeys(old.text for old in retained.replaced):
            self._console.remark(f"It replaces: {old}")
        for other in retained.doubtful:
            self._console.remark(f"If this no longer holds, forget {other.id}: {one_line(other.text)}")
        if retained.replaced:
            self._console.remark("If that still holds too, retain it again.")

    async def edit(self, name: str, text: str = "") -> None:
        old = await self._keeper.find(name, self._scope)
        text = text or await self._console.edit(old.text)
        new = intake.new_note(text, BY_USER, "rule" if old.kind == "rule" else "note")
        if new.text == old.text:
            raise OmpError("Nothing was changed.")
        await self._keeper.correct(old, new)
        await self._backend.confirm(new, self._scope, self._console.progress)
        self._console.result(f"Replaced {old.id} with {new.id}.")

    async def reflect(self, question: str) -> None:
        self._console.progress("Reflecting…")
        reflection = await self._keeper.reflect(question)
        as_data = {"text": reflection.text, "sources": reflection.sources}
        self._console.result(jsonio.dumps(as_data) if self._console.as_json else str(reflection))

    async def status(self) -> None:
        status = await self._backend.status()
        if shared := self._keeper.shared.items():
            status["shared"] = len(shared)
        if waiting := len(self._keeper.shared.rules()[1]) + len(self._backend.proposed_skills()):
            status["to review"] = waiting
        rows = [[name, f"{value:,}" if isinstance(value, int) else value] for name, value in status.items()]
        self._console.result(jsonio.dumps(status) if self._console.as_json else columns(rows))

    async def view(self) -> None:
        rules = standing.section(
            map(standing.line_for, await self._keeper.served(await self._keeper.rules()))
        )
        if start := "\n\n".join(filter(None, (self._backend.briefing(), rules))):
            self._console.result(start)
        else:
            await self.list_items(RECALLED_ITEMS)

    async def list_items(self, limit: int, *, only_rules: bool = False) -> None:
        if only_rules:
            rules = [rule for rule in reversed(await self._keeper.rules()) if rule.scope == self._scope]
            items = await self._keeper.served(rules)
        else:
            items = await self._keeper.latest(self._scope, limit + 1)
        self._console.items(items[:limit], f"There is nothing in {self._whose} memory yet.")
        if len(items) > limit:
            self._console.remark(f"These are the latest {limit:,}. Raise --limit to see more.")

    async def forget(self, name: str) -> None:
        item = await self._keeper.find(name, self._scope)
        was_shared = await self._keeper.forget(item, by_user=True)
        self._console.remark(f"Forgot {name}.")
        self._remark_on_sharing(was_shared)

    async def forget_matching(self, text: str) -> None:
        found = await self._keeper.containing(text, self._scope)
        if self._scope == "project":
            found += [line for line in self._backend.file_lines() if contains(line.text, text)]
        if not found:
            raise OmpError(f"Nothing in {self._whose} memory contains `{one_line(text, 40)}`.")
        cue = Cue(text)
        self._console.remark("\n".join(shown(cue.excerpt(item, 200)) for item in found[:PREVIEWED_ITEMS]))
        if len(found) > PREVIEWED_ITEMS:
            self._console.remark(f"… and {len(found) - PREVIEWED_ITEMS:,} more.")
        amount = count(len(found), "memory", "memories")
        await self._console.confirm(f"Forget {amount}{self._backend.sharing}?")
        was_shared = await self._keeper.forget_text(text, found, self._scope)
        self._console.remark(f"Forgot {amount}.")
        self._remark_on_sharing(was_shared)

    async def clear(self) -> None:
        await self._console.confirm(f"Delete all of {self._whose} memory{self._backend.sharing}?")
        await self._keeper.clear(self._scope, self._console.progress)
        self._console.remark(f"Cleared {self._whose} memory.")
        if self._scope == "project" and self._keeper.shared.items():
            self._console.remark(f"{SHARED} belongs to the repository, and is still recalled.")

    async def sync(self) -> None:
        self._console.remark(await self._backend.sync(self._console.progress))
        if skills := self._backend.proposed_skills():
            self._console.remark(f"Memory proposes {count(len(skills), 'skill')}. See `omp memory review`.")

    async def share(self, names: tuple[str, ...]) -> None:
        """Without names, every fact and rule that still holds and is not shared yet."""
        keeper = self._keeper
        if names:
            chosen = [await keeper.find(name, "project") for name in names]
            if chat := next((item for item in chosen if not _is_shareable(item)), None):
                raise OmpError(
                    f"{chat.id} is from a conversation, which is never shared. Retain it as a fact."
                )
        else:
            chosen = [item for item in await self._backend.items("project") if _is_shareable(item)]
        already = {item.text for item in keeper.shared.items()}
        served = await keeper.served([item for item in chosen if item.text not in already])
        current = {item.id for item in served if names or not item.stale}
        chosen = list({item.text: item for item in chosen if item.id in current}.values())
        if not chosen:
            self._console.remark("There is nothing new to share.")
            return
        self._console.remark("\n".join(shown(item, whole=True) for item in chosen))
        amount = count(len(chosen), "memory", "memories")
        hint = "" if names else " (`share ID...` takes only some.)"
        await self._console.confirm(f"Write {amount} to {SHARED}, for all who can read the repository?{hint}")
        keeper.shared.change(add=chosen)
        self._console.remark(f"Shared {amount}. Commit {SHARED} and .omp/.gitattributes.")

    async def review(self) -> None:
        _, rules = self._keeper.shared.rules()
        skills = self._backend.proposed_skills()
        if not rules and not skills:
            self._console.remark("Nothing is waiting for review.")
        for rule in rules:
            self._console.result(f"A rule in {SHARED}:\n  {rule.text}")
            accepted = await self._console.agrees("Follow it in every session here?")
            self._keeper.shared.judge([rule], accepted=accepted)
        for name, page in skills.items():
            self._console.result(f"A skill that a model drew from your sessions:\n{page}")
            accepted = await self._console.agrees(f"Offer the skill {name} to later sessions?")
            self._backend.judge_skill(name, page, accepted=accepted)

    async def import_file(self, path: Path) -> None:
        from omp.features.memory import foreign

        items = await asyncio.to_thread(foreign.from_file, path, self._keeper.project)
        if items is None:
            await self.import_text(storage.read_text(path, intake.MAX_IMPORT_BYTES), str(path))
        else:
            await self._import(self._keeper.forgotten.traces().sift(items))

    async def import_from(self, agent: str) -> None:
        from omp.features.memory import foreign

        self._console.progress(f"Reading {agent}'s files…")
        items = await asyncio.to_thread(foreign.of_project, agent, self._keeper.project, self._backend.warn)
        await self._import(self._keeper.forgotten.traces().sift(items))

    async def import_text(self, text: str, name: str) -> None:
        self._console.progress(f"Reading {name}…")
        await self._import(await asyncio.to_thread(intake.parse_import, text, name))

    async def export(self, path: Path | None) -> None:
        if path and not path.parent.is_dir():
            raise OmpError(f"There is no folder {path.parent}. Create it first.")
        if path and path.exists():
            await self._console.confirm(f"Overwrite {path}?")
        items = self._keeper.forgotten.traces().sift(await self._backend.items(self._scope))
        lines = "".join(jsonio.dumps(item) + "\n" for item in items)
        if path:
            storage.replace_file(path, lines.encode(), 0o600)
            self._console.remark(f"Exported {count(len(items), 'memory', 'memories')} to {path}.")
        elif items:
            self._console.result(lines.removesuffix("\n"))

    async def _import(self, items: list[Item]) -> None:
        amount = count(len(items), "memory", "memories")
        self._console.progress(f"Storing {amount}…")
        await self._keeper.store(items, self._scope)
        await self._backend.settle(self._console.progress)
        self._console.remark(f"Imported {amount}.")
        if rules := sum(item.kind == "rule" for item in items):
            self._console.remark(f"That includes {count(rules, 'rule')}. See `omp memory list --rules`.")

    def _remark_on_sharing(self, has_changed: bool) -> None:
        if has_changed:
            self._console.remark(f"It is out of {SHARED} too. Commit that; git's history still has it.")


def _is_shareable(item: Item) -> bool:
    return item.stands_alone and item.kind in ("note", "fact", "rule") and not item.replaced_by
