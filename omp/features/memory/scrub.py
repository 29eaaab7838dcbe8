"""Removing secrets from all that is stored, summarised or sent.

This is stricter than the mask on session files: a memory outlives its session, and may be shared.
"""

import re

from omp.base.secrets import MASK, mask
from omp.base.text import clean

_PASSWORD = r"pass(?:word|wd|phrase)|(?<=[_-])(?:pass|pwd?)"
_KEY = r"secret|token|credentials?|(?:api|access|account|private|secret|signing|encryption|master)[ _-]?key"
_VALUE = r"""(?P<value>"[^"\n]{1,500}+"|'[^'\n]{1,500}+'|`[^`\n]{1,500}+`|[^\s"'`=:][^\s"`]{0,4000}+)"""
_HINT = re.compile(r"pass|pw|secret|token|credential|key|auth|bearer|cookie|://|-u|-p|sk_")

# These take several milliseconds to compile, which text without a hint is spared.
_ASSIGNED = (
    rf"""(?:(?P<password>{_PASSWORD})|{_KEY}|(?-i:_KEY))(?:[_-]?base)?\\?["'`*]{{0,2}}"""
    rf"(?:[ \t]{{0,20}}(?P<sign>:=|=>|[:=])\*{{0,2}}[ \t]{{0,20}}"
    rf"|(?:(?: (?:for|of|to|on)(?: [\w.@-]{{1,40}}){{1,4}}?)? (?:is|was|to)(?: now)?:?)? )\\?{_VALUE}"
)
_ALWAYS = (
    r"(://[^\s:/@]{0,200}+:)(?!\d+/)[^\s/]{1,500}(?=@)",
    r"(https?://)[\w-]{20,200}+(?=@)",
    r"""(authorization["']?[:=] ?["']?(?:bearer|basic|token) )[\w.~+/=-]{4,}""",
    r"(\bbearer )(?=[a-z]{0,200}+[\d._-]\w)[\w.~+/=-]{12,}",
    r"(\bcookie: ?)[\w-]{1,80}+=[^\n]+",
    r"""(\bcurl\b[^\n]{0,300}? (?:-u|--user)[ =]?["']?[^\s:]{1,100}+:)[^\s"']+""",
    r"(\b(?:mysql\w{0,5}|mariadb)\b[^\n]{0,300}? (?-i:-p)|\bsshpass -p ?)\S+",
    r"(--pass(?:word|phrase) )(?![-$<])\S+",
    r"(\b(?:token|secret|key|sk_test)[_-])(?=[a-z]{0,200}+\d)[a-z0-9]{20,}",
    r"(hooks\.slack\.com/services/)[\w/]+",
)
# What stands for a value in source code and documentation.
_PLACEHOLDER = (
    r"\$\{?[A-Z_]+|<[\w -]+>|\{+[A-Za-z_.]*|[a-z_.]+[(\[](?!\d)[\w.'(\[\]]*"
    r"|(?:os|self|process|config|settings)\.[\w.]+|(?i:str|string|bytes|bool|none|null|true|false)"
)
# What a sentence says about a password, as opposed to the password.
_PREDICATE = r"[a-z]+(?:ed|ing)|wrong|(?:in)?(?:correct|valid)|empty|blank|weak|(?:un)?set|optional"


def scrub(text: str) -> str:
    text = mask(clean(text).replace("\0", ""))
    if not _HINT.search(text.lower()):
        return text
    for pattern in _ALWAYS:
        text = re.sub(pattern, rf"\1{MASK}", text, flags=re.IGNORECASE)
    pieces = []
    done = 0
    position = 0
    while match := re.compile(_ASSIGNED, re.IGNORECASE).search(text, position):
        value = match["value"].rstrip(".,;)}")
        position = match.start("value")  # a harmless value may itself be the name in an assignment
        if _is_secret(match, value):
            pieces += [text[done:position], MASK]
            position += len(value)
            done = position
    return "".join(pieces) + text[done:]


def _is_secret(match: re.Match[str], value: str) -> bool:
    bare = value.strip("\"'`")
    if not bare or bare.startswith(MASK) or re.fullmatch(_PLACEHOLDER, bare):
        return False
    text = match.string
    start = match.start("value")
    quoted = bare != value
    opaque = any(map(str.isdigit, bare)) and not bare.isdigit()
    ends_clause = value != match["value"] or text[match.end() : match.end() + 1] in ("", "\n", "\r", '"')
    if match["password"] and not match["sign"]:
        is_told = " is" in text[match.start() : start] and not re.fullmatch(_PREDICATE, bare)
        return opaque or (is_told and (quoted or ends_clause or not (bare.isalpha() and bare.islower())))
    if match["password"]:
        return True
    if match["sign"]:
        in_shell = text[start - 1] == "=" and not bare.isdigit()
        return in_shell or opaque or len(bare) >= (8 if quoted or ends_clause else 20)
    return opaque and len(bare) >= 12 and not re.search(r"^/|\.[a-z]{1,4}(:\d+)?$", bare)
