"""The error that users see, and help with wording it."""

from collections.abc import Iterable


class OmpError(Exception):
    """A failure whose message names the cause and the fix in a line or two."""


def did_you_mean(word: str, candidates: Iterable[str]) -> str:
    """Return a sentence to append to an error, or nothing if no candidate is close."""
    from difflib import get_close_matches

    by_lower = {candidate.lower(): candidate for candidate in candidates}
    nearest = get_close_matches(word.lower(), by_lower, n=1)
    nearest = nearest or [name for name in by_lower if word and word.lower() in name]
    return f" Did you mean {by_lower[nearest[0]]}?" if nearest else ""
