"""How each agent is pointed at the scripted model and started without prompts."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.scripted_model import MODEL

WINDOW = 100_000_000  # so that nobody compacts


@dataclass
class Agent:
    program: list[str]
    files: dict[str, str]  # relative to the home directory
    ask: list[str]
    resume: list[str]
    repl: list[str]
    shell: Callable[[str], tuple[str, dict[str, Any]]] = lambda line: ("bash", {"command": line})
    responses: bool = False


def agents(url: str, omp: str, peers: Path, work: Path) -> dict[str, Agent]:
    model = {"id": MODEL, "contextWindow": WINDOW, "maxTokens": 8192}
    provider = {"baseUrl": url, "api": "openai-completions", "apiKey": "unused", "models": [model]}
    models = json.dumps({"providers": {"local": provider}})  # JSON is YAML
    pick = ["--model", f"local/{MODEL}"]
    bins = peers / "node_modules/.bin"

    opencode = {
        "provider": {
            "local": {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": url, "apiKey": "unused"},
                "models": {MODEL: {"limit": {"context": WINDOW, "output": 8192}}},
            }
        },
        "permission": "allow",
        "autoupdate": False,
    }
    codex = f"""
        model = "{MODEL}"
        model_provider = "local"
        model_context_window = {WINDOW}
        approval_policy = "never"
        sandbox_mode = "danger-full-access"
        check_for_update_on_startup = false
        [analytics]
        enabled = false
        [model_providers.local]
        name = "local"
        base_url = "{url}"
        wire_api = "responses"
        [projects."{work}"]
        trust_level = "trusted"
    """
    usual = ["chat", *pick]
    ours = [*usual, "--approval-mode", "yolo"]
    return {
        "omp": Agent([omp], {".omp/models.yml": models}, [*ours, "-p"], [*ours, "-c", "-p"], ours),
        "omp-default": Agent([omp], {".omp/models.yml": models}, [*usual, "-p"], [*usual, "-c", "-p"], usual),
        "oh-my-pi": Agent(
            [str(bins / "omp")],
            {".omp/agent/models.yml": models},
            [*pick, "-p"],
            [*pick, "-c", "-p"],
            pick,
        ),
        "pi": Agent(
            [str(bins / "pi")],
            {".pi/agent/models.json": models},
            [*pick, "--offline", "-p"],
            [*pick, "--offline", "-c", "-p"],
            [*pick, "--offline"],
        ),
        "opencode": Agent(
            [str(next(peers.glob("node_modules/opencode-linux-*/bin/opencode"), "opencode"))],
            {".config/opencode/opencode.json": json.dumps(opencode)},
            ["run", *pick],
            ["run", *pick, "-c"],
            pick,
            lambda line: ("bash", {"command": line, "description": "run"}),
        ),
        "codex": Agent(
            [str(next(peers.glob("node_modules/@openai/codex-linux-*/vendor/*/*/codex"), "codex"))],
            {".codex/config.toml": codex},
            ["exec"],
            ["exec", "resume", "--last"],
            [],
            lambda line: ("exec_command", {"cmd": line, "login": False}),
            responses=True,
        ),
    }
