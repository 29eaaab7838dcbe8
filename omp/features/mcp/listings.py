"""Sifting a server's lists, since the SDK refuses a whole page for one bad entry."""

from collections.abc import Awaitable, Callable
from typing import Any

from mcp_types.methods import validate_server_result
from pydantic import ValidationError

from omp.base.text import one_line
from omp.features.mcp.catalog import Json

FIELDS = {"tools/list": "tools", "prompts/list": "prompts"}
RULES_OF = "2025-11-25"  # later versions differ only in what omp does not use
USED_KEYS = ("name", "title", "description", "inputSchema", "arguments")


class Sieve:
    def __init__(self) -> None:
        self.left_out: list[str] = []

    async def sift(self, message: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
        """A middleware for the SDK's client."""
        page = await call_next(message)
        field = FIELDS.get(message.method)
        if field and isinstance(page.get(field), list):
            entries = (_mended(entry, field) for entry in page[field] if isinstance(entry, dict))
            return page | {field: [entry for entry in entries if self._passes(entry, message.method)]}
        return page

    def _passes(self, entry: Json, method: str) -> bool:
        try:
            validate_server_result(method, RULES_OF, {FIELDS[method]: [entry]})
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"][2:]))
            self.left_out.append(one_line(f"{entry.get('name', 'a nameless one')} (bad {place})", 100))
            return False
        return True


def _mended(entry: Json, field: str) -> Json:
    """A flaw in what omp does not use costs nothing, and arguments are always an object."""
    used = {key: entry[key] for key in USED_KEYS if entry.get(key) is not None}
    if field == "tools" and isinstance(schema := used.get("inputSchema", {}), dict):
        used["inputSchema"] = {"type": "object"} | {k: v for k, v in schema.items() if v is not None}
    return used
