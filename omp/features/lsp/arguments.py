"""What the model may ask a language server."""

from typing import Annotated, Literal

from omp.agent.tool import Arguments, doc


class LspArguments(Arguments, frozen=True):
    action: Literal["diagnostics", "definition", "references", "hover", "symbols", "rename"]
    path: str
    line: Annotated[int, doc("From 1")] = 0
    symbol: str = ""
    occurrence: Annotated[int, doc("Which one on the line, from 1")] = 1
    new_name: str = ""
    apply: bool = False
