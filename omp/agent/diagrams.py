"""Mermaid source as a text diagram."""

import re
from typing import Any

import termaid
from termaid.utils import fit_to_width, max_line_width

from omp.base.errors import OmpError

MAX_STATEMENTS = 80  # routing edges takes a second at this size, and grows faster than the input
MAX_SOURCE_CHARS = 8000


def draw(source: str, width: int, *, ascii_only: bool = False) -> str:
    """Draw within `width` columns, turning a flowchart upright if need be, or raise `OmpError`."""
    statements = max(source.count("\n"), len(re.findall(r"[-=.]>|---|&", source)))
    if statements > MAX_STATEMENTS or len(source) > MAX_SOURCE_CHARS:
        raise OmpError(f"The diagram is too large: at most {MAX_STATEMENTS} lines or links can be drawn.")
    if problem := termaid.type_problem(source) or _broken_node(source):
        raise OmpError(problem)
    upright = re.sub(r"(?m)^(\s*(?:graph|flowchart)\s+)(LR|RL)\b", r"\1TD", source, count=1)
    for variant in dict.fromkeys((source, upright)):
        drawing = _fitted(variant, width, ascii_only)
        if not drawing.strip():
            raise OmpError("Nothing in this Mermaid source could be drawn. Check its syntax.")
        if max_line_width(drawing) <= width:
            return drawing
    raise OmpError(f"The diagram does not fit in {width} columns.")


def _fitted(source: str, width: int, ascii_only: bool) -> str:
    def render(**spacing: Any) -> str:
        return termaid.render(source, use_ascii=ascii_only, **spacing)

    return str(fit_to_width(render, render(), width))


def _broken_node(source: str) -> str | None:
    """termaid takes any text that it cannot parse in a flowchart for the name of a node."""
    if re.search(r"(?m)^\s*(graph|flowchart)\b", source):
        for name in termaid.parse(source).nodes:
            if re.search(r"[\[\](){}|>]", name):
                return f"Invalid Mermaid syntax near `{name}`."
    return None
