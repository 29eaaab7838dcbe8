"""Changing one key of a YAML file while every other byte stays as it is."""

import codecs
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from omp.base import storage, yamlfile
from omp.base.errors import OmpError

Keys = Sequence[str]


def update(path: Path, changes: Mapping[tuple[str, ...], Any], new_mode: int = 0o600) -> None:
    """Set nested keys under a lock; `None` removes one. A file that does not parse is left alone."""
    with storage.locked(path):
        old = storage.read_bytes(path) if path.exists() else b""
        original = storage.read_text(path) if old else ""
        text = original
        for keys, value in changes.items():
            text = _changed(text, keys, value, path)
        if text != original:
            ending = "\r\n" if b"\r\n" in old else "\n"
            encoding = "utf-8-sig" if old.startswith(codecs.BOM_UTF8) else "utf-8"
            storage.replace_file(path, text.replace("\n", ending).encode(encoding), new_mode)


def _changed(text: str, keys: Keys, value: Any, path: Path) -> str:
    data = yamlfile.parse_mapping(text, path)
    if ".".join(keys) in data:
        keys = [".".join(keys)]
    expected = _with(data, keys, value)
    if expected == data:
        return text
    if text and not text.endswith("\n"):
        text += "\n"
    root = yaml.compose(text, yaml.SafeLoader)
    if isinstance(root, yaml.MappingNode):
        edited = _splice(text, root, expected, keys)
    else:
        edited = text + _block(keys[0], expected[keys[0]], 0)
    try:
        faithful = yamlfile.parse_mapping(edited, path) == expected
    except OmpError:
        faithful = False
    if not faithful:
        raise OmpError(
            f"{path}: cannot change {'.'.join(keys)} without touching other keys. Edit it by hand."
        )
    return edited


def _with(data: dict[str, Any], keys: Keys, value: Any) -> dict[str, Any]:
    """A copy with the change made. A section that loses its last key goes too."""
    first, *rest = keys
    if rest:
        section = data.get(first)
        if not isinstance(section, dict) and value is None:
            return data
        value = _with(section if isinstance(section, dict) else {}, rest, value) or None
    if value is None:
        return {key: item for key, item in data.items() if key != first}
    return data | {first: value}


def _splice(text: str, node: yaml.MappingNode, wanted: dict[str, Any], keys: Keys) -> str:
    if node.flow_style:
        return text[: node.start_mark.index] + _inline(wanted) + text[node.end_mark.index :]
    first, *rest = keys
    indent = node.value[0][0].start_mark.column
    key, child = next((pair for pair in node.value if pair[0].value == first), (None, None))
    if key is None or child is None:
        end = _line_end(text, _end(node))
        return text[:end] + _block(first, wanted[first], indent) + text[end:]
    start = key.start_mark.index - indent
    end = _line_end(text, _end(child))
    if first not in wanted:
        return text[:start] + "".join(_comment_lines(text[start:end])) + text[end:]
    if rest and isinstance(child, yaml.MappingNode):
        return _splice(text, child, wanted[first], rest)
    if rest and child.value == "":
        return text[:end] + _block(rest[0], wanted[first][rest[0]], indent + 2) + text[end:]
    if child.start_mark.line == key.start_mark.line and child.value != "":
        return text[: child.start_mark.index] + _inline(wanted[first]) + text[_end(child) :]
    after_colon = text.index(":", key.end_mark.index) + 1
    return f"{text[:after_colon]} {_inline(wanted[first])}{text[_end(child) :]}"


def _end(node: yaml.Node) -> int:
    """Where a node's own text stops; the parser's mark for a block includes trailing comments."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last = node.value[-1]
        return _end(last[1] if isinstance(node, yaml.MappingNode) else last)
    if isinstance(node, yaml.ScalarNode) and node.style in ("|", ">"):  # its mark is past the line's end
        return int(node.end_mark.index) - 1
    return int(node.end_mark.index)


def _line_end(text: str, index: int) -> int:
    return text.index("\n", index) + 1


def _comment_lines(text: str) -> Iterator[str]:
    return (line + "\n" for line in text.split("\n") if line.lstrip().startswith("#"))


def _inline(value: Any) -> str:
    if isinstance(value, str) and value[:1].isalpha() and value.isprintable():
        try:
            if yamlfile.parse(f"key: {value}", "") == {"key": value}:
                return value
        except OmpError:
            pass
    style = '"' if isinstance(value, str) else None
    options: dict[str, Any] = {"default_flow_style": True, "allow_unicode": True, "width": 1 << 30}
    dumped: str = yaml.safe_dump(value, default_style=style, sort_keys=False, **options)
    return dumped.removesuffix("...\n").strip()


def _block(key: str, value: Any, indent: int) -> str:
    head = f"{' ' * indent}{_inline(key)}:"
    if isinstance(value, dict) and value:
        return head + "\n" + "".join(_block(name, item, indent + 2) for name, item in value.items())
    return f"{head} {_inline(value)}\n"
