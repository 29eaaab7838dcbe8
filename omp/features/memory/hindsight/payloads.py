"""The server keeps each retain's text with its operation, for ever by default. So operations are deleted."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec import Struct

from omp.base import jsonio
from omp.features.memory.hindsight.api import Api, Refused

LISTED_OPERATIONS = 100  # the most that the server gives at once


class _Child(Struct, frozen=True):
    operation_id: str


class Operation(Struct, frozen=True):
    status: str
    id: str | None = None
    error_message: str | None = None
    child_operations: list[_Child] | None = None
    task_payload: dict[str, Any] | None = None


class _Listing(Struct, frozen=True):
    operations: list[Operation] = []
    total: int = 0


async def discard(api: Api, bank: str, name: str, operation: Operation) -> None:
    for each in [*(child.operation_id for child in operation.child_operations or ()), name]:
        with suppress(Refused):  # an older server cannot, and one under way cannot be deleted yet
            await api.call(dict, "DELETE", bank, "operations", each, "delete")


async def sweep(api: Api, bank: str, is_unwanted: Callable[[str], bool]) -> None:
    """Delete by payload the retains that are left: an older omp's, or those never confirmed."""
    names: list[str] = []
    with suppress(Refused):
        while True:
            query = {"type": "retain", "limit": LISTED_OPERATIONS, "offset": len(names)}
            page = await api.call(_Listing, "GET", bank, "operations", query=query)
            names += [operation.id or "" for operation in page.operations]
            if not page.operations or len(names) >= page.total:
                break
    for name in names:
        with suppress(Refused):
            operation = await api.call(
                Operation, "GET", bank, "operations", name, query={"include_payload": "true"}
            )
            if is_unwanted(jsonio.dumps(operation.task_payload)):
                await discard(api, bank, name, operation)
