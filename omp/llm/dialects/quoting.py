"""Whether a model means a tag that it writes, or only shows it."""

import re

_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)\s+|\n")
_INTENT = re.compile(
    r"\b(let me|let.s|i.ll|i will|i need to|i should|i(.m| am) going to|i(.d| would) like to) "
    r"(?!(just |only )?(not|never|avoid|show|illustrate|demonstrate|explain|give|quote|repeat|refuse|know)\b)"
)
_DESCRIPTION = re.compile(
    r"\b(examples?|instance|e\.g|sample|like (this|so)|looks? like|form|format|syntax|would|could|want me"
    r"|says|said|writes|wrote|emits|contains|(not|\w+n.t|never) (run|execute))\b"
)
_AN_EXAMPLE = re.compile(r"\b(is|here.s|you|as|just) an example")
NEARBY_CHARS = 300


def is_set_off(before: str) -> bool:
    """Whether what follows `before` stands in a code block, backticks or a block quote."""
    line = before.rpartition("\n")[2]
    is_in_ticks = line.count("`") % 2 == 1
    return (
        is_in_ticks or line.startswith(("    ", "\t")) or line.lstrip().startswith(">") or _is_fenced(before)
    )


def is_a_word(before: str, after: str) -> bool:
    """Whether a tag is part of a sentence."""
    is_emphasised = before.endswith(("<code>", "**")) and after.startswith(("</code>", "**"))
    if is_emphasised or after.startswith((".", ",", ")")):
        return True
    return before.endswith((" ", "'", '"', "(")) and not after.startswith(("\n", "<"))


def is_example(lead: str, tail: str, *, names_a_tool: bool) -> bool:
    """Whether the prose that leads up to a call, and that after the reply's last call, describe it."""
    remark = tail[:NEARBY_CHARS].lower()
    if re.match(r" [a-z]", tail) or (
        re.match(r"\s*(th(is|at|ese)|the above)\b", remark) and _describes(remark)
    ):
        return True
    sentence = _SENTENCE_END.split(lead.rstrip()[-NEARBY_CHARS:].lower())[-1]
    if not sentence or _INTENT.search(sentence):
        return False
    is_in_mid_sentence = lead.endswith((" ", "'", '"', "(")) and not sentence.endswith((".", "!", "?", ":"))
    is_closed = sentence.endswith((".", "!"))
    is_introduced = bool(_AN_EXAMPLE.search(sentence)) if is_closed else _describes(sentence)
    return is_in_mid_sentence or is_introduced or bool(tail.strip()) or not names_a_tool


def letters_of(text: str) -> str:
    """What stays the same when a text gets line numbers, other spacing or JSON's escapes."""
    return re.sub(r"\\[nrt]|[\W\d_]", "", text)


def _describes(words: str) -> bool:
    return bool(_DESCRIPTION.search(words))


def _is_fenced(text: str) -> bool:
    opener = ""
    for fence in re.findall(r"^[ \t]*(`{3,}|~{3,})", text, re.MULTILINE):
        if not opener:
            opener = fence
        elif fence.startswith(opener):
            opener = ""
    return bool(opener)
