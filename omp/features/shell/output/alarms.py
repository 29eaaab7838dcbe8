"""The lines of a log that report a problem. They are kept however many like them there are."""

import re
from itertools import accumulate, pairwise

from omp.features.shell.output.likeness import EXAMINED_CHARS

_BEFORE = r"(?<![\w./-])(?<!\w\[)"  # a word inside a name, a path or a test's parameter means nothing
_AFTER = r"(?![\w/-]|\.\w)"
_LOUD = re.compile(
    rf"(?=[CEFPTn]){_BEFORE}(?:FAIL(?:ED|URES?)?|ERRORS?|ERR|FATAL|PANIC|CRITICAL|Traceback|not ok){_AFTER}"
    r"|(?:Error|Exception):|^\s*[✗✘✖×❌]|^E {2}"
)
_QUIET = re.compile(
    rf"\b(?=[acdefprstw])(?<!\b0 )(?<!\bno ){_BEFORE}"
    r"(?:fail(?:s|ed|ing|ures?)?|errors?|exception|fatal|panic(?:ked)?|warn(?:ing)?|abort(?:ed)?|timed out"
    rf"|denied|refused|cannot|could not|segmentation fault){_AFTER}(?![:=] ?0\b)",
    re.IGNORECASE,
)
# Most lines have none of these in lower case, and looking for them takes a fraction of the time.
_STEMS = (
    *("fail", "err", "fatal", "panic", "critical", "traceback", "not ok", "cannot", "could not", "exception"),
    *("warn", "abort", "timed out", "denied", "refused", "segm", "\ne  ", *"✗✘✖×❌"),
)
_PLACE = re.compile(r"\s*(?:--> )?(?:[^\s:(]+\.[A-Za-z]\w*(?::\d+:|\(\d+,\d+\))|\d+:\d+  )|[-+] ")


def suspects(lines: list[str]) -> list[int]:
    """The indices of the lines that may be alarms."""
    text = "\n".join(["", *lines]).encode(errors="replace").lower()
    offsets = sorted(match.end() for stem in _STEMS for match in re.finditer(stem.encode(), text))
    steps = (text.count(b"\n", start, end) for start, end in pairwise([1, *offsets]))
    return list(dict.fromkeys(accumulate(steps)))


def is_alarm(line: str, is_about_success: bool) -> bool:
    """The name of a test that passed may well speak of errors."""
    text = line[: 4 * EXAMINED_CHARS]
    return bool(_LOUD.search(text) or (not is_about_success and _QUIET.search(text)))


def is_finding(line: str) -> bool:
    """Whether it begins with a place in a file, as a compiler's or a linter's does, or is part of a diff."""
    return bool(_PLACE.match(line, 0, EXAMINED_CHARS))
