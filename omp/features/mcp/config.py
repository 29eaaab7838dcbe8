"""Finding and reading the files that define servers."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from omp.base import paths, storage
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.base.reporting import explain
from omp.workspace import trust
from omp.workspace.sources import jsonc

Transport = Literal["stdio", "http", "sse"]
Scalar = str | int | float | bool | None
TRANSPORTS: dict[str, Transport] = {"stdio": "stdio", "http": "http", "streamablehttp": "http", "sse": "sse"}
SECTIONS = ("mcpServers", "servers")  # the second is VS Code's


class OAuth(Struct, frozen=True, rename="camel"):
    client_id: str = ""
    client_secret: str = ""
    client_metadata_url: str = ""
    issuer: str = ""
    scopes: tuple[str, ...] | None = None
    redirect_uri: str = ""
    callback_port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 0
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    private_key: str = ""
    signing_algorithm: str = "RS256"


class Definition(Struct, frozen=True, rename="camel"):
    """One entry of `mcpServers`. Keys that other programs add are ignored."""

    type: str = ""
    command: str = ""
    args: tuple[str | int | float, ...] = ()
    env: dict[str, Scalar] = {}
    env_file: str = ""
    cwd: str = ""
    url: str = ""
    headers: dict[str, Scalar] = {}
    oauth: OAuth = OAuth()
    timeout: Annotated[float, msgspec.Meta(ge=0, le=1e10)] | None = None
    enabled: bool = True
    disabled: bool = False

    @property
    def transport(self) -> Transport:
        return TRANSPORTS.get(_type_key(self.type), "stdio" if self.command else "http")

    @property
    def has_credentials(self) -> bool:
        """Of its own, in a header or in the URL, so that OAuth has nothing to add."""
        authority = self.url.partition("://")[2].partition("/")[0].partition("?")[0]
        return "@" in authority or "authorization" in map(str.lower, self.headers)


class Declared(Struct, frozen=True):
    """A server as it is written, with its variables not yet expanded."""

    name: str
    definition: Definition
    source: Path | None
    """`None` for a server that the front end brought along."""

    @property
    def enabled(self) -> bool:
        return self.definition.enabled and not self.definition.disabled


class Configured(Struct):
    servers: dict[str, Declared] = {}
    problems: list[str] = []
    """A broken file or entry costs only its own servers."""


def own_file(project: Project | None = None) -> Path:
    """omp's file for the user, or for a project."""
    return ((project and project.config_dir) or paths.home()) / "mcp.json"


def user_file() -> Path:
    """omp's own, or in its absence oh-my-pi's."""
    return own_file() if own_file().exists() else paths.original_home() / "mcp.json"


def project_files(project: Project) -> list[Path]:
    guarded = trust.guarded_files(project)
    return [project.root / name for name in trust.MCP_FILES if project.root / name in guarded]


def load(project: Project, brought: dict[str, Any] | None = None) -> Configured:
    """Every server that may be used here. Of two with one name, the first found counts."""
    found = Configured()
    _take(found, brought or {}, None)
    # Asked afresh: a file may have changed since the session began.
    files = [*(project_files(project) if trust.is_trusted(project) else ()), user_file()]
    switched_off: list[str] = []
    for path in filter(Path.exists, files):
        try:
            document = parse(storage.read_text(path), path)
            _take(found, document[section_of(document, path)], path)
            switched_off += _convert(
                document.get("disabledServers", []), list[str], f"{path}: disabledServers"
            )
        except (OmpError, OSError) as error:
            found.problems.append(explain(error))
    for name in found.servers.keys() & switched_off:
        server = found.servers[name]
        found.servers[name] = replace(server, definition=replace(server.definition, enabled=False))
    return found


def parse(text: str, path: Path) -> dict[str, Any]:
    document = jsonc.parse(text, path)
    if not isinstance(document, dict):
        raise OmpError(f'{path} must hold an object such as {{"mcpServers": {{}}}}.')
    return document


def section_of(document: dict[str, Any], path: Path) -> str:
    """The key under which the servers stand. A document without any gets an empty section."""
    key = next((key for key in document if key.lower() in map(str.lower, SECTIONS)), SECTIONS[0])
    if key not in document and (strays := [name for name in document if isinstance(document[name], dict)]):
        raise OmpError(f'{path}: servers belong under "mcpServers", but the file has "{strays[0]}".')
    document[key] = _convert(document.get(key) or {}, dict[str, Any], f"{path}: {key}")
    return key


def define(entry: Any, place: str) -> Definition:
    """Check one entry. `place` starts the error."""
    given = {k: v for k, v in _convert(entry, dict[str, Any], place).items() if v is not None}
    definition: Definition = _convert(given, Definition, place)
    if definition.type and _type_key(definition.type) not in TRANSPORTS:
        raise OmpError(f'{place}: "type" is stdio, http or sse, not "{definition.type}".')
    if definition.command and definition.url:
        raise OmpError(f'{place} has both "command" and "url". Remove one.')
    if definition.timeout and definition.timeout < 1000:  # some programs count it in seconds
        seconds = definition.timeout
        raise OmpError(
            f'{place}: "timeout" is in milliseconds. For {seconds:g} s, write {seconds * 1000:.0f}.'
        )
    needed = "command" if definition.transport == "stdio" else "url"
    if not getattr(definition, needed):
        present = ", ".join(key for key, value in given.items() if value != "")
        wanted = f'"{needed}"' if definition.type else '"command" or "url"'
        raise OmpError(f"{place} needs {wanted}, but has {present or 'no keys'}.")
    return definition


def _take(found: Configured, entries: dict[str, Any], source: Path | None) -> None:
    for name, entry in entries.items():
        try:
            definition = define(entry, f'{source or "The editor"}: MCP server "{name}"')
            found.servers.setdefault(name, Declared(name, definition, source))
        except OmpError as error:
            found.problems.append(str(error))


def _type_key(spelling: str) -> str:
    return spelling.strip().lower().replace("-", "").replace("_", "")


def _convert(value: Any, kind: Any, place: str) -> Any:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise OmpError(f"{place}: {error}.") from None
