"""The system prompt, the project's instructions, and the facts that change between prompts."""

import asyncio
import os
import sys
import time
from datetime import date
from pathlib import Path

from omp.agent.events import Event, Rewound
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.inbox import Timing
from omp.agent.tool import Output, ToolUse
from omp.base import paths
from omp.base.text import clean, prompt_beside
from omp.features.instructions import checkout
from omp.llm.messages import UserMessage, View, is_note, latest_note, note, text_of
from omp.workspace.sources import guidance

FILE_NAMES = ("AGENTS.md", "CLAUDE.md")
FOLDER_NOTE = "folder-instructions"
FRESH_SECONDS = 2


class Guidance(Extension):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._warnings: set[str] = set()
        self._visited: set[Path] = set()
        self._standing = self._sections(host.cwd)
        self._prompt = "\n\n".join([prompt_beside(__file__, "system"), *self._standing])

    def for_helper(self, host: Host) -> Extension:
        return Guidance(host)

    def prompt(self) -> str:
        return self._prompt

    def on_prompt(self, message: UserMessage) -> UserMessage:
        """Log the date and place when they change; in the system prompt they would spoil its cache."""
        facts = self._environment()
        earlier = latest_note(self.host.log.messages, "environment")
        if earlier is None or facts not in text_of(earlier.content):
            self.host.record(note("environment", f"<environment>{facts}{self._opening()}</environment>"))
        return message

    async def after_tool(self, use: ToolUse, output: Output) -> Output:
        for path in (*output.touched.read, *output.touched.changed):
            if path.parent not in self._visited and path.is_relative_to(self.host.project.root):
                self._visited.add(path.parent)
                self._introduce(path.parent)
        return output

    def on_event(self, event: Event) -> None:
        if isinstance(event, Rewound):
            self._visited.clear()

    async def before_cut(self) -> str:
        self._visited.clear()  # a folder's instructions come again with its next file
        return f"<environment>{self._environment()}</environment>"

    def _opening(self) -> str:
        """What only the first prompt is told."""
        return ""

    def _introduce(self, folder: Path) -> None:
        """Send the instructions on the way down to a folder that the model does not have."""
        host = self.host
        new = [section for section in self._sections(folder) if section not in self._standing]
        if not new:
            return
        known = [*host.log.messages, *(item.message for item in host.inbox.items)]
        told = "".join(text_of(message.content) for message in known if is_note(message, FOLDER_NOTE))
        if new := [section for section in new if section not in told]:
            text = "\n".join(["The project's instructions for files in these folders:", *new])
            view = View(f"Instructions for {paths.display(folder, host.project.root)}", style="line")
            host.inbox.push(note(FOLDER_NOTE, text, view), Timing.ASIDE)

    def _sections(self, folder: Path) -> list[str]:
        return guidance.sections(self.host.project, folder, FILE_NAMES, self._warn_once)

    def _warn_once(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            self.host.warn(text)

    def _environment(self) -> str:
        host = self.host
        facts = f"Date: {date.today()}. System: {sys.platform}. Working directory: {host.cwd}."
        if added := host.options.added_folders:
            facts += f" You may also work in: {', '.join(map(str, added))}."
        if environment := _inactive_environment(host.cwd, host.project.root):
            facts += f" Python environment: {paths.display(environment, host.cwd)} (not activated)."
        if os.path.isfile(host.cwd / ".env"):  # a listing leaves it out, and the sandbox withholds it
            facts += " There is a .env, which the project's programs may load."
        git_dir = host.project.git_dir
        if git_dir and (git_dir / "HEAD").is_file():
            head = (git_dir / "HEAD").read_text(errors="replace").strip()
            branch = head.removeprefix("ref: refs/heads/") if head.startswith("ref: ") else "(detached)"
            facts += f" Git branch: {branch[:200]}."
        return clean(facts)


def _inactive_environment(*folders: Path) -> Path | None:
    """Models try a bare `python` or `pytest` first."""
    active = {os.path.realpath(folder) for folder in os.get_exec_path()}
    for folder in folders:
        for name in (".venv", "venv"):
            if os.path.isfile(folder / name / "pyvenv.cfg"):
                return None if os.path.realpath(folder / name / "bin") in active else folder / name
    return None


class Instructions(Guidance):
    """The user's own session also begins with the state of the repository."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._checkout = ""
        self._looking: asyncio.Task[None] | None = None
        self._looked_at = 0.0

    async def start(self) -> None:
        if self._is_due() and not self.host.frontend.interactive:  # its prompt follows at once
            self._look()

    async def ready(self) -> None:
        if self._is_due():
            is_fresh = time.monotonic() - self._looked_at < FRESH_SECONDS
            await asyncio.wait([self._looking if self._looking and is_fresh else self._look()])

    def _opening(self) -> str:
        return f"\n{self._checkout}" if self._checkout and self._is_due() else ""

    def _is_due(self) -> bool:
        has_begun = any(isinstance(message, UserMessage) for message in self.host.log.messages)
        return self.host.project.git_dir is not None and not has_begun

    def _look(self) -> asyncio.Task[None]:
        async def look() -> None:
            self._checkout = await checkout.describe(self.host.cwd)

        self._looked_at = time.monotonic()
        self._looking = self.host.background(look())
        return self._looking
