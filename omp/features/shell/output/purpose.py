"""Telling a command that shows content, every line of which is wanted, from one that logs its work."""

import re
import shlex
from enum import Enum
from itertools import dropwhile, groupby

_VIEWERS = (
    r"[zb]?cat|bzcat|xzcat|tac|nl|head|tail|sed|g?awk|cut|less|more|bat|[efz]?grep|rg|ag|ack|diff|comm|cmp"
    r"|sort|uniq|paste|join|column|tr|fold|[jy]q|xmllint|xxd|od|hexdump|strings|nm|objdump|readelf|pdftotext"
    r"|iconv|ls|find|fd|tree|d[uf]|wc|stat|file|ps|printenv|man|pydoc|curl|gh|psql|mysql|sqlite3|duckdb"
)
_VIEWING_VERBS = (
    r"diff|show|log|blame|grep|status|branch|tag|reflog|shortlog|ls(-\w+)?|cat-file|list|freeze|tree|json\.tool|pydoc"
    r"|describe|inspect|view|(--)?help|-h"
)
_NEUTRAL = r"cd|pushd|popd|echo|printf|export|source|\.|set|true|sleep|mkdir|rm|for|done|fi|esac|\[+|test|#.*"
_REMOTE = ("ssh", "docker", "podman", "kubectl")
_LEADING = r"\w+=.*|-.*|\d[\d.]*[smh]?|[{}!]|do|then|else|if|while|time|timeout|sudo|nice|command|env|xargs"
_HERE_DOCUMENT = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n.*?^\s*\1$", re.DOTALL | re.MULTILINE)
_EXAMINED_CHARS = 20_000


class Purpose(Enum):
    CONTENT = "content"
    LOG = "log"
    BOTH = "both"


def purpose_of(command: str) -> Purpose:
    """The last stage of each pipeline decides, unless it only passes everything on."""
    found = set()
    for first, *filters in _pipelines(command):
        filters = [words for words in filters if words != ["cat"] and words[:1] != ["tee"]]
        last = filters[-1] if filters else first
        if not last or re.fullmatch(_NEUTRAL, last[0]) or _is_silent(last):
            continue
        if len(last) > 2 and re.fullmatch(r"(ba|z|da)?sh", last[0]) and re.fullmatch(r"-\w*c", last[1]):
            found.add(purpose_of(last[2]))
        else:
            found.add(Purpose.CONTENT if _is_viewer(last) else Purpose.LOG)
    return Purpose.BOTH if len(found) > 1 else next(iter(found), Purpose.LOG)


def _pipelines(command: str) -> list[list[list[str]]]:
    """Each pipeline as the words of its stages. A rough reading is enough, since nothing is run by it."""
    text = _HERE_DOCUMENT.sub(r"\2", command[:_EXAMINED_CHARS]).replace("\\\n", " ")
    text = re.sub(r"(?m)^[ \t]*#.*", "", text)
    lexer = shlex.shlex(re.sub(r"\d?>&\d|2> ?/dev/null", " ", text), posix=True, punctuation_chars="();|&\n>")
    lexer.whitespace = " \t"
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        tokens = list(lexer)
    except ValueError:
        tokens = text.split()
    pipelines = []
    for is_break, pipeline in groupby(tokens, lambda token: bool(re.fullmatch(r"[();&\n]+|\|\|\n*", token))):
        if not is_break:
            stages = groupby(pipeline, lambda token: token.strip() in ("|", "|&"))
            pipelines.append([_program(list(words)) for is_pipe, words in stages if not is_pipe] or [[]])
    return pipelines


def _program(words: list[str]) -> list[str]:
    words = list(dropwhile(lambda word: re.fullmatch(_LEADING, word), words))
    return [words[0].rpartition("/")[2], *words[1:]] if words else []


def _is_silent(words: list[str]) -> bool:
    edits_in_place = words[0] == "sed" and any(word.startswith("-i") for word in words)
    return edits_in_place or ">" in words or ">>" in words


def _is_viewer(words: list[str]) -> bool:
    if re.fullmatch(_VIEWERS, words[0]):
        return True
    if words[0] in _REMOTE and any(re.fullmatch(_VIEWERS, word.partition(" ")[0]) for word in words[1:]):
        return True
    arguments = [word for word in words[1:] if word != "-m"]
    verbs = arguments if words[0] == "git" else arguments[:1] + arguments[-1:]
    return any(re.fullmatch(_VIEWING_VERBS, verb) for verb in verbs)
