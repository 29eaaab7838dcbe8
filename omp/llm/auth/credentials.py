"""Which keys a provider has, and which of them a session uses."""

import os
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING
from zlib import crc32

from msgspec.structs import replace

from omp.base.errors import OmpError
from omp.base.ids import now_ms
from omp.base.settings.layers import Settings
from omp.llm.auth import keystore
from omp.llm.auth.sources import Commands, checked, names_variable, written_value
from omp.llm.failures import ModelError
from omp.llm.providers import origin
from omp.llm.request import Model
from omp.llm.settings import BROKER_TOKEN, BROKER_URL

if TYPE_CHECKING:
    from omp.llm.auth.broker.client import Broker
    from omp.llm.auth.cloud import Cloud
    from omp.llm.auth.keys import KeyAuth

KEY_BLOCK_SECONDS = 60  # unless the provider says how long


class Credentials:
    def __init__(self, settings: Settings) -> None:
        self._stored = keystore.read().keys
        self._commands = Commands()
        self._in_use: dict[tuple[str, str], str] = {}
        self._clouds: dict[str, Cloud] = {}
        self.broker: Broker | None = None
        if settings[BROKER_URL].strip():
            from omp.llm.auth.broker import client

            self.broker = client.Broker(settings[BROKER_URL], settings[BROKER_TOKEN])

    @property
    def broker_problem(self) -> str:
        """Why the broker's keys are not to be had."""
        return self.broker.problem if self.broker else ""

    async def consult_broker(self) -> None:
        if self.broker:
            await self.broker.refresh()

    async def consult_broker_for(self, model: Model) -> None:
        if model.auth != "none" and not model.api_keys:
            await self.consult_broker()

    def missing(self, model: Model) -> str | None:
        """What to do, if the model needs a key and has none. This runs no command."""
        unset = [key for key in model.api_keys if names_variable(key) and not written_value(key)]
        if unset and len(unset) == len(model.api_keys) and model.auth != "none":
            return f"{model.provider} takes its API key from {unset[0]}, which is not set. Export it."
        if model.auth == "required" and not self.has_key(model):
            advice = f"Export {model.key_variables[0]}, or run `omp models login {model.provider}`."
            return f"{model.provider} has no API key. {self.broker_problem or advice}"
        return None

    def has_key(self, model: Model) -> bool:
        return bool(model.api_keys or self._undeclared(model))

    async def keys(self, model: Model) -> dict[str, str]:
        """Each key, and where it is from."""
        if model.auth == "none":
            return {}
        await self.consult_broker_for(model)
        if problem := self.missing(model):
            raise OmpError(problem)
        found = {} if model.api_keys else self._undeclared(model)
        for source in model.api_keys:
            if source.startswith("!"):
                found[await self._commands.key(source, model.provider)] = "command"
            elif key := written_value(source):
                found[key] = source if names_variable(source) else "models.yml"
        return {checked(key, model.provider): source for key, source in found.items()}

    async def choose(self, model: Model, session: str, failed: Collection[str] = ()) -> str | None:
        """The session's key unless it is blocked, else the next; if all are, the first to be free."""
        keys = list(await self.keys(model))
        if len(keys) < 2:
            return keys[0] if keys else None
        last = self._in_use.get((model.provider, session))
        start = keys.index(last) if last in keys else crc32(session.encode()) % len(keys)
        blocks = self.blocks(model.provider, keys)

        def rank(key: str) -> tuple[bool, int]:
            return key in failed, blocks[key].blocked_until_ms if key in blocks else 0

        key = min(keys[start:] + keys[:start], key=rank)
        self._in_use[model.provider, session] = key
        return key

    async def auth(self, model: Model, session: str, failed: Collection[str] = ()) -> "KeyAuth":
        from omp.llm.auth.keys import KeyAuth  # httpx is the costliest import of all

        key = await self.choose(model, session, failed)
        if key is None and model.cloud and model.auth != "none":
            from omp.llm.auth.cloud import CloudAuth

            return CloudAuth(model, self._cloud(model.cloud))
        return KeyAuth(model, key, partial(self._renewed, model))

    async def located(self, model: Model) -> Model:
        """The model with the address that the user's cloud account gives it."""
        if not model.cloud:
            return model
        cloud = self._cloud(model.cloud)
        return replace(model, base_url=await cloud.call(lambda: cloud.address(model.base_url)))

    def blocks(self, provider: str, keys: Collection[str]) -> dict[str, keystore.KeyBlock]:
        """The block on each of these keys that has one, here or at the broker."""
        store = keystore.read()
        found = {}
        for key in keys:
            known = (
                store.block_on(provider, key),
                self.broker.block_on(provider, key) if self.broker else None,
            )
            if blocks := [block for block in known if block and block.blocked_until_ms > now_ms()]:
                found[key] = max(blocks, key=lambda block: block.blocked_until_ms)
        return found

    async def rotate(
        self, model: Model, key: str | None, error: ModelError, failed: dict[str, ModelError]
    ) -> bool:
        """Block a key that is to blame for the error, and say whether another is free."""
        if key is None or error.kind not in ("throttled", "quota", "auth"):
            return False
        keys = await self.keys(model)
        if error.kind == "auth" and len(keys) == 1:
            return False
        failed[key] = error
        seconds = KEY_BLOCK_SECONDS if error.retry_after is None else error.retry_after
        if error.kind == "quota":
            seconds = max(seconds, KEY_BLOCK_SECONDS)
        with suppress(OSError):  # this request still moves on to the next key
            keystore.block(model.provider, key, seconds)
        if self.broker:
            await self.broker.block(model.provider, key, seconds)
        return bool(keys.keys() - failed.keys() - self.blocks(model.provider, keys).keys())

    def explained(self, error: ModelError, model: Model, key: str | None) -> ModelError:
        """A refusal of a request that had no key, with the advice that fits."""
        if error.kind != "auth" or key is not None:
            return error
        advice = self.broker_problem
        if model.cloud:
            advice = "Check your cloud credentials, and that they may use this model."
        message = str(error).removesuffix(" Check the provider's API key.")
        return ModelError(f"{message} {advice}", "auth") if advice else error

    async def _renewed(self, model: Model, rejected: str) -> str:
        """What the source of a rejected key gives now."""
        if source := self._commands.source_of(rejected):
            return await self._commands.key(source, model.provider, rejected)
        if self.broker and rejected in self.broker.keys_of(model.provider):
            await self.broker.refresh(at_once=True)
            keys = self.broker.keys_of(model.provider)
            if keys and rejected not in keys:
                return checked(keys[0], model.provider)
        return rejected

    def _undeclared(self, model: Model) -> dict[str, str]:
        """The keys from `omp models login`, else the broker's, else the one in the environment."""
        own = (model.provider, origin(model.base_url)) if self._stored else None
        stored = {each.key: "login" for each in self._stored if (each.provider, each.origin) == own}
        shared = dict.fromkeys(self.broker.keys_of(model.provider), "broker") if self.broker else {}
        variables = [name for name in model.key_variables if os.environ.get(name, "").strip()]
        exported = {os.environ[name]: name for name in variables[:1]}
        if model.moved and exported:  # an address and a key that are exported together belong together
            return stored or exported
        return stored or shared or exported

    def _cloud(self, name: str) -> "Cloud":
        from omp.llm.auth.cloud import require

        if name not in self._clouds and name == "aws":
            require("bedrock", "botocore")
            from omp.llm.auth.aws import Aws

            self._clouds[name] = Aws()
        elif name not in self._clouds:
            require("vertex", "google.auth", "requests")
            from omp.llm.auth.google import Google

            self._clouds[name] = Google()
        return self._clouds[name]
