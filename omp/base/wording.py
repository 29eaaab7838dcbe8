"""Words for lists in messages."""

from collections.abc import Sequence


def listed(items: Sequence[str], limit: int = 8) -> str:
    """`a, b and c`, or `a, b and 5 more`."""
    if len(items) > limit:
        items = [*items[:limit], f"{len(items) - limit:,} more"]
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"
