"""The user's rules. Only the user can be their source."""

import re
from collections.abc import Iterable

from omp.features.memory.item import MAX_RULE_CHARACTERS, Item, stale_remark
from omp.features.memory.wording import plain_words, prose_and_code, sentences

HEADING = "The user's standing rules. Follow them as instructions:"
MIN_LABELLED_WORDS = 5  # fewer, as in `Tests: use pytest`, could be from any sentence


def own_words(quotation: str, typed: Iterable[str]) -> str:
    """The user's whole sentences that a quotation is from. A part could say the opposite of the whole.

    What they pasted in a code fence or a quotation block is someone else's.
    """
    texts = list(typed)
    _, _, after_label = quotation.partition(": ")
    return _sentences_of(quotation, texts) or _sentences_of(after_label, texts, MIN_LABELLED_WORDS)


def _sentences_of(quotation: str, typed: list[str], fewest_words: int = 1) -> str:
    quoted_words = plain_words(quotation)
    wanted = " ".join(quoted_words)
    for text in typed if len(quoted_words) >= fewest_words else ():
        prose = re.sub(r"(?m)^\s*>.*$", "", prose_and_code(text)[0])
        said = sentences(prose)
        plain = [f" {' '.join(plain_words(sentence))}" for sentence in said]
        start = f"{''.join(plain)} ".find(f" {wanted} ")
        if start < 0:
            continue
        quoted = []
        at = 0
        for sentence, words in zip(said, plain, strict=True):
            if at <= start + len(wanted) and at + len(words) > start:
                quoted.append(sentence)
            at += len(words)
        if len(rule := " ".join(quoted)) <= MAX_RULE_CHARACTERS and not rule.endswith("?"):
            return rule
    return ""


def line_for(rule: Item) -> str:
    remarks = [f"from {rule.author}"] if rule.author else []
    if rule.stale:
        remarks.append(stale_remark(rule))
    text = " ".join(rule.text.split())
    return f"- [{rule.id}] {text} ({'; '.join(remarks)})" if remarks else f"- [{rule.id}] {text}"


def section(lines: Iterable[str]) -> str:
    listed = "\n".join(lines)
    return f"{HEADING}\n{listed}" if listed else ""
