"""Taking text apart into sentences and words."""

import re
from typing import Any, TypeVar

S = TypeVar("S", str, bytes, list[Any])

STOP_WORDS = frozenset(
    """a about after again all also am an and any are as at be been before being both but by can could d did
    do does doing during each for from had has have having he her here hers him his how i if in into is it
    its just ll m many me might more most much my no nor not of on or other our ours out over please re s
    shall she should so some such t than that the their them then there these they this those through to too
    under up us use used uses using ve very was we were what when where which while who whom whose why will
    with would you your""".split()  # noqa: SIM905
)
# Scripts that put no spaces between words: Thai and Lao, Myanmar, Khmer, kana, Han, and Hangul's particles.
UNSPACED = (
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff"
    "\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f]"
)
HUMP = r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})"
SENTENCE_END = r"((?<=[.!?])[ \t]+|(?<=[。！？])|\n)"
FENCE = "```"
_STANDING = r"(?i)(?:^|[.!:,;] |\n|please )(?:always|never)\b|from now on|going forward|in (?:the )?future"


def words(text: str) -> list[str]:
    """The lower-case words of a text, with identifiers taken apart."""
    return re.findall(r"[^\W_]+", re.sub(HUMP, " ", text).lower())


def plain_words(text: str) -> list[str]:
    """Words in a form that letter case, spacing and punctuation do not change."""
    if not text.isascii():
        text = re.sub(UNSPACED, r" \g<0> ", text)
    return re.findall(r"[^\W_]+", text.casefold())


def unspaced_pairs(text: str) -> tuple[list[str], str]:
    """The pairs of characters that stand for words in unspaced scripts, and the rest of the text."""
    if text.isascii():
        return [], text
    runs = re.findall(f"{UNSPACED}+", text)
    pairs = [run[start : start + 2] for run in runs for start in range(max(len(run) - 1, 1))]
    return pairs, re.sub(UNSPACED, " ", text)


def ends(whole: S, limit: int) -> S:
    """The start and the end of what is too long. A question stands before what was pasted, or after it."""
    return whole if len(whole) <= limit else whole[: limit // 2] + whole[-(limit // 2) :]


def stems(text: str) -> list[str]:
    """What a text is about, in order."""
    return [stem(word) for word in plain_words(text) if word not in STOP_WORDS]


def stem(word: str) -> str:
    """The start that an English word's forms have in common."""
    if not word.isalpha() or word.endswith(("ss", "us")):
        return word
    for ending in ("ies", "ing", "ed", "es", "s", "e"):
        if word.endswith(ending) and len(word) - len(ending) >= 3:
            root = word.removesuffix(ending)
            is_doubled = ending in ("ing", "ed") and root[-1] == root[-2] and root[-1] not in "lsd"
            return root[:-1] if is_doubled else root
    return word


def sentences(text: str) -> list[str]:
    return [piece.strip() for piece in re.split(SENTENCE_END, text) if has_words(piece)]


def has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def is_value(word: str) -> bool:
    return any(map(str.isdigit, word))


def prose_and_code(text: str) -> tuple[str, str]:
    """What stands outside Markdown's code fences, and what inside."""
    pieces = text.split(FENCE)
    return "\n".join(pieces[::2]), "\n".join(pieces[1::2])


def sounds_standing(text: str) -> bool:
    """Whether it reads as an instruction for good, and not for the task at hand."""
    return re.search(_STANDING, text) is not None


def contains(text: str, part: str) -> bool:
    """Whatever the letter case and the line breaks."""
    return " ".join(part.casefold().split()) in " ".join(text.casefold().split())
