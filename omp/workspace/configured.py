"""The project's files that the hooks, extensions and servers of a configuration file would run."""

import os
import re
from contextlib import suppress
from pathlib import Path

from omp.base import storage, yamlfile
from omp.base.errors import OmpError
from omp.workspace import entrypoints
from omp.workspace.sources import jsonc


def of_config(config: Path, root: Path) -> list[Path]:
    """The project's files that the hooks, extensions and language servers of a `config.yml` run."""
    data = yamlfile.load_mapping(config)
    found: list[Path] = []
    if isinstance(hooks := data.get("hooks"), list):
        commands = [str(hook.get("command")) for hook in hooks if isinstance(hook, dict)]
        found += (file for command in commands for file in entrypoints.of_command(command, root))
    if config.parent.parent == root:
        modules = data.get("extensions")
        if not isinstance(modules, list):
            modules = str(modules).split(",")
        found += filter(os.path.isfile, (root / str(name).strip() for name in modules))
    lsp = data.get("lsp")
    return found + _of_servers(lsp.get("servers") if isinstance(lsp, dict) else data.get("lsp.servers"), root)


def of_mcp_file(path: Path, root: Path) -> list[Path]:
    """The project's files that its servers run. Whoever loads the file reports what is wrong with it."""
    with suppress(OSError, OmpError):
        text = storage.read_text(path)
        if "command" not in text:
            return []
        document = jsonc.parse(text, path)
        if isinstance(document, dict):
            return [file for servers in document.values() for file in _of_servers(servers, root)]
    return []


def _of_servers(servers: object, root: Path) -> list[Path]:
    if not isinstance(servers, dict):
        return []
    found = []
    for server in servers.values():
        if not isinstance(server, dict) or not (command := server.get("command")):
            continue
        if isinstance(command, list):
            words = command
        elif re.match(r"[\w.-]+\s", str(command)):  # a path may have a space, but a bare name has none
            words = command.split()
        else:
            words = [command]
        if isinstance(server.get("args"), list):
            words = [*words, *server["args"]]
        folder = root / os.path.expanduser(_expanded(server.get("cwd") or "", root))
        found += entrypoints.trace([_expanded(word, root) for word in words], folder, root).files
    return found


def _expanded(value: object, root: Path) -> str:
    def value_of(variable: re.Match[str]) -> str:
        known = {"workspaceFolder": str(root), "userHome": str(Path.home()), "/": "/", "pathSeparator": "/"}
        return known.get(variable[1]) or os.environ.get(variable[1]) or variable[2] or ""

    return re.sub(r"\$\{(?:env:)?(\w+|/)(?::-([^{}]*))?\}", value_of, str(value).replace("\0", ""))
