"""Loosening a tool's schema until every provider takes it: one that is refused fails each request."""

from typing import Any

from omp.base.jsonrpc import Json

BRANCHING = ("anyOf", "oneOf", "allOf")
NOT_AT_THE_ROOT = (*BRANCHING, "not", "enum", "$schema")
HOLDS_SCHEMAS = (*BRANCHING, "items", "prefixItems", "additionalProperties")
NAMES_SCHEMAS = ("properties", "$defs", "definitions")


def portable(schema: Json) -> Json:
    """The arguments of the root's branches become optional ones. The server still checks the call."""
    properties: Json = {}
    for part in (*_branches(schema), schema):
        if isinstance(named := part.get("properties"), dict):
            for name, own in named.items():
                known = properties.get(name, own)
                properties[name] = own if known == own else {"anyOf": [known, own]}
    root = {key: value for key, value in schema.items() if key not in NOT_AT_THE_ROOT}
    loosened: Json = _with_items(root | {"type": "object", "properties": properties})
    return loosened


def _branches(schema: Json) -> list[Json]:
    listed = (branch for key in BRANCHING if isinstance(schema.get(key), list) for branch in schema[key])
    resolved = (_target(branch, schema) for branch in listed if isinstance(branch, dict))
    return [branch for branch in resolved if isinstance(branch, dict)]


def _target(branch: Json, root: Json) -> Any:
    match str(branch.get("$ref")).split("/"):
        case ["#", section, name] if isinstance(root.get(section), dict):
            return root[section].get(name)
    return branch


def _with_items(schema: Any) -> Any:
    """OpenAI refuses an array that does not say what it holds."""
    if isinstance(schema, list):
        return [_with_items(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    filled = dict(schema)
    for key, value in schema.items():
        if key in HOLDS_SCHEMAS:
            filled[key] = _with_items(value)
        elif key in NAMES_SCHEMAS and isinstance(value, dict):
            filled[key] = {name: _with_items(each) for name, each in value.items()}
    kind = schema.get("type")
    if "array" in (kind if isinstance(kind, list) else [kind]):
        filled.setdefault("items", {})
    return filled
