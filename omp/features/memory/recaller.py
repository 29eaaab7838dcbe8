"""Recalling unasked, at the moment of need."""

import asyncio
import os
from collections.abc import Callable

from msgspec.structs import replace

from omp.agent.host import Host
from omp.base.reporting import explain
from omp.base.text import count, one_line, prompt_beside
from omp.features.memory import anchors
from omp.features.memory.item import Item, framed, listing
from omp.features.memory.keeper import Keeper
from omp.features.memory.marks import RECALL_NOTE
from omp.features.memory.moments import Moment, Moments
from omp.features.memory.relevance import Cue, is_told_in
from omp.features.memory.wording import sentences
from omp.llm.messages import CustomMessage, View, note

DEADLINE_SECONDS = 2
FILES_PER_ROUND = 8
FOR_A_PROMPT = 6
FOR_A_TOOL = 3
TURNS = 3
ITEM_CHARACTERS = 900
NAMED_TO_THE_USER = 4


class Recaller:
    def __init__(self, host: Host, keeper: Keeper, moments: Moments, warn: Callable[[str], None]) -> None:
        self._host = host
        self._keeper = keeper
        self._moments = moments
        self._warn = warn
        self.is_unresponsive = False
        self.searches: list[asyncio.Task[list[Item]]] = []

    async def look_up(self, due: list[Moment]) -> None:
        """A backend that has missed the deadline is not waited for again until it has answered."""
        files = [moment for moment in due if moment.path][:FILES_PER_ROUND]
        wanted = [moment for moment in due if not moment.path] + files
        if not wanted or (self.is_unresponsive and self.searches):
            return
        started = [asyncio.create_task(self._search_quietly(moment)) for moment in wanted]
        self.searches += started
        _, late = await asyncio.wait(started, timeout=DEADLINE_SECONDS)
        if late:
            self._warn("Memory is slow to answer; its matches will join a later request. See /memory status.")
            self.is_unresponsive = True

    def deliver(self, in_prompt: list[str]) -> None:
        """Log what has been found by now, but nothing that the model has, in these lines or elsewhere."""
        done = [task for task in self.searches if task.done()]
        self.searches = [task for task in self.searches if task not in done]
        found: dict[str, Item] = {}
        whole = "\n".join(in_prompt)
        for item in (item for task in done if not task.cancelled() for item in task.result()):
            is_quoted = item.text.rstrip(".") in whole
            if not (is_quoted or self._moments.knows(item) or is_told_in(item, in_prompt)):
                found.setdefault(item.text, item)
        if found:
            self._host.record(_note(list(found.values())))

    async def _search_quietly(self, moment: Moment) -> list[Item]:
        try:
            found = await self._search(moment)
        except Exception as error:
            if not self.is_unresponsive:
                self._warn(explain(error))
            return []
        self.is_unresponsive = False
        return found

    async def _search(self, moment: Moment) -> list[Item]:
        cue = _cue_for(moment)
        if not cue.weights:
            return []
        keeper = self._keeper
        candidates = [*await keeper.backend.candidates(cue), *keeper.serving.shared_matches(cue)]
        strengths = {item.id: _strength(moment, cue, item) for item in candidates}
        relevant = sorted(
            (item for item in candidates if strengths[item.id] and not self._moments.knows(item)),
            key=lambda item: (item.kind != "assistant", strengths[item.id], item.time),
            reverse=True,
        )
        chosen = [item for item in relevant if not item.is_turn]
        for turn in [item for item in relevant if item.is_turn][:TURNS]:
            chosen.append(turn)
            if moment.prompt and turn.id in cue.answers:
                chosen.append(cue.answers[turn.id])
        served = await keeper.served(chosen[: FOR_A_PROMPT if moment.prompt else FOR_A_TOOL])
        if moment.path:
            served = [_about_file(item, cue) if item.is_turn else item for item in served]
        return [cue.excerpt(item, ITEM_CHARACTERS) for item in served]


def _cue_for(moment: Moment) -> Cue:
    if moment.failure:
        return Cue(moment.failure.gist)
    if moment.path:
        return Cue(f"{moment.path} {os.path.basename(moment.path)}", moment.path)
    return Cue(moment.prompt)


def _strength(moment: Moment, cue: Cue, item: Item) -> float:
    if moment.path:
        # Every answer lists the files that it changed.
        is_telling = item.kind not in ("assistant", "chat", "summary", "fix")
        return float(is_telling and any(_is_about(item, path) for path in (moment.path, *cue.former_paths)))
    if moment.failure and item.kind == "fix":
        return 2 if moment.failure.is_fixed_by(item) else 0
    if moment.failure and (item.is_turn or item.kind == "summary"):
        return 0
    return cue.strength(item)


def _is_about(item: Item, path: str) -> bool:
    namesakes = [each for each in item.paths if os.path.basename(each) == os.path.basename(path)]
    return path in namesakes if namesakes else anchors.names_path(item.text, path)


def _about_file(turn: Item, cue: Cue) -> Item:
    """The rest of a request was about its own task."""
    paths = (cue.path, *cue.former_paths)
    said = [each for each in sentences(turn.text) if any(anchors.names_path(each, path) for path in paths)]
    return replace(turn, text=" ".join(said) or turn.text)


def _note(found: list[Item]) -> CustomMessage:
    text = f"{prompt_beside(__file__, 'recalled')}\n{listing(found)}"
    lines = [f"Recalled {count(len(found), 'memory', 'memories')}"]
    for item in found[:NAMED_TO_THE_USER]:
        mark = "(stale) " if item.stale else ""
        lines.append(f"  {item.id}  {mark}{one_line(item.text.replace('**', ''), 60)}")
    if len(found) > NAMED_TO_THE_USER:
        lines.append("  /memory recalled shows them all")
    texts = [item.text for item in found]
    view = View("\n".join(lines), style="line")
    return note(RECALL_NOTE, framed(text), view, recalled=texts, ids=[item.id for item in found])
