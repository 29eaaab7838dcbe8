"""A large source file as a list of its definitions, each with its lines."""

import re
from collections.abc import Iterator

from ast_grep_py import SgNode, SgRoot

from omp.features.files.lines import shortened
from omp.workspace.editing.document import Document

# The grammars name their nodes alike, so a few words cover them all.
CONTAINER = (
    r"(abstract_)?(class|struct|union|enum|interface|trait|impl|mod|(internal_)?module|namespace|object"
    r"|protocol|record)(_(definition|declaration|item|specifier))?"
)
MEMBER = (
    r"((generator_)?function|method|constructor|macro|type|type_alias)_(definition|declaration|item)"
    r"|(singleton_)?method"
)
WRAPPERS = ("decorated_definition", "export_statement")
LONG_STATEMENT = 8  # such as a table, or a function that is assigned to a name
LONG_BODY = 150  # so long that what is inside deserves listing
MAX_DEPTH = 3


def outline(data: bytes, language: str, budget: int) -> str:
    """Empty if the file has too little structure for an outline to help."""
    document = Document(data)
    entries = [
        (depth, f"{'  ' * depth}{first}-{last} {shortened(document.lines[heading].strip(), 160)}")
        for depth, first, last, heading in _entries(SgRoot(document.legible, language).root())
    ]
    if len(entries) < 3:
        return ""
    for deepest in range(MAX_DEPTH, -1, -1):
        text = "\n".join(row for depth, row in entries if depth <= deepest)
        if len(text) <= budget:
            break
    else:
        text = text[:budget].rpartition("\n")[0] + "\n[The outline goes on; use grep to find later parts]"
    return (
        f"[Outline of {len(document.lines):,} lines. Read the parts you need with offset and limit]\n{text}"
    )


def _entries(root: SgNode) -> Iterator[tuple[int, int, int, int]]:
    """Depth, first and last line from 1, and the index of the line that names the thing."""
    waiting = [(child, 0) for child in reversed(root.children())]
    while waiting:
        node, depth = waiting.pop()
        span = node.range()
        first = span.start.line + 1
        last = span.end.line + 1 if span.end.column else span.end.line
        while node.kind() in WRAPPERS and (inner := node.field("definition") or node.field("declaration")):
            node = inner
        kind = node.kind()
        size = last - first + 1
        container = size > 1 and re.fullmatch(CONTAINER, kind) and kind != "object"
        statement = kind.endswith(("_statement", "_declaration", "_definition", "_item"))
        statement = statement and kind != "compound_statement"  # a body in braces has nothing to show
        notable = statement and (size >= LONG_STATEMENT or re.fullmatch(CONTAINER, kind))
        listed = bool(container or notable or re.fullmatch(MEMBER, kind))
        if listed:
            name = node.field("name") or (kind == "function_definition" and node.field("declarator")) or node
            yield depth, first, last, name.range().start.line
        if (container or size > LONG_BODY or (size > 1 and not listed)) and depth < MAX_DEPTH:
            inner_depth = depth + 1 if listed else depth
            waiting += ((child, inner_depth) for child in reversed(node.children()))
