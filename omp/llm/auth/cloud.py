"""What Amazon's and Google's credentials have in common. Their libraries block, so they run in a thread."""

import asyncio
import re
import threading
from collections.abc import Callable
from importlib.util import find_spec
from typing import TypeVar

import httpx

from omp.llm.auth.keys import Flow, KeyAuth
from omp.llm.failures import ModelError
from omp.llm.request import Model

T = TypeVar("T")


class Cloud:
    """The user's account at one cloud. Its methods raise `ModelError`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def address(self, base_url: str) -> str:
        """The address with the user's region and project."""
        raise NotImplementedError

    def sign(self, request: httpx.Request, *, afresh: bool) -> None:
        raise NotImplementedError

    async def call(self, work: Callable[[], T]) -> T:
        def alone() -> T:
            with self._lock:
                return work()

        return await asyncio.to_thread(alone)


class CloudAuth(KeyAuth):
    """Credentials that are rejected are looked up again, since the user may have logged in anew."""

    def __init__(self, model: Model, cloud: Cloud) -> None:
        super().__init__(model, None)
        self._cloud = cloud

    async def async_auth_flow(self, request: httpx.Request) -> Flow:
        cloud = self._cloud
        await request.aread()  # a signature covers the body
        await cloud.call(lambda: cloud.sign(request, afresh=False))
        response = yield request
        if response.status_code in (401, 403):
            await cloud.call(lambda: cloud.sign(request, afresh=True))
            yield request


def require(extra: str, *modules: str) -> None:
    try:
        is_installed = all(map(find_spec, modules))
    except ModuleNotFoundError:
        is_installed = False
    if not is_installed:
        advice = f"In omp's checkout, run `pipx install --force '.[{extra}]'`."
        raise ModelError(f"{extra} needs an extra. {advice}", "fatal")


def plain_name(value: str, what: str) -> str:
    """It becomes part of an address, and must not lead the credentials elsewhere."""
    if not re.fullmatch(r"[a-z0-9-]+", value):
        raise ModelError(f"`{value}` is not the name of {what}.", "fatal")
    return value
