"""The system prompt, the project's instructions, and the facts that change between prompts."""

import sys
from datetime import date

from omp.agent.extension import Extension
from omp.base.text import clean, prompt_beside
from omp.llm.messages import UserMessage, latest_note, note, text_of
from omp.workspace.sources import guidance

FILE_NAMES = ("AGENTS.md", "CLAUDE.md")


class Instructions(Extension):
    _prompt = ""

    async def start(self) -> None:
        host = self.host
        sections = guidance.sections(host.project, host.cwd, FILE_NAMES, host.warn)
        self._prompt = "\n\n".join([prompt_beside(__file__, "system"), *sections])

    def prompt(self) -> str:
        return self._prompt

    def on_prompt(self, message: UserMessage) -> UserMessage:
        """Log the date and place when they change; in the system prompt they would spoil its cache."""
        facts = self._environment()
        earlier = latest_note(self.host.log.messages, "environment")
        if earlier is None or text_of(earlier.content) != facts:
            self.host.record(note("environment", facts))
        return message

    async def before_cut(self) -> str:
        return self._environment()

    def _environment(self) -> str:
        facts = f"Date: {date.today()}. System: {sys.platform}. Working directory: {self.host.cwd}."
        git_dir = self.host.project.git_dir
        if git_dir and (git_dir / "HEAD").is_file():
            head = (git_dir / "HEAD").read_text(errors="replace").strip()
            branch = head.removeprefix("ref: refs/heads/") if head.startswith("ref: ") else "(detached)"
            facts += f" Git branch: {branch[:200]}."
        return clean(f"<environment>{facts}</environment>")
