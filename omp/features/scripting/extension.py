"""Each of these exists only in a session whose options call for it."""

from collections.abc import Iterable
from typing import Any

from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.tool import Tool
from omp.base.errors import OmpError, did_you_mean


class Functions(Extension):
    def tools(self) -> Iterable[Tool[Any]]:
        return self.host.options.functions


class NamedTools(Extension):
    """A misspelt name in `--tools` would leave the model without a tool, and nobody would know why."""

    _checked = False

    def for_helper(self, host: Host) -> Extension | None:
        return None

    async def before_request(self) -> None:
        if self._checked:
            return
        self._checked = True
        present = self.host.every_tool_name()
        for name in sorted(self.host.options.tools or ()):
            if name not in present and not name.startswith("mcp__"):  # its server may still be on its way
                hint = did_you_mean(name, present) or f" There are: {', '.join(present)}."
                raise OmpError(f"This session has no tool `{name}`.{hint}")


def functions(host: Host) -> Extension | None:
    return Functions(host) if host.options.functions else None


def named_tools(host: Host) -> Extension | None:
    return NamedTools(host) if host.options.tools else None


def shaped_answers(host: Host) -> Extension | None:
    if host.options.output_schema is None:
        return None
    from omp.features.scripting.answers import ShapedAnswers  # jsonschema is slow to import

    return ShapedAnswers(host, host.options.output_schema)
