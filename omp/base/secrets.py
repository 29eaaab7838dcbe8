"""Masking the keys that omp knows, and text that looks like a key."""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote

from omp.base import scope, secretfiles, secretvalues

MASK = "[masked-secret]"
SHORTEST_SECRET = 8  # shorter values are placeholders such as "ollama", and occur in ordinary text
MAX_SOUGHT_ONE_BY_ONE = 300
_WORD = r"[A-Za-z0-9]+"
_SECRET_VARIABLE_ENDINGS = (
    *("_API_KEY", "_APIKEY", "_SECRET_KEY", "_ACCESS_KEY", "_TOKEN", "_SECRET", "_PAT"),
    *("PASSWORD", "_PASSWD", "_PASS", "_PASSPHRASE", "MYSQL_PWD"),
)
_OPAQUE_FIELDS = frozenset({"thinkingSignature", "textSignature", "thoughtSignature"})

# A header, and a line of `git config --list`.
_SETTING = r"(?im)(authorization: (?:basic|bearer|token) |^[\w.-]{1,80}\.(?:token|password)=)([\w+/=.~-]{8,})"
_SETTING_HINTS = ("uthorization: ", "UTHORIZATION: ", ".token=", ".password=")

# Each pattern is compiled and run only on text that contains its literal hint.
_PATTERNS = {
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
    """Starts with the environment's keys."""
    here = scope.current()
    if here.secrets is None:
        here.secrets = {value for name, value in os.environ.items() if _is_secret_variable(name, value)}
    return here.secrets


def _is_secret_variable(name: str, value: str) -> bool:
    """A plain word, such as `postgres`, is no key. Nor is a path, or what only names a cache's entry."""
    name = f"_{name.upper()}"
    if len(value) < SHORTEST_SECRET or value.isalpha():
        return False
    if name.endswith(_SECRET_VARIABLE_ENDINGS):
        return not os.path.exists(value)
    is_key = name.endswith("_KEY") and not any(word in name for word in ("PUBLIC", "CACHE", "GPG"))
    return is_key and secretvalues.looks_random(value, 16) and not os.path.exists(value)


def register(value: str) -> None:
    """Mask this value from now on."""
    if len(value) >= SHORTEST_SECRET:
        _known().add(value)


def register_found(values: Iterable[str]) -> None:
    """Mask the values of a secret file, as they are and as a URL or JSON would spell them."""
    known = _known()
    by_word = scope.current().secrets_by_word
    for value in values:
        for spelling in {value, quote(value, safe=""), value.replace("\\", "\\\\").replace('"', '\\"')}:
            if len(known) < MAX_SOUGHT_ONE_BY_ONE or not (words := re.findall(_WORD, spelling)):
                known.add(spelling)
            else:
                by_word.setdefault(max(words, key=len), set()).add(spelling)


def mask(text: str) -> str:
    if len(text) < secretvalues.SHORTEST_PASSWORD:
        return text
    if "+++ " in text:
        _learn_from_patches(text)
    for value in sorted(_known_in(text), key=len, reverse=True):
        if value[-1].islower() and not secretvalues.looks_random(value):  # it may start a longer word
            text = re.sub(f"{re.escape(value)}(?![a-z])", MASK, text)
        else:
            text = text.replace(value, MASK)
    if "sk-" in text:
        text = re.sub(r"\bsk-[\w-]{20,}", _mask_if_random, text)
    if "://" in text and "@" in text:
        text = re.sub(secretvalues.URL_LOGIN, _mask_login, text)
    if any(hint in text for hint in _SETTING_HINTS):
        text = re.sub(_SETTING, _mask_setting, text)
    for hint, pattern in _PATTERNS.items():
        if hint in text:
            text = re.sub(pattern, MASK, text)
    return text


def _known_in(text: str) -> list[str]:
    found = [value for value in tuple(_known()) if value in text]  # a copy, since a thread may add to them
    if by_word := scope.current().secrets_by_word:
        for word in set(re.findall(_WORD, text)):
            found += by_word.get(word, ())
    return found


def _learn_from_patches(text: str) -> None:
    """`git log -p` also shows what a secret file held before it was changed or deleted."""
    for patch in re.finditer(r"(?m)^--- (.+)\n\+\+\+ (.+)\n((?:[-+ @\\].*\n?)++)", text):
        name = (patch[1] if patch[2] == "/dev/null" else patch[2]).partition("\t")[0]
        if secretfiles.is_always_secret(name):
            register_found(secretvalues.in_text(re.sub(r"(?m)^(@@.*|.)", "", patch[3]), name))


def _mask_if_random(match: re.Match[str]) -> str:
    """A branch or a CSS class may start as a key does."""
    return MASK if secretvalues.looks_random(match[0], 10) else match[0]


def _mask_setting(match: re.Match[str]) -> str:
    return match[1] + MASK if secretvalues.looks_random(match[2]) else match[0]


def _mask_login(login: re.Match[str]) -> str:
    password = secretvalues.password_of(login)
    if not password:
        return login[0]
    before, _, after = login[0].rpartition(password)
    return before + MASK + after


def mask_within(value: Any) -> Any:
    """Mask each string of a JSON value, except signatures and images, which must stay exact."""
    texts: list[str] = []
    _map_texts(value, texts.append)
    joined = "\n\0\n".join(texts)  # most values hold no secret, and one search is quicker than many
    return value if mask(joined) == joined else _map_texts(value, mask)


def _map_texts(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list | tuple):
        return type(value)([_map_texts(item, change) for item in value])
    if isinstance(value, dict) and value.get("type") not in ("image", "redactedThinking"):
        return {
            key: item if key in _OPAQUE_FIELDS else _map_texts(item, change) for key, item in value.items()
        }
    return value
