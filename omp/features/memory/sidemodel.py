"""The `smol` model, as a session and as a command reach it."""

from typing import TYPE_CHECKING

from omp.base.settings.layers import Settings
from omp.base.text import count
from omp.features.memory.backend import BadAnswer
from omp.llm.client import Client
from omp.llm.messages import AssistantMessage, Text, Usage, UserMessage, text_of
from omp.llm.request import Model, Request

if TYPE_CHECKING:
    from omp.agent.host import Host

MAX_QUESTION_CHARACTERS = 160_000
CHARACTERS_PER_WINDOW_TOKEN = 1.5  # leaves half the window for instructions and the reply


class CommandModel:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._client: Client | None = None
        self._usages: list[Usage] = []

    async def room(self) -> int:
        return _room(await self._connect().catalog.for_role("smol"))

    async def ask(self, system: str, question: str) -> str:
        client = self._connect()
        request = Request(await client.catalog.for_role("smol"), system, [UserMessage((Text(question),))])
        reply = await client.complete(request)
        self._usages.append(reply.usage)
        return _whole_text(reply)

    def spending(self) -> str:
        """Nothing, if the model was not asked."""
        if not self._usages:
            return ""
        sent = sum(usage.input + usage.cache_read + usage.cache_write for usage in self._usages)
        received = sum(usage.output for usage in self._usages)
        cost = sum(usage.cost.total for usage in self._usages)
        price = f", ${cost:.4f}" if cost else ""
        return (
            f"That took {count(len(self._usages), 'request')}: {sent:,} tokens in, {received:,} out{price}."
        )

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    def _connect(self) -> Client:
        self._client = self._client or Client(self._settings)
        return self._client


class SessionModel:
    """Its calls count towards the session's cost."""

    def __init__(self, host: "Host") -> None:
        self._host = host

    async def room(self) -> int:
        return _room(await self._model())

    async def ask(self, system: str, question: str) -> str:
        messages = [UserMessage((Text(question),))]
        return _whole_text(await self._host.consult("memory", await self._model(), system, messages))

    async def _model(self) -> Model:
        return await self._host.client.catalog.for_role("smol", self._host.model)


def _room(model: Model) -> int:
    return min(int(model.context_window * CHARACTERS_PER_WINDOW_TOKEN), MAX_QUESTION_CHARACTERS)


def _whole_text(reply: AssistantMessage) -> str:
    if reply.stop_reason == "length":
        raise BadAnswer("The model's reply was cut off at its length limit.")
    return text_of(reply.content).strip()
