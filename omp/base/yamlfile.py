"""The one YAML loader: YAML 1.2 scalars, and errors that name the line."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from omp.base import paths, storage
from omp.base.errors import OmpError

MAX_NESTING = 100
MAX_VALUES = 200_000


@cache
def _loader() -> Any:
    import yaml

    loader: Any = type("Loader", (getattr(yaml, "CSafeLoader", yaml.SafeLoader),), {})
    # PyYAML follows YAML 1.1, where `off` is false, `1:30` is 90 and `010` is 8.
    loader.yaml_implicit_resolvers = {}
    for tag, pattern, first in (
        ("null", r"~|null|Null|NULL|", ["~", "n", "N", ""]),
        ("bool", r"true|True|TRUE|false|False|FALSE", "tTfF"),
        ("int", r"[-+]?(0|[1-9][0-9_]{0,30})", "-+0123456789"),
        ("float", r"[-+]?([0-9]*\.[0-9]+([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]{1,2})", "-+.0123456789"),
        ("merge", r"<<", "<"),
    ):
        loader.add_implicit_resolver(f"tag:yaml.org,2002:{tag}", re.compile(f"^(?:{pattern})$"), list(first))
    return loader


def parse(text: str, origin: str | Path) -> Any:
    import yaml

    try:
        _check_structure(text, origin)
        return yaml.load(text, _loader())
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = min(mark.line + 1 if mark else 1, text.rstrip().count("\n") + 1)
        first = text.split("\n")[line - 1].lstrip(" ")[:1]
        hint = {"\t": " Indent with spaces, not tabs.", "`": " Remove the Markdown fence."}.get(first, "")
        if pasted := re.search(r"(?m)(^ *|:|-)\xa0", text):
            place = text.count("\n", 0, pasted.end()) + 1
            hint = hint or f" Line {place} has a no-break space; type an ordinary one."
        raise OmpError(f"{origin}:{line}: not valid YAML: {error.problem}.{hint}") from None
    except (LookupError, AttributeError):  # PyYAML's way of refusing `!!bool maybe`
        raise OmpError(f"{origin}: not valid YAML: a value does not fit its `!!` tag.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise OmpError(f"{origin}: not valid YAML: {str(error).splitlines()[0]}.") from None


def _check_structure(text: str, origin: str | Path) -> None:
    """Refuse repeated keys, which are ambiguous, and nesting or aliases that would explode."""
    import yaml

    values = 0
    anchored = dict[str | None, int]()
    open_nodes: list[tuple[Any, int, list[str | None]]] = []  # start event, values before it, children
    event: Any
    for event in yaml.parse(text, _loader()):
        if isinstance(event, yaml.NodeEvent):
            values += anchored.get(event.anchor, MAX_VALUES) if isinstance(event, yaml.AliasEvent) else 1
            if open_nodes:
                open_nodes[-1][2].append(getattr(event, "value", None))
        if isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = 1
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event, values, []))
        elif isinstance(event, yaml.CollectionEndEvent):
            start, before, children = open_nodes.pop()
            line = start.start_mark.line + 1
            anchored[start.anchor] = values - before + 1
            if isinstance(start, yaml.MappingStartEvent) and (key := _repeated(children[::2])):
                raise OmpError(f"{origin}:{line}: `{key}` appears twice. Keep one.")
        if len(open_nodes) > MAX_NESTING:
            raise OmpError(f"{origin}:{event.start_mark.line + 1}: nested over {MAX_NESTING} levels deep.")
        if values > MAX_VALUES:
            place = f"{origin}:{event.start_mark.line + 1}"
            raise OmpError(f"{place}: an alias is unknown, or there are over {MAX_VALUES:,} values.")


def _repeated(keys: list[str | None]) -> str | None:
    seen = set()
    for key in filter(None, keys):
        if key in seen:
            return key
        seen.add(key)
    return None


def parse_mapping(text: str, origin: str | Path) -> dict[str, Any]:
    data = parse(text, origin)
    if data is not None and not isinstance(data, dict):
        raise OmpError(f"{origin}:1: expected `key: value` lines.")
    return data or {}


def load_mapping(path: Path) -> dict[str, Any]:
    """A missing file is empty, and costs no import."""
    if not path.exists():
        return {}
    text = storage.read_text(path)
    if path.parent != paths.home():
        return parse_mapping(text, path)
    from omp.base import yamlcache

    cache = path.parent / "parsed" / f"{path.name}.json"
    mapping: dict[str, Any] = yamlcache.parsed(text, cache, lambda: parse_mapping(text, path))
    return mapping


def locate(path: Path, keys: Sequence[str | int]) -> str:
    """`file:line` of a nested key, or of its nearest parent that exists."""
    import yaml

    node = yaml.compose(storage.read_text(path), _loader())
    line = 0
    dotted = ".".join(map(str, keys))
    for key in keys:
        if isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
            node = node.value[key]
            line = node.start_mark.line
        elif isinstance(node, yaml.MappingNode):
            for name, value in node.value:
                if name.value in (key, dotted):
                    node = value
                    line = name.start_mark.line
    return f"{path}:{line + 1}"
