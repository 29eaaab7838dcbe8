"""What omp can tell and ask the editor about one session."""

from typing import Any

from msgspec import Struct

from omp.base.errors import OmpError
from omp.base.jsonrpc import Json
from omp.base.text import one_line
from omp.frontends.acp.connection import Connection

# No capability tells whether an editor shows the names of a request's options, and all of its content.
_SHOWING_WHOLE_REQUESTS = ("zed", "toad", "jetbrains")


class Abilities(Struct, frozen=True):
    buffers: bool = False
    forms: bool = False
    terminal_login: bool = False
    shows_whole_requests: bool = False

    @classmethod
    def of(cls, capabilities: Any, info: Any) -> "Abilities":
        """The protocol takes a malformed capability for a missing one."""
        logins = (_at(capabilities, "auth", "terminal"), _at(capabilities, "_meta", "terminal-auth"))
        return cls(
            buffers=_at(capabilities, "fs", "readTextFile") is True,
            forms=isinstance(_at(capabilities, "elicitation", "form"), dict),
            terminal_login=True in logins,
            shows_whole_requests=str(_at(info, "name")).lower().startswith(_SHOWING_WHOLE_REQUESTS),
        )


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


class Editor:
    def __init__(self, connection: Connection, abilities: Abilities) -> None:
        self.session_id = ""
        self.abilities = abilities
        self._connection = connection
        self._held: list[Json] | None = []

    @property
    def is_listening(self) -> bool:
        """Whether it knows of the session yet."""
        return self._held is None

    def update(self, kind: str, /, **fields: Any) -> None:
        self._post({"sessionUpdate": kind, **fields})

    def release(self) -> None:
        """Updates wait until now, because an editor drops those of a session that it has not heard of."""
        held = self._held
        self._held = None
        for update in held or ():
            self._post(update)

    async def request(self, method: str, **parameters: Any) -> Json:
        """Raises `OmpError` if the editor fails or is gone."""
        response = await self._connection.caller.ask(method, {"sessionId": self.session_id, **parameters})
        if error := response.get("error"):
            raise OmpError(one_line(str(error.get("message") or "it gave an error"), 200))
        return result if isinstance(result := response.get("result"), dict) else {}

    def _post(self, update: Json) -> None:
        if self._held is None:
            self._connection.notify("session/update", {"sessionId": self.session_id, "update": update})
        else:
            self._held.append(update)
