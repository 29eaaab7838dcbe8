"""Keeping a bank in step with this machine: its missions, and the tags of what was stored under others."""

from contextlib import suppress
from typing import Any

from msgspec import Struct

from omp.base.settings.layers import Settings
from omp.base.text import prompt_beside
from omp.features.memory.hindsight import directives, memories
from omp.features.memory.hindsight.api import Api, Missing, Refused
from omp.features.memory.hindsight.place import Place, Places
from omp.features.memory.hindsight.state import changing_state, read_state
from omp.features.memory.scrub import scrub
from omp.features.memory.settings import BANK_MISSION, RETAIN_MISSION

DEFAULT = "(default)"


class _Configuration(Struct, frozen=True):
    config: dict[str, Any] = {}


class Upkeep:
    def __init__(self, api: Api, places: Places, settings: Settings) -> None:
        self._api = api
        self._places = places
        self._bank = places.project.bank
        self._reflect_mission = scrub(settings[BANK_MISSION].strip())
        self._retain_mission = scrub(settings[RETAIN_MISSION].strip())

    async def send_missions(self) -> None:
        key = f"{self._api.account} {self._bank}"
        state = read_state()
        if state.missions.get(key, "") != self._reflect_mission:
            await self._set("reflect_mission", self._reflect_mission)
            with changing_state() as changing:
                changing.missions[key] = self._reflect_mission
        before = state.retain_missions.get(key)
        if before != (self._retain_mission or DEFAULT):
            if self._retain_mission or before or not await self._has_retain_mission():
                await self._set("retain_mission", self._retain_mission or prompt_beside(__file__, "mission"))
            with changing_state() as changing:
                changing.retain_missions[key] = self._retain_mission or DEFAULT

    async def retag(self) -> None:
        """Once: make private the conversations that an older omp shared, and bring along a former name's."""
        places = self._places
        key = f"{self._api.account} {places.project.tag}"
        if key in read_state().retagged:
            return
        moves = [(old, new) for old, new in places.renamed if old.bank == new.bank]
        for old, new in [*moves, (places.project, places.project)]:
            for document in await memories.documents(self._api, old):
                metadata = document.document_metadata or {}
                is_legacy_chat = "session_id" in metadata and "author" not in metadata
                target = places.conversations if is_legacy_chat and places.may_see(metadata) else new
                if target != old:
                    await self._move(old, document.id, target)
        for old, new in moves:
            for rule in await directives.fetch(self._api, old):
                await directives.create(self._api, new.bank, rule, [new.tag])
                await directives.remove(self._api, old, rule.id)
        with changing_state() as state:
            state.retagged.append(key)

    async def _move(self, old: Place, name: str, new: Place) -> None:
        with suppress(Missing):
            await self._api.call(dict, "PATCH", old.bank, "documents", name, body={"tags": [new.tag]})

    async def _has_retain_mission(self) -> bool:
        try:
            configuration = await self._api.call(_Configuration, "GET", self._bank, "config")
        except Missing:
            return False
        except Refused:  # it may have one that this user cannot see
            return True
        return bool(configuration.config.get("retain_mission"))

    async def _set(self, name: str, mission: str) -> None:
        if mission:
            await self._api.call(dict, "PUT", self._bank, body={name: mission})
        else:  # an empty mission in that call would change nothing
            with suppress(Missing):
                await self._api.call(dict, "PATCH", self._bank, "config", body={"updates": {name: None}})
