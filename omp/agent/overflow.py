"""Keeping tool output to a size that a model can take."""

from omp.agent.host import Host
from omp.base import secrets, storage
from omp.base.ids import short_id

MAX_RESULT_CHARS = 50_000
NOTE_CHARS = 400


def result_budget(host: Host) -> int:
    """Characters for one result: about a quarter of a small window."""
    return min(MAX_RESULT_CHARS, max(4000, host.model.context_window))


def save(masked: str, host: Host) -> str:
    """Put a text in a file that the model can read, and give the words that tell it so."""
    path = host.log.artifacts() / f"output-{short_id()}.log"
    try:
        storage.write_private(path, masked.encode(errors="replace"))
    except OSError as error:
        return f"The whole output could not be saved: {error.strerror}"
    return f"The whole output is in {path}"


def fit(text: str, host: Host, shares: int = 1) -> str:
    """Keep the first and the last lines of a long text, and save all of it."""
    budget = max(1000, result_budget(host) // shares)
    if len(text) <= budget:
        return text
    text = secrets.mask(text)  # before cutting, which could split a key
    half = (budget - NOTE_CHARS) // 2
    head = text[:half]
    tail = text[-half:]
    # A line is cut only if it is so long that little would be left without it.
    if (end := head.rfind("\n")) > half // 2:
        head = head[:end]
    if 0 <= (start := tail.find("\n")) < half // 2:
        tail = tail[start + 1 :]
    missing = len(text) - len(head) - len(tail)
    line = text.count("\n", 0, len(head) + 1) + 1
    return f"{head}\n[{missing:,} characters left out, from line {line}. {save(text, host)}]\n{tail}"
