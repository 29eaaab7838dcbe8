"""The settings of all layers and features, put together. Importing this loads none of their code."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from omp.base.project import find_project
from omp.base.settings.layers import Settings
from omp.base.settings.schema import Schema
from omp.workspace import trust

OWNERS = (
    "omp.agent",
    "omp.features.advisor",
    "omp.features.approvals",
    "omp.features.compaction",
    "omp.features.files",
    "omp.features.hooks",
    "omp.features.lsp",
    "omp.features.mcp",
    "omp.features.memory",
    "omp.features.mermaid",
    "omp.features.rules",
    "omp.features.shell",
    "omp.features.skills",
    "omp.features.subagents",
    "omp.features.undo",
    "omp.features.web",
    "omp.llm",
    "omp.workspace.running.sandbox",
)
"""The packages that have a `settings.py`."""

SCHEMA = Schema(import_module(f"{owner}.settings") for owner in OWNERS)


def load_settings(cwd: Path | None = None, flags: Mapping[str, Any] | None = None) -> Settings:
    return Settings(find_project(cwd), SCHEMA, trust, flags)
