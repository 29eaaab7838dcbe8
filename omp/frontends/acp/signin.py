"""The protocol's authentication, which for omp means having a model."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omp.api.settings import load_settings
from omp.base.errors import OmpError
from omp.base.jsonrpc import Json
from omp.frontends.acp.editor import Abilities
from omp.llm.catalog import Catalog, NoModel

METHOD = "set-up-a-model"
NAME = "Set up a model"


def methods(abilities: Abilities) -> list[Json]:
    if not abilities.terminal_login:
        description = "Run `omp acp --login` in a terminal, then choose this."
        return [{"id": METHOD, "name": NAME, "description": description}]
    # Editors from before `type: terminal` read the whole command from `_meta`.
    whole_command = {"command": sys.executable, "args": ["-P", "-m", "omp", "acp", "--login"], "label": NAME}
    return [
        {
            "id": METHOD,
            "name": NAME,
            "description": "Give an API key or the address of a server.",
            "type": "terminal",
            "args": ["--login"],
            "_meta": {"terminal-auth": whole_command},
        }
    ]


async def require_model(flags: Mapping[str, Any]) -> None:
    """Raise `NoModel` if there is none. Any other trouble is for the session to report, with its project."""
    try:
        await Catalog(load_settings(Path.home(), flags)).for_role("default")
    except NoModel:
        raise
    except OmpError:
        return
