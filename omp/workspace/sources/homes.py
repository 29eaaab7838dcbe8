"""Where other agents keep the user's own files."""

import os
from pathlib import Path

_MOVED_BY = {".claude": "CLAUDE_CONFIG_DIR", ".codex": "CODEX_HOME"}


def home_of(tool: str) -> Path:
    """`tool` is the usual name of its folder, such as `.claude`."""
    if moved := os.environ.get(_MOVED_BY.get(tool, "")):
        return Path(moved).expanduser().absolute()
    return Path.home() / tool
