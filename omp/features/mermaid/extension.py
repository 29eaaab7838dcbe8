"""Offers `render_mermaid` to those who switch it on."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from omp.agent.extension import Extension
from omp.agent.tool import Tool
from omp.features.mermaid.settings import RENDER_MERMAID


class Mermaid(Extension):
    @cached_property
    def _tool(self) -> Tool[Any]:
        from omp.features.mermaid.tool import RenderMermaid

        return RenderMermaid()

    def tools(self) -> Iterable[Tool[Any]]:
        return [self._tool] if self.host.settings[RENDER_MERMAID] else []
