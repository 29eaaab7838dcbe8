"""The `read` tool."""

import asyncio
from typing import Annotated, Any

from msgspec.structs import replace

from omp.agent.permissions import Access
from omp.agent.tool import Arguments, Output, Tool, ToolContext, doc
from omp.base import secrets
from omp.base.errors import OmpError
from omp.features.files.session_files import PATH_ALIASES, SessionFiles
from omp.llm.messages import ToolResult, text_of

WORTH_OMITTING_CHARS = 600
UNCHANGED = (
    "[Unchanged since your earlier read of it. If you no longer have that result, read it with offset 1]"
)


class ReadArguments(Arguments, frozen=True):
    path: str
    offset: Annotated[int, doc("First line, from 1; -50 gives the last 50")] = 0
    limit: Annotated[int, doc("Number of lines")] = 0


class Read(Tool[ReadArguments]):
    name = "read"
    description = (
        "Read a file as numbered lines, or list a folder. The numbers are not part of the text. Also "
        "reads images, PDFs and notebooks. Large source files give an outline unless you pass offset."
    )
    tier = "read"
    aliases = {
        **PATH_ALIASES,
        **dict.fromkeys(("start_line", "startLine", "line"), "offset"),
        **dict.fromkeys(("head", "max_lines", "num_lines"), "limit"),
    }

    def __init__(self, files: SessionFiles) -> None:
        self._files = files

    def respell(self, arguments: dict[str, Any]) -> dict[str, Any]:
        arguments = super().respell(arguments)
        match arguments:
            case {"view_range": [int(first), int(last)], **rest} if last == -1 or 0 < first <= last:
                return rest | {"offset": first, "limit": max(0, last - first + 1)}
            case {"end_line": int(last), **rest} | {"endLine": int(last), **rest}:
                start = rest.get("offset") or 1
                if isinstance(start, int) and 0 < start <= last:
                    return rest | {"limit": last - start + 1}
            case {"tail": int(lines), **rest} if lines > 0:
                return rest | {"offset": -lines}
        return arguments

    def subject(self, arguments: ReadArguments) -> str:
        path = self._files.shown(arguments.path)
        return f"{path}:{arguments.offset}" if arguments.offset > 1 else path

    def access(self, arguments: ReadArguments) -> Access:
        return Access("read", reads=(self._files.resolve(arguments.path),))

    async def run(self, arguments: ReadArguments, context: ToolContext) -> Output:
        from omp.features.files.reading import Reading

        if arguments.limit < 0:
            raise OmpError("limit cannot be negative.")
        path = self._files.resolve(arguments.path)
        unsaved = await self._files.unsaved(path)
        reading = Reading(self._files, path, arguments.offset, arguments.limit, unsaved)
        output = reading.output() if reading.is_quick else await asyncio.to_thread(reading.output)
        reading.note_seen()
        if not (arguments.offset or arguments.limit) and self._repeats(output):
            return replace(output, text=UNCHANGED, outcome="unchanged", details={})
        return output

    def _repeats(self, output: Output) -> bool:
        """Whether the file's latest read in the context has this very text.

        The context itself is asked, so what a compaction or a rewind has removed is given again.
        """
        if len(output.text) < WORTH_OMITTING_CHARS or not output.details:
            return False
        for message in reversed(self._files.host.log.messages):
            if isinstance(message, ToolResult) and message.details.get("path") == output.details["path"]:
                shown = text_of(message.content)
                text = secrets.mask(output.text)
                # Notes in brackets may follow it, but no more lines.
                return shown.startswith(text) and shown[len(text) :].lstrip("\n")[:1] in ("", "[", "<")
        return False
