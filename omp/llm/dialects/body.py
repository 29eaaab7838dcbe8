"""A request's JSON, in the pieces in which it was encoded. Joined, a long history would be held twice."""

from collections.abc import AsyncIterator

BATCH_BYTES = 1 << 20


class Body:
    """Can be sent any number of times."""

    def __init__(self, head: bytes, items: list[bytes], tail: bytes) -> None:
        """The items go between the other two, with commas."""
        self._head = head
        self._items = items
        self._tail = tail
        self.size = len(head) + sum(map(len, items)) + len(items[1:]) + len(tail)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        items = self._items
        step = max(1, len(items) * BATCH_BYTES // self.size)
        for start in range(0, len(items) or 1, step):
            before = b"," if start else self._head
            after = b"" if start + step < len(items) else self._tail
            yield b"".join((before, b",".join(items[start : start + step]), after))
