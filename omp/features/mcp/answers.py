"""What a server may ask of omp: the folders to work in, and forms for the user."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omp.base.jsonrpc import Json
from omp.base.text import clean
from omp.features.mcp.forms import Form


class Answers:
    def __init__(self, name: str, roots: Sequence[Path], form: Form | None) -> None:
        self._name = name
        self._roots = roots
        self._form = form

    @property
    def capabilities(self) -> Json:
        offered: Json = {}
        if self._roots:
            offered["roots"] = {}
        if self._form:
            offered["elicitation"] = {"form": {}}
        return offered

    async def to(self, request: Any) -> Json | None:
        """`None` for a request that omp does not support."""
        match request:
            case {"method": "ping"}:
                return {}
            case {"method": "roots/list"} if self._roots:
                return {"roots": [{"uri": root.as_uri(), "name": clean(root.name)} for root in self._roots]}
            case {
                "method": "elicitation/create",
                "params": {"message": str(text), "requestedSchema": schema},
            }:
                return await self._form.fill(self._name, text, schema) if self._form else None
        return None
