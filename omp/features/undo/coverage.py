"""Turning what undo cannot cover into a reason to ask."""

import os
from collections.abc import Callable, Mapping

from omp.agent.permissions import Concern
from omp.base.reporting import explain
from omp.base.text import clean, count
from omp.features.undo.copier import Gap

GRANT = "without undo"
MAX_GRANTS = 5


def concerns_about(
    gaps: Mapping[bytes, Gap], label: Callable[[bytes], str], allowed: list[str]
) -> list[Concern]:
    """`allowed` are the paths that the user has let the agent change for good, with all that is in them."""
    prefixes = tuple(f"{path}/" for path in allowed)
    # The sandbox keeps a nested repository's `.git` read-only.
    names = [name for name in gaps if b"/.git/" not in name and not f"{_text(name)}/".startswith(prefixes)]
    if not names:
        return []
    places = _few_places(names)
    what = ", ".join(map(label, places))
    if len(places) < len(names):
        what = f"{count(len(names), 'file')} in {what}"
    gap = gaps[min(names)]
    reason = f"it could change {what}, which /undo cannot bring back: {gap.why}"
    grants = tuple((GRANT, _text(place)) for place in places)
    return [Concern(reason, grants, f"{gap.remedy}, or pass `--approval-mode yolo`")]


def concern_about_failure(error: Exception) -> Concern:
    reason = f"/undo could not bring back what it changes: {explain(error).rstrip('.')}"
    return Concern(reason, remedy="remove that cause, or set undo.enabled to false")


def _few_places(names: list[bytes]) -> list[bytes]:
    """The files themselves, or folders that hold them."""
    places = set(names)
    while len(places) > MAX_GRANTS:
        depth = max(place.count(b"/") for place in places)
        places = {os.path.dirname(place) if place.count(b"/") == depth else place for place in places}
    return sorted(places)


def _text(name: bytes) -> str:
    return clean(os.fsdecode(name))
