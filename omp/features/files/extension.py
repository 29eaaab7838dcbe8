"""The tools that read, change and search files, and `@file` mentions."""

import re
import time
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from msgspec import structs

from omp.agent.events import Event, Outcome, Rewound, ToolStarted
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.permissions import Access
from omp.agent.tool import Output, Tool, ToolUse
from omp.features.files.edit import Edit, Write
from omp.features.files.grep import Grep
from omp.features.files.read import Read
from omp.features.files.search import Glob
from omp.features.files.session_files import SessionFiles
from omp.llm.messages import AssistantMessage, UserMessage

PATCHING_MODELS = r"(?<![a-z])(gpt-(4\.1|[5-9])|codex)"


class _Structural:
    """Stands in for a structural tool, and imports it once more than its name is asked for."""

    deferred = True

    def __init__(self, name: str, files: SessionFiles) -> None:
        self.name = name
        self._files = files

    def access(self, arguments: Any) -> Access:
        """Spelled out, since undo asks a tool's class whether it names the files that it changes."""
        return self._tool.access(arguments)

    def __getattr__(self, attribute: str) -> Any:
        return getattr(self._tool, attribute)

    @cached_property
    def _tool(self) -> Tool[Any]:
        from omp.features.files.structural import AstEdit, AstGrep

        return (AstGrep if self.name == AstGrep.name else AstEdit)(self._files)


class FileTools(Extension):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        files = SessionFiles(host)
        self._files = files
        self._started_ns: dict[str, int] = {}
        self._read = Read(files)
        self._write = Write(files)
        self._edit = Edit(files)
        self._searches: list[Any] = [Grep(files), Glob(files)]
        self._searches += (_Structural(name, files) for name in ("ast_grep", "ast_edit"))

    def tools(self) -> Iterable[Tool[Any]]:
        return (self._read, self._write, self._editor(), *self._searches)

    def on_reply(self, reply: AssistantMessage) -> None:
        self._files.seen.begin_reply()

    def on_event(self, event: Event) -> None:
        if isinstance(event, Rewound):
            self._files.seen.reload()
        elif isinstance(event, ToolStarted):
            self._started_ns[event.call.id] = time.time_ns()

    async def after_tool(self, use: ToolUse, output: Output) -> Output:
        started_ns = self._started_ns.pop(use.call.id, None)
        may_change_files = use.access.tier != "read" or use.tool.delegates
        if may_change_files and started_ns and not use.access.writes:
            self._files.seen.note_call(started_ns)
        if may_change_files or self.host.writes_in_background():
            self._files.forget_tree()
        if use.access.command:
            from omp.features.files.in_passing import note_files_shown

            note_files_shown(
                self._files.seen, use.access.command, use.access.cwd or self.host.cwd, output.text
            )
        return output

    async def after_run(self, outcome: Outcome) -> None:
        self._files.forget_tree()

    def _editor(self) -> Tool[Any]:
        if self._files.hashline:
            return self._hashline_edit
        options = self.host.options
        if options.tools is not None and "apply_patch" in options.tools and not options.allows("edit"):
            return self._apply_patch
        # Whoever withholds `edit` means its twin too.
        may_patch = options.allows("apply_patch") and options.allows("edit")
        if may_patch and re.search(PATCHING_MODELS, self.host.model.id, re.IGNORECASE):
            return self._apply_patch
        return self._edit

    @cached_property
    def _hashline_edit(self) -> Tool[Any]:
        from omp.features.files.hashline import HashlineEdit

        return HashlineEdit(self._files)

    @cached_property
    def _apply_patch(self) -> Tool[Any]:
        from omp.features.files.apply_patch import ApplyPatch

        return ApplyPatch(self._files)


class Files(FileTools):
    def for_helper(self, host: Host) -> Extension:
        """A mention needs no approval, so the prompts that a model writes get none."""
        return FileTools(host)

    def on_prompt(self, message: UserMessage) -> UserMessage:
        if "@" not in message.typed:
            return message
        from omp.features.files.mentions import attachments

        return structs.replace(message, content=(*message.content, *attachments(self._files, message.typed)))
