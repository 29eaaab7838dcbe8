"""The `render_mermaid` tool."""

import asyncio

from omp.agent.tool import Arguments, Output, Tool, ToolContext
from omp.base.text import count

WIDTH = 160


class MermaidArguments(Arguments, frozen=True):
    mermaid: str
    use_ascii: bool = False


class RenderMermaid(Tool[MermaidArguments]):
    name = "render_mermaid"
    description = "Draw Mermaid source (flowchart, sequence, class, state, ER and others) as a text diagram."
    tier = "read"

    async def run(self, arguments: MermaidArguments, context: ToolContext) -> Output:
        from omp.agent.diagrams import draw

        drawing = await asyncio.to_thread(draw, arguments.mermaid, WIDTH, ascii_only=arguments.use_ascii)
        return Output(drawing, count(drawing.count("\n") + 1, "line"))
