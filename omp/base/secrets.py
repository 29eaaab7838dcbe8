"""Masking the keys that omp holds, and text that looks like a key."""

import os
import re
from typing import Any

from omp.base import scope

MASK = "[masked-secret]"
SHORTEST_SECRET = 8  # shorter values are placeholders such as "ollama", and occur in ordinary text
_SECRET_VARIABLE_ENDINGS = ("_API_KEY", "_TOKEN", "_SECRET", "_SECRET_KEY", "_ACCESS_KEY", "_PASSWORD")
_OPAQUE_FIELDS = frozenset({"thinkingSignature", "textSignature", "thoughtSignature"})

# Each pattern is compiled and run only on text that contains its literal hint.
_PATTERNS = {
    "sk-": r"\bsk-(?=[\w-]{0,200}\d)[\w-]{20,}",
    "k_live_": r"\b[sr]k_live_\w{16,}",
    "gsk_": r"\bgsk_\w{30,}",
    "xai-": r"\bxai-[A-Za-z0-9]{30,}",
    "hf_": r"\bhf_[A-Za-z0-9]{30,}",
    "npm_": r"\bnpm_[A-Za-z0-9]{30,}",
    "pypi-": r"\bpypi-Ag[\w-]{40,}",
    "glpat-": r"\bglpat-[\w-]{20,}",
    "github_pat_": r"\bgithub_pat_\w{30,}",
    **{f"gh{kind}_": rf"\bgh{kind}_[A-Za-z0-9]{{30,}}" for kind in "pousr"},
    "xox": r"\bxox[abeprs]-[\w-]{10,}",
    "AKIA": r"\bAKIA[A-Z0-9]{16}\b",
    "ASIA": r"\bASIA[A-Z0-9]{16}\b",
    "AIza": r"\bAIza[\w-]{35}\b",
    ".eyJ": r"(?<![\w-])eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}",
    "PRIVATE KEY-----": (
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:[\w\s+/=:,\\]|-(?!----)){40,}+"
        r"(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?"
    ),
}


def _known() -> set[str]:
    """Starts with the environment's keys. Plain words there, such as `postgres`, are not keys."""
    here = scope.current()
    if here.secrets is None:
        values = (value for name, value in os.environ.items() if name.endswith(_SECRET_VARIABLE_ENDINGS))
        here.secrets = {value for value in values if len(value) >= SHORTEST_SECRET and not value.isalpha()}
    return here.secrets


def register(value: str) -> None:
    """Mask this value from now on."""
    if len(value) >= SHORTEST_SECRET:
        _known().add(value)


def mask(text: str) -> str:
    if len(text) < SHORTEST_SECRET:
        return text
    for value in sorted(_known(), key=len, reverse=True):
        text = text.replace(value, MASK)
    for hint, pattern in _PATTERNS.items():
        if hint in text:
            text = re.sub(pattern, MASK, text)
    return text


def mask_within(value: Any) -> Any:
    """Mask each string of a JSON value, except signatures and images, which must stay exact."""
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, list | tuple):
        return type(value)(map(mask_within, value))
    if isinstance(value, dict) and value.get("type") not in ("image", "redactedThinking"):
        return {key: item if key in _OPAQUE_FIELDS else mask_within(item) for key, item in value.items()}
    return value
