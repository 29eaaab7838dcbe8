"""The whole schema. It drives validation, `omp config`, completion, `/settings` and the reference."""

from typing import Any

from omp.base.errors import OmpError, did_you_mean
from omp.base.settings.schema import (
    chat,
    code,
    customisation,
    mcp,
    memory,
    models,
    sessions,
    shell,
    teamwork,
    tools,
)
from omp.base.settings.setting import REGISTRY, Setting

__all__ = [
    "SETTINGS",
    "chat",
    "code",
    "customisation",
    "find",
    "mcp",
    "meanings",
    "memory",
    "models",
    "section",
    "sessions",
    "shell",
    "teamwork",
    "tools",
]

SETTINGS = dict(sorted(REGISTRY.items()))


def meanings() -> dict[str, str]:
    return {key: setting.help for key, setting in SETTINGS.items()}


def section(name: str) -> list[Setting[Any]]:
    return [setting for key, setting in SETTINGS.items() if key.startswith(f"{name}.")]


def find(key: str) -> Setting[Any]:
    if members := section(key):
        raise OmpError(f"`{key}` is a section. It has {', '.join(setting.key for setting in members)}.")
    if key not in SETTINGS:
        raise OmpError(
            f"There is no setting `{key}`.{did_you_mean(key, SETTINGS) or ' See `omp config list`.'}"
        )
    return SETTINGS[key]
