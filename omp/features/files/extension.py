"""The tools that read, change and search files, and `@file` mentions."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from msgspec import structs

from omp.agent.events import Event, Rewound
from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.tool import Tool
from omp.features.files.edit import Edit, Write
from omp.features.files.read import Read
from omp.features.files.search import Glob, Grep
from omp.features.files.workspace import Workspace
from omp.llm.messages import UserMessage


class _Structural:
    """Stands in for a structural tool, and imports it once more than its name is asked for."""

    deferred = True

    def __init__(self, name: str, workspace: Workspace) -> None:
        self.name = name
        self._workspace = workspace

    def __getattr__(self, attribute: str) -> Any:
        return getattr(self._tool, attribute)

    @cached_property
    def _tool(self) -> Tool[Any]:
        from omp.features.files.structural import AstEdit, AstGrep

        return (AstGrep if self.name == AstGrep.name else AstEdit)(self._workspace)


class FileTools(Extension):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._workspace = workspace = Workspace(host)
        self._read = Read(workspace)
        self._write = Write(workspace)
        self._edit = Edit(workspace)
        self._searches: list[Any] = [Grep(workspace), Glob(workspace)]
        self._searches += (_Structural(name, workspace) for name in ("ast_grep", "ast_edit"))

    def tools(self) -> Iterable[Tool[Any]]:
        edit = self._hashline_edit if self._workspace.hashline else self._edit
        return (self._read, self._write, edit, *self._searches)

    def on_event(self, event: Event) -> None:
        if isinstance(event, Rewound):
            self._workspace.reload_stamps()

    async def before_cut(self) -> str:
        self._workspace.save_stamps()
        return ""

    @cached_property
    def _hashline_edit(self) -> Tool[Any]:
        from omp.features.files.hashline import HashlineEdit

        return HashlineEdit(self._workspace)


class Files(FileTools):
    def for_helper(self, host: Host) -> Extension:
        """A mention needs no approval, so the prompts that a model writes get none."""
        return FileTools(host)

    def on_prompt(self, message: UserMessage) -> UserMessage:
        if "@" not in message.typed:
            return message
        from omp.features.files.mentions import attachments

        return structs.replace(
            message, content=(*message.content, *attachments(self._workspace, message.typed))
        )
