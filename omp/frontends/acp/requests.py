"""What the editor sends, as far as omp reads it. Other fields are ignored.

The protocol's SDK has these too, but takes five times as long to import as omp takes to start.
"""

from typing import Any, Literal

import msgspec

from omp.base.jsonrpc import Json


class Record(msgspec.Struct, frozen=True, rename="camel"):
    pass


class Initialize(Record, frozen=True):
    client_capabilities: Any = None
    """Unchecked, since the protocol takes a malformed capability for a missing one."""
    client_info: Any = None


class Authenticate(Record, frozen=True):
    method_id: str


class Variable(Record, frozen=True):
    name: str
    value: str


class McpServer(Record, frozen=True):
    name: str
    type: Literal["stdio", "http", "sse"] = "stdio"
    command: str = ""
    args: list[str] | None = None
    env: list[Variable] | None = None
    url: str = ""
    headers: list[Variable] | None = None

    def definition(self) -> Json:
        """As in `mcp.json`."""
        if self.type == "stdio":
            return {"command": self.command, "args": self.args or [], "env": _by_name(self.env)}
        return {"type": self.type, "url": self.url, "headers": _by_name(self.headers)}


def _by_name(variables: list[Variable] | None) -> dict[str, str]:
    return {variable.name: variable.value for variable in variables or ()}


class NewSession(Record, frozen=True):
    cwd: str
    mcp_servers: list[McpServer] | None = None
    additional_directories: list[str] | None = None


class ResumeSession(NewSession, frozen=True, kw_only=True):
    session_id: str


class LoadSession(ResumeSession, frozen=True):
    pass


class ListSessions(Record, frozen=True):
    cwd: str | None = None
    cursor: str | None = None


class ForSession(Record, frozen=True):
    session_id: str


class SetMode(ForSession, frozen=True):
    mode_id: str


class SetTitle(ForSession, frozen=True):
    title: str


class SetOption(ForSession, frozen=True):
    config_id: str
    value: str


class Resource(Record, frozen=True):
    uri: str
    text: str | None = None
    blob: str = ""
    mime_type: str | None = None


class TextBlock(Record, frozen=True, tag="text"):
    text: str


class ImageBlock(Record, frozen=True, tag="image"):
    data: str


class AudioBlock(Record, frozen=True, tag="audio"):
    pass


class LinkBlock(Record, frozen=True, tag="resource_link"):
    uri: str


class ResourceBlock(Record, frozen=True, tag="resource"):
    resource: Resource


Block = TextBlock | ImageBlock | AudioBlock | LinkBlock | ResourceBlock


class Prompt(ForSession, frozen=True):
    prompt: list[Block]
