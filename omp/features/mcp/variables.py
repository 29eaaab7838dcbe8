"""Filling in a definition's variables, and masking the secrets among them."""

import os
import re
import shlex
from contextlib import suppress
from io import StringIO
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from omp.base import executables, paths, process, secrets, storage
from omp.base.errors import OmpError
from omp.base.settings.setting import as_text
from omp.features.mcp.config import Declared, Definition, Scalar

SECRET_WORDS = r"(?i)key|token|secret|passw|auth|credential|cookie|(?<![a-z])(pat|pass|pwd)(?![a-z])"


def expanded(declared: Declared, root: Path) -> Definition:
    """The definition with its variables and `envFile` filled in. What a front end brought has only `~`."""
    definition = declared.definition
    if declared.source:
        written = msgspec.to_builtins(_with_command_split(definition))
        definition = msgspec.convert(_expand(written, root), Definition)
    definition = _with_home_filled_in(definition)
    if definition.env_file:
        from_file = _read_env_file(paths.resolve(definition.env_file, root))
        definition = replace(definition, env=from_file | definition.env)
    if definition.url and not definition.url.lower().startswith(("http://", "https://")):
        raise OmpError("its url must start with https:// or http://.")
    _register_secrets(definition)
    return definition


async def looked_up(definition: Definition) -> Definition:
    """oh-my-pi's file may also give a value as a variable's bare name or as `!command`."""

    async def resolve(values: dict[str, Scalar]) -> dict[str, Scalar]:
        return {name: await _look_up(value) for name, value in as_strings(values).items()}

    found = replace(definition, env=await resolve(definition.env), headers=await resolve(definition.headers))
    _register_secrets(found)
    return found


def address_of(definition: Definition) -> str:
    """The URL or command line for a listing, in which secrets are masked."""
    with suppress(OmpError):
        definition = _with_command_split(definition)
    _register_secrets(definition)
    return secrets.mask(" ".join(map(str, (definition.url or definition.command, *definition.args))))


def as_strings(values: dict[str, Scalar]) -> dict[str, str]:
    return {name: as_text(value) for name, value in values.items() if value is not None}


def _with_command_split(definition: Definition) -> Definition:
    """Cursor takes a whole line as `command`. A path may have spaces, so this needs a bare name first."""
    if not re.match(r"[\w.-]+\s+\S", definition.command):
        return definition
    try:
        command, *arguments = shlex.split(definition.command)
    except ValueError as error:
        raise OmpError(f"its command cannot be split into words: {error}.") from None
    return replace(definition, command=command, args=(*arguments, *definition.args))


def _with_home_filled_in(definition: Definition) -> Definition:
    """As a shell does for a word that starts with `~`, and also after the `=` of an option."""

    def filled(word: Any) -> Any:
        if not isinstance(word, str):
            return word
        return re.sub(r"^(--?[\w-]+=|)~(?=/|$)", lambda match: f"{match[1]}{Path.home()}", word)

    return replace(
        definition,
        command=os.path.expanduser(definition.command),
        args=tuple(map(filled, definition.args)),
        env={name: filled(value) for name, value in definition.env.items()},
    )


async def _look_up(value: str) -> str:
    if not value.startswith("!"):
        return os.environ.get(value, value)
    environment = os.environ | {"PATH": os.pathsep.join(executables.safe_search_path())}
    finished = await process.run(["sh", "-c", value[1:]], Path.home(), env=environment)
    if finished.code:
        raise OmpError(f"the command `{value}` failed with exit code {finished.code}.")
    return finished.stdout.decode(errors="replace").strip()


def _expand(value: Any, root: Path) -> Any:
    if isinstance(value, str):
        pattern = r"\$\{(?:(env|input):([\w.-]+)|(\w+|/))(?::-([^{}]*))?\}"
        return re.sub(pattern, lambda match: _value_of(match, root), value) if "${" in value else value
    if isinstance(value, list | tuple):
        return [_expand(item, root) for item in value]
    if isinstance(value, dict):
        return {key: _expand(item, root) for key, item in value.items()}
    return value


def _value_of(match: re.Match[str], root: Path) -> str:
    kind = match[1]
    name = match[2] or match[3]
    default = match[4]
    from_editors = {
        "workspaceFolder": str(root),
        "workspaceFolderBasename": root.name,
        "userHome": str(Path.home()),
        "pathSeparator": "/",
        "/": "/",
    }
    if kind is None and name in from_editors:
        return from_editors[name]
    if kind == "input":  # VS Code would ask for it
        name = re.sub(r"\W", "_", name).upper()
    if default is not None and not os.environ.get(name):
        return default
    if name not in os.environ:
        raise OmpError(f"it needs the environment variable {name} for {match[0]}. Export it.")
    _register(name, os.environ[name])
    return os.environ[name]


def _read_env_file(path: Path) -> dict[str, Scalar]:
    from dotenv import dotenv_values

    return dict(dotenv_values(stream=StringIO(storage.read_text(path)), interpolate=False))


def _register_secrets(definition: Definition) -> None:
    for name, value in as_strings(definition.env).items():
        _register(name, value)
    for name, value in as_strings(definition.headers).items():
        _register(name, value.strip().rpartition(" ")[2])  # without a scheme such as `Bearer`
    for before, word in pairwise(["", definition.url, *map(str, definition.args)]):
        option, is_joined, value = word.partition("=")
        if word.startswith("-") and is_joined:
            _register(option, value)
        elif not word.startswith("-"):
            follows_option = before.startswith("-") and "=" not in before
            _register(before if follows_option else "", word)
    secrets.register(definition.oauth.client_secret)
    secrets.register(definition.oauth.private_key)


def _register(name: str, value: str) -> None:
    """Masking a path, an address or a plain word would spoil ordinary text, so names decide."""
    if "://" in value:
        if password := re.search(r"://[^/:@]*:([^/@]+)@", value):
            _register("password", password[1])
        for key, item in re.findall(r"[?&]([\w-]+)=([^&#]+)", value):
            _register(key, item)
    elif re.search(SECRET_WORDS, name) and not (value.isalpha() or "${" in value or os.path.exists(value)):
        secrets.register(value)
