"""`omp doctor`"""

import os
import shlex
import shutil
import stat
import sys
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import click

from omp.agent.settings import APPROVAL_MODE
from omp.api.settings import load_settings
from omp.base import paths
from omp.base.errors import OmpError
from omp.base.reporting import explain
from omp.base.settings.layers import MAX_SINGLE_WARNINGS, Settings, config_file
from omp.base.text import count
from omp.cli import common
from omp.llm.settings import FALLBACK_CHAINS, ROLES
from omp.workspace import trust

if TYPE_CHECKING:
    from omp.llm.catalog import Catalog
    from omp.llm.request import Model

MARKS = {"ok": "✓", "warning": "!", "failure": "✗"}
PRIVATE = (
    *("credentials.json", "models.yml", "config.yml", "mcp.json", "mcp-auth"),
    *("sessions", "memories", "history", "auth-broker.token", "auth-broker"),
)


class Finding(NamedTuple):
    status: Literal["ok", "warning", "failure"]
    finding: str
    fix: str = ""


Findings = AsyncIterator[Finding]


@click.command()
@common.json_option
def doctor(as_json: bool) -> int:
    """Check the configuration, model, memory, tools and permissions, and say how to fix what is wrong.

    It also lists the instructions, rules, skills, commands, agents, guards and MCP servers that are loaded,
    and from where. The default model is asked for one small tool call.
    """
    import asyncio

    from omp.frontends.render.style import wrap

    findings: list[tuple[str, Finding]] = []

    def report(area: str, found: Finding) -> None:
        findings.append((area, found))
        if not as_json:
            lines = found.finding.split("\n")
            if found.fix:
                lines.append(f"Fix: {found.fix}")
            if sys.stdout.isatty():
                room = max(30, shutil.get_terminal_size().columns - 15)
                lines = [row for line in lines for row in wrap(line, room)]
            common.result(f"{MARKS[found.status]} {area:<12} " + f"\n{'':15}".join(lines))

    asyncio.run(_examine(report))
    if as_json:
        common.print_json([{"area": area, **found._asdict()} for area, found in findings])
    return int(any(found.status == "failure" for _, found in findings))


async def _examine(report: Callable[[str, Finding], None]) -> None:
    try:
        settings = load_settings()
        settings.validate()
    except (OmpError, OSError) as error:
        report(
            "config", Finding("failure", explain(error), "Correct that; the other checks need the settings.")
        )
        return
    areas = {
        "config": _config,
        "files": _files,
        "model": _model,
        "memory": _memory,
        "tools": _tools,
        "permissions": _permissions,
    }
    for area, examine in areas.items():
        try:
            async for found in examine(settings):
                report(area, found)
        except (OmpError, OSError) as error:
            report(area, Finding("failure", explain(error), "Correct that, and run `omp doctor` again."))


async def _config(settings: Settings) -> Findings:
    unknown = settings.unknown_keys()
    for warning in unknown:
        yield Finding("warning", warning, "Correct or remove the key with `omp config edit`.")
    for file, keys in settings.all_unknown_keys().items():
        if len(keys) > MAX_SINGLE_WARNINGS:
            yield Finding("ok", f"Not used in {paths.display(file)}: {', '.join(keys)}")
    if not unknown:
        file = config_file()
        yield Finding(
            "ok", f"{paths.display(file)} is valid." if file.exists() else "The defaults are in force."
        )
    if ignored := trust.ignored_names(settings.project, settings.withheld):
        text = f"This project is not trusted, so omp ignores its {', '.join(ignored)}."
        yield Finding("warning", text, "Read those files, then run `omp trust`.")


async def _files(settings: Settings) -> Findings:
    from omp.cli import loaded

    lines = await loaded.lines(settings, Path.cwd().resolve())
    for line in lines:
        yield Finding("warning" if line.is_problem else "ok", f"[{line.area}] {line.text}")
    if not lines:
        yield Finding(
            "ok", "There are no instructions, rules, skills, commands, agents, hooks or MCP servers."
        )


