"""What a broker and its clients say to each other, and the token that they share."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from omp.base import paths

Name = Annotated[str, Meta(min_length=1, max_length=200)]
Moment = Annotated[float, Meta(ge=0, le=2**53)]
_RENAMED = {"gemini": "google"}


def token_file() -> Path:
    return paths.home() / "auth-broker.token"


def wire_name(provider: str) -> str:
    """What oh-my-pi calls a provider."""
    return _RENAMED.get(provider, provider)


def own_name(provider: str) -> str:
    return next((own for own, theirs in _RENAMED.items() if theirs == provider), provider)


class Credential(Struct):
    type: str
    key: str = ""
    """Only those of the type `api_key` have one."""


class Block(Struct, rename="camel"):
    provider_key: Name
    block_scope: Annotated[str, Meta(max_length=200)]
    blocked_until_ms: Moment
    updated_at_ms: Moment = 0


class Entry(Struct, rename="camel"):
    id: int
    provider: str
    credential: Credential
    identity_key: str | None = None


class SnapshotEntry(Entry, rename="camel"):
    rotates_in_ms: float | None = None
    blocks: list[Block] = []


class Refresher(Struct, frozen=True, rename="camel"):
    """API keys need no refreshing, so omp's broker has none."""

    enabled: bool = False
    interval_ms: float = 0
    skew_ms: float = 0
    next_sweep_in_ms: float = 0


class Snapshot(Struct, rename="camel", kw_only=True):
    generation: int
    generated_at: Moment
    server_now_ms: Moment
    refresher: Refresher = Refresher()
    credentials: list[SnapshotEntry]


class Upload(Struct):
    provider: Name
    credential: Credential


class Disabling(Struct):
    cause: str = ""
