"""Keeps the project's secrets known, and their mask out of its files."""

import asyncio
import os
import re
from pathlib import Path

from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.tool import Output, ToolUse
from omp.base import paths, secretfiles, secrets, secretvalues
from omp.base.errors import OmpError
from omp.features.approvals.survey import SecretSurvey
from omp.llm.messages import UserMessage

_MASK = r"\[masked-secret\\*\]"  # also as sed wants it


class Masking(Extension):
    def __init__(self, host: Host, survey: SecretSurvey | None = None) -> None:
        super().__init__(host)
        project = host.project
        self._is_helper = survey is not None
        self._survey = survey or SecretSurvey(
            (project.root, *host.options.added_folders), is_repository=project.git_dir is not None
        )
        self._walk: asyncio.Task[None] | None = None

    def for_helper(self, host: Host) -> Extension:
        """An isolated one has links and secret files of its own."""
        return Masking(host, self._survey if host.project.root == self.host.project.root else None)

    async def start(self) -> None:
        self._look()

    def on_prompt(self, message: UserMessage) -> UserMessage:
        self._look()
        return message

    async def before_tool(self, use: ToolUse) -> ToolUse:
        self._refuse_mask(use)
        if self._walk and not self._walk.done():
            await asyncio.wait([self._walk])
        return use

    async def after_tool(self, use: ToolUse, output: Output) -> Output:
        """The result is yet to be logged, and a command may have made a secret file and shown it."""
        if use.access.tier == "exec":
            self._survey.look_near()
        for name in re.findall(r"\bgit\b.{0,200}?:([\w./-]+)", use.access.command or ""):
            if secretfiles.is_always_secret(name):  # `git show HEAD~1:.env` shows what no file holds now
                secrets.register_found(secretvalues.in_text(output.text, name))
        for path in filter(paths.is_secret, use.access.reads):
            self._survey.learn(str(path))
        return output

    def _look(self) -> None:
        """In a large project, the walk goes on while the model thinks."""
        if self._is_helper or self._survey.look_near() or (self._walk and not self._walk.done()):
            return
        self._walk = self.host.background(asyncio.to_thread(self._survey.look_everywhere))

    def _refuse_mask(self, use: ToolUse) -> None:
        """The file tools do this themselves, since they can tell whether a file had the mask before."""
        access = use.access
        if access.tier != "exec" or access.harmless:
            return
        command = access.command or ""
        if not (re.search(_MASK, str(use.call.arguments)) or self._copies_masked_output(command)):
            return
        from omp.workspace.running.shell.effects import is_read_only

        if not is_read_only(command, access.cwd or self.host.cwd):
            raise OmpError(
                f"Not run: {secrets.MASK} hides a key from you, and this call could put it in the key's "
                "place. Change only the text around it, or have a command copy it from the original file."
            )

    def _copies_masked_output(self, command: str) -> bool:
        """Long output is saved with its keys masked, so it cannot stand in for the file that it came from."""
        if ".log" not in command or (folder := self.host.log.artifacts()).name not in command:
            return False
        from omp.workspace.running.shell.parse import parse

        script = parse(command)
        words = [word.text for part in script.parts for word in part.words]
        if not (script.writes or {"cp", "mv", "tee", "install", "dd"}.intersection(words)):
            return False
        saved = (folder / os.path.basename(word) for word in words + [word.text for word in script.reads])
        return any(secrets.MASK.encode() in path.read_bytes() for path in filter(Path.is_file, saved))
