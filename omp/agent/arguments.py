"""A tool's arguments as JSON: their schema, and reading them as models really send them."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import msgspec

from omp.base import jsonio

Json = dict[str, Any]


@cache
def schema_of(arguments_type: Any) -> Json:
    references, definitions = msgspec.json.schema_components([arguments_type], ref_template="{name}")
    return _plain(references[0], definitions, ())


def respelled(arguments: Json, schema: Json, aliases: Mapping[str, str]) -> Json:
    """With the schema's own names, and with each list or object that came as JSON text decoded."""
    known = schema.get("properties", {})
    by_folded = {_folded(name): name for name in known}
    result: Json = {}
    for name, value in arguments.items():
        meant = name if name in known else aliases.get(name, by_folded.get(_folded(name), name))
        if not meant:
            continue
        if meant != name and (arguments.get(meant) is not None or result.get(meant) is not None):
            meant = name  # both spellings were given, so this one stays unknown
        if value is not None or meant not in result:
            result[meant] = _respelled_value(value, known.get(meant, {}), aliases)
    return result


def unknown_names(value: Any, schema: Json) -> Iterator[str]:
    """The given arguments that mean nothing, at any depth."""
    if isinstance(value, dict) and "properties" in schema:
        for name, item in value.items():
            if name in schema["properties"]:
                yield from (f"{name}.{inner}" for inner in unknown_names(item, schema["properties"][name]))
            elif item is not None and not schema.get("additionalProperties"):
                yield name
    elif isinstance(value, list) and isinstance(schema.get("items"), dict):
        for item in value:
            yield from unknown_names(item, schema["items"])


def wrong_choices(value: Any, schema: Json, name: str = "") -> Iterator[str]:
    """A sentence for each given argument that is none of its choices, which the validator does not name."""
    if "enum" in schema and value not in schema["enum"]:
        yield f" `{name}` is one of: {', '.join(map(str, schema['enum']))}."
    elif isinstance(value, dict):
        for key, inner in schema.get("properties", {}).items():
            if value.get(key) is not None:
                yield from wrong_choices(value[key], inner, key)
    elif isinstance(value, list) and isinstance(schema.get("items"), dict):
        for item in value:
            yield from wrong_choices(item, schema["items"], name)


def _respelled_value(value: Any, schema: Any, aliases: Mapping[str, str]) -> Any:
    kind = schema.get("type") if isinstance(schema, dict) else None
    if isinstance(value, str) and kind in ("array", "object"):
        try:
            decoded = jsonio.loads(value)
        except msgspec.DecodeError:
            decoded = None
        if isinstance(decoded, list if kind == "array" else dict):
            value = decoded
        elif _is_bare_item(value, schema):
            value = [value]
    if isinstance(value, list) and kind == "array":
        return [_respelled_value(item, schema.get("items"), aliases) for item in value]
    if isinstance(value, dict) and kind == "object" and "properties" in schema:
        return respelled(value, schema, aliases)
    return value


def _is_bare_item(text: str, schema: Json) -> bool:
    """One text where a list of them belongs. What opens with a bracket is a list that went wrong."""
    items = schema.get("items")
    return isinstance(items, dict) and items.get("type") == "string" and text.strip()[:1] not in ("", "[")


def _folded(name: str) -> str:
    """`oldString`, `old-string` and `old_string` are one name."""
    return name.replace("_", "").replace("-", "").lower()


def _plain(schema: Json, definitions: Json, within: tuple[str, ...]) -> Json:
    """Inline references and drop nulls, titles and defaults: small, and accepted by every provider."""
    if reference := schema.get("$ref"):
        if reference in within:  # a type that holds itself cannot be spelled out
            return {"type": "object"}
        within = (*within, reference)
        schema = _without(definitions[reference], "description") | schema
    choices = [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]
    if len(choices) == 1:
        return _plain(choices[0], definitions, within) | _without(schema, "anyOf", "$ref", "title", "default")
    plain = {key: value for key, value in _without(schema, "$ref", "title", "default").items() if value != []}
    if choices:
        plain["anyOf"] = [_plain(choice, definitions, within) for choice in choices]
    if "enum" in plain:
        plain["type"] = "string" if isinstance(plain["enum"][0], str) else "integer"
    for key in ("items", "additionalProperties"):
        if isinstance(plain.get(key), dict):
            plain[key] = _plain(plain[key], definitions, within)
    if "properties" in plain:
        properties = plain["properties"].items()
        plain["properties"] = {name: _plain(item, definitions, within) for name, item in properties}
    return plain


def _without(schema: Json, *keys: str) -> Json:
    return {key: value for key, value in schema.items() if key not in keys}
