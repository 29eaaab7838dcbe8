"""Telling a command that shows content, every line of which is wanted, from one that logs its work."""

import re
from enum import Enum

from omp.workspace.running.shell.parse import Script, pipelines

_VIEWERS = (
    r"[zb]?cat|bzcat|xzcat|tac|nl|head|tail|sed|g?awk|cut|less|more|bat|[efz]?grep|rg|ag|ack|diff|comm|cmp"
    r"|sort|uniq|paste|join|column|tr|fold|[jy]q|xmllint|xxd|od|hexdump|strings|nm|objdump|readelf|pdftotext"
    r"|iconv|ls|find|fd|tree|d[uf]|wc|stat|file|ps|printenv|man|pydoc|curl|gh|psql|mysql|sqlite3|duckdb"
)
_VIEWING_VERBS = (
    r"diff|show|log|blame|grep|status|branch|tag|reflog|shortlog|ls(-\w+)?|cat-file|list|freeze|tree|json\.tool|pydoc"
    r"|describe|inspect|view|(--)?help|-h"
)
_NEUTRAL = r"cd|pushd|popd|echo|printf|source|\.|set|true|sleep|mkdir|rm|test"
_REMOTE = ("ssh", "docker", "podman", "kubectl")


class Purpose(Enum):
    CONTENT = "content"
    LOG = "log"
    BOTH = "both"


def purpose_of(command: str) -> Purpose:
    """The last stage of each pipeline decides, unless it only passes everything on."""
    found = set()
    for stages in pipelines(command):
        first, *filters = map(_words, stages)
        filters = [words for words in filters if words != ["cat"] and words[:1] != ["tee"]]
        last = filters[-1] if filters else first
        if not last or stages[-1].writes or re.fullmatch(_NEUTRAL, last[0]) or _edits_in_place(last):
            continue
        if len(last) > 2 and re.fullmatch(r"(ba|z|da)?sh", last[0]) and re.fullmatch(r"-\w*c", last[1]):
            found.add(purpose_of(last[2]))
        else:
            found.add(Purpose.CONTENT if _is_viewer(last) else Purpose.LOG)
    return Purpose.BOTH if len(found) > 1 else next(iter(found), Purpose.LOG)


def _words(stage: Script) -> list[str]:
    words = [word.text for word in stage.parts[0].words]
    return [words[0].rpartition("/")[2], *words[1:]] if words else []


def _edits_in_place(words: list[str]) -> bool:
    return words[0] == "sed" and any(word.startswith("-i") for word in words)


def _is_viewer(words: list[str]) -> bool:
    if re.fullmatch(_VIEWERS, words[0]):
        return True
    if words[0] in _REMOTE and any(re.fullmatch(_VIEWERS, word.partition(" ")[0]) for word in words[1:]):
        return True
    arguments = [word for word in words[1:] if word != "-m"]
    verbs = arguments if words[0] == "git" else arguments[:1] + arguments[-1:]
    return any(re.fullmatch(_VIEWING_VERBS, verb) for verb in verbs)
