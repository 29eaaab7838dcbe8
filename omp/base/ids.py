"""Identifiers and timestamps."""

import os
import time
from datetime import UTC, datetime

UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def now_iso() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def short_id() -> str:
    return os.urandom(4).hex()


def uuid7() -> str:
    """A time-ordered UUID (RFC 9562); the standard library has one only from Python 3.14."""
    clock = f"{now_ms():012x}"
    noise = os.urandom(10).hex()
    variant = "89ab"[int(noise[3], 16) % 4]
    return f"{clock[:8]}-{clock[8:]}-7{noise[:3]}-{variant}{noise[4:7]}-{noise[7:19]}"