async def _model(settings: Settings) -> Findings:
    from omp.llm.catalog import Catalog
    from omp.llm.check import check

    catalog = Catalog(settings)
    for problem in catalog.problems:
        yield Finding(
            "failure" if problem in catalog.disabled.values() else "warning", problem, "Edit that line."
        )
    catalog.problems.clear()
    try:
        model = await catalog.settled(await catalog.for_role("default"))
    except OmpError as error:
        yield Finding(
            "failure", str(error), "Run `omp chat` for a guided set-up, or `omp models use SELECTOR`."
        )
        return
    result = await check(settings, model)
    fix = "" if result.ok else "Remove the cause and run `omp models check`, or `omp models use` another."
    yield Finding("ok" if result.ok else "failure", f"{model.selector}: {result.summary}", fix)
    async for found in _window(catalog, model):
        yield found
    selectors = [(setting.key, settings[setting]) for setting in ROLES.values() if settings[setting]]
    selectors += [
        (FALLBACK_CHAINS.key, each) for chain in settings[FALLBACK_CHAINS].values() for each in chain
    ]
    for key, selector in selectors:
        try:
            await catalog.credentials.keys(await catalog.resolve(selector))
        except OmpError as error:
            yield Finding("failure", f"{key}: {error}", f"Change it, or run `omp config unset {key}`.")


async def _window(catalog: "Catalog", model: "Model") -> Findings:
    from omp.llm.providers import SMALL_WINDOW

    loaded = await catalog.loaded_window(model)
    if loaded and loaded < model.context_window:
        text = f"omp assumes a window of {model.context_window:,} tokens, but the server has {loaded:,}."
        yield Finding("failure", text, f"Give {model.id} `contextWindow: {loaded}` in models.yml.")
    elif model.context_window < SMALL_WINDOW:
        fix = "Give the server 32768: OLLAMA_CONTEXT_LENGTH for Ollama, --ctx-size for llama.cpp."
        yield Finding("warning", f"A window of {model.context_window:,} tokens holds only a few files.", fix)


async def _memory(settings: Settings) -> Findings:
    from omp.features.memory.health import findings

    for ok, text, fix in await findings(settings):
        yield Finding("ok", text) if ok else Finding("failure", text, fix)


async def _tools(settings: Settings) -> Findings:
    from omp.workspace.running.sandbox import choice

    install = "Install {} with your package manager."
    if not shutil.which("bash"):
        yield Finding("failure", "bash is not on PATH, so no command can run.", install.format("bash"))
    if not shutil.which("git"):
        yield Finding("failure", "git is not on PATH.", install.format("git"))
    if not shutil.which("rg"):
        yield Finding(
            "warning", "Without ripgrep, searches in large projects are slower.", install.format("ripgrep")
        )
    if present := [program for program in ("bash", "git", "rg") if shutil.which(program)]:
        yield Finding("ok", f"On PATH: {', '.join(present)}.")
    if problem := choice.problem(settings.project, settings):
        yield Finding("warning", "Commands run without a sandbox.", problem)
    else:
        yield Finding("ok", "The sandbox is available.")


async def _permissions(settings: Settings) -> Findings:
    home = paths.home()
    mode = settings[APPROVAL_MODE]
    quoted = shlex.quote(str(home))
    if not os.access(next(folder for folder in (home, *home.parents) if folder.exists()), os.W_OK | os.X_OK):
        yield Finding("failure", f"omp cannot write to {home}.", f'Run `sudo chown -R "$USER" {quoted}`.')
    elif exposed := _exposed():
        text = f"Other users can read {count(len(exposed), 'private item')} in {home}: {', '.join(exposed)}."
        yield Finding("failure", text, f"Run `chmod -R go-rwx {quoted}`.")
    else:
        yield Finding("ok", f"Keys, sessions and memories in {paths.display(home)} are private.")
    if mode == "yolo":
        fix = f"Run `omp config unset {APPROVAL_MODE.key}`, unless you want that."
        yield Finding("warning", "The approval mode is yolo: every command runs without asking.", fix)
    else:
        yield Finding("ok", f"The approval mode is {mode}.")


def _exposed() -> list[str]:
    """What may hold secrets, and is within other users' reach."""
    home = paths.home()
    if not home.exists() or not home.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH):
        return []
    return [name for name in PRIVATE if (home / name).exists() and (home / name).stat().st_mode & 0o044]
