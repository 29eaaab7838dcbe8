"""The `read` tool."""

import asyncio
from typing import Annotated

from omp.agent.permissions import Access
from omp.agent.tool import Arguments, Output, Tool, ToolContext, doc
from omp.base.errors import OmpError
from omp.features.files.workspace import Workspace


class ReadArguments(Arguments, frozen=True):
    path: str
    offset: Annotated[int, doc("First line, from 1")] = 0
    limit: Annotated[int, doc("Number of lines")] = 0


class Read(Tool[ReadArguments]):
    name = "read"
    description = (
        "Read a file as numbered lines, or list a folder. The numbers are not part of the text. Also "
        "reads images, PDFs and notebooks. Large source files give an outline unless you pass offset."
    )
    tier = "read"

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def subject(self, arguments: ReadArguments) -> str:
        path = self._workspace.shown(arguments.path)
        return f"{path}:{arguments.offset}" if arguments.offset > 1 else path

    def access(self, arguments: ReadArguments) -> Access:
        return Access("read", reads=(self._workspace.resolve(arguments.path),))

    async def run(self, arguments: ReadArguments, context: ToolContext) -> Output:
        from omp.features.files.reading import Reading

        if arguments.offset < 0 or arguments.limit < 0:
            raise OmpError("offset and limit cannot be negative.")
        path = self._workspace.resolve(arguments.path)
        unsaved = await self._workspace.unsaved(path)
        reading = Reading(self._workspace, path, arguments.offset, arguments.limit, unsaved)
        output = reading.output() if reading.is_quick else await asyncio.to_thread(reading.output)
        if output.details:
            self._workspace.remember(path, output.details["stamp"])
        return output
