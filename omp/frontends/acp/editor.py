"""What omp can tell and ask the editor about one session."""

from typing import Any

from omp.base.errors import OmpError
from omp.base.jsonrpc import Json
from omp.frontends.acp.connection import Connection


class Editor:
    def __init__(self, connection: Connection, capabilities: Any) -> None:
        self.session_id = ""
        self.has_buffers = self.has_forms = False
        match capabilities:
            case {"fs": {"readTextFile": True}}:
                self.has_buffers = True
        match capabilities:
            case {"elicitation": {"form": {}}}:
                self.has_forms = True
        self._connection = connection
        self._held: list[Json] | None = []

    def update(self, kind: str, /, **fields: Any) -> None:
        self._post({"sessionUpdate": kind, **fields})

    def release(self) -> None:
        """Updates wait until now, because an editor drops those of a session that it has not heard of."""
        held = self._held
        self._held = None
        for update in held or ():
            self._post(update)

    async def request(self, method: str, **parameters: Any) -> Json:
        """The editor's result; empty if it refuses, answers nonsense or is gone."""
        if self._held is not None:
            return {}
        try:
            response = await self._connection.caller.ask(method, {"sessionId": self.session_id, **parameters})
        except OmpError:
            return {}
        return result if isinstance(result := response.get("result"), dict) else {}

    def _post(self, update: Json) -> None:
        if self._held is None:
            self._connection.notify("session/update", {"sessionId": self.session_id, "update": update})
        else:
            self._held.append(update)
