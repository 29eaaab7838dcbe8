"""The commands and files that a slash command pulls into its prompt."""

import os
import re
from collections.abc import Iterator
from typing import Any

from omp.agent import overflow
from omp.agent.host import Host
from omp.agent.tool import Output
from omp.base import paths
from omp.base.errors import OmpError
from omp.base.reporting import explain
from omp.base.text import clean, one_line
from omp.llm.messages import Content, CustomMessage, Image, Text, View
from omp.workspace.sources.guidance import without_code

MAX_FILES = 50
_MENTION = r"(?<![^\s(\[*])@([^\s`]{1,1000})"
Pieces = list[tuple[str, bool]]


def mentioned_files(host: Host, pieces: Pieces) -> list[str]:
    """Each that exists, outside code. A command's paths may also start from the project's root."""
    prose = without_code("".join(text for text, runs in pieces if not runs))
    found = (next(_existing(host, name), "") for name in dict.fromkeys(re.findall(_MENTION, prose)))
    return list(dict.fromkeys(filter(None, found)))


async def gathered(host: Host, pieces: Pieces, typed: str) -> CustomMessage:
    """The prompt with all that it includes. Each call is judged as the model's own would be."""
    parts = []
    done = []
    for text, runs in pieces:
        if runs:
            output = await _attempt(host, "bash", {"command": text})
            parts.append(output.text.strip())
            done.append(f"{'Failed' if output.is_error else 'Ran'} `{one_line(text, 60)}`")
        else:
            parts.append(text)
    content: list[Text | Image] = [Text(clean("".join(parts).strip()))]
    attached = mentioned_files(host, [(typed, False)])  # as with any prompt
    names = [name for name in mentioned_files(host, pieces) if name not in attached]
    for name in names[:MAX_FILES]:
        output = await _attempt(host, "read", {"path": name})
        content += _attachment(name, output)
        done.append(f"{'Could not read' if output.is_error else 'Attached'} {name}")
    if names[MAX_FILES:]:
        host.warn(f"@{names[MAX_FILES]} and later mentions are not attached. The model can read them.")
    view = View(one_line(" · ".join(done), 400), style="line") if done else None
    return CustomMessage("command", tuple(content), view)


async def _attempt(host: Host, tool: str, arguments: dict[str, Any]) -> Output:
    try:
        output = await host.use_tool(tool, arguments)
    except (OmpError, OSError) as error:
        return Output(f"[`{' '.join(arguments.values())}`: {explain(error)}]", is_error=True)
    return Output(overflow.fit(output.text, host), is_error=output.is_error, images=output.images)


def _attachment(name: str, output: Output) -> Content:
    return (Text(clean(f'<file path="{name}">\n{output.text}\n</file>')), *output.images)


def _existing(host: Host, mention: str) -> Iterator[str]:
    for name in (mention, mention.rstrip(".,;:!?)]*")):
        for folder in (host.cwd, host.project.root):
            path = folder / os.path.expanduser(name)
            if name.strip("./") and os.path.exists(path):
                yield paths.display(path, host.cwd)
