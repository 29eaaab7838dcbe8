"""One rule file."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from omp.base.errors import OmpError
from omp.base.text import clean, one_line
from omp.workspace.search import globs
from omp.workspace.sources import frontmatter
from omp.workspace.sources.frontmatter import as_list
from omp.workspace.sources.inventory import Unused

if TYPE_CHECKING:
    import regex

MAX_PATTERN_CHARS = 4000
MAX_REPEATS = 20_000
LOOKAHEAD_CHARS = 200
INTERRUPTED_KINDS = {
    "always": ("text", "thinking", "tool"),
    "prose-only": ("text", "thinking"),
    "tool-only": ("tool",),
    "never": (),
}
PathTest = Callable[[str], object]


class _Header(Struct, frozen=True):
    description: str = ""
    always_apply: bool | None = None
    globs: str | list[str] = ""
    paths: str | list[str] = ""
    apply_to: str | list[str] = ""
    condition: str | int | list[str | int] = []
    ast_condition: Any = None
    scope: str | list[str] = ""
    interrupt_mode: str = "always"


class Condition(Struct, frozen=True):
    pattern: "regex.Pattern[str]"
    margin: int
    """How much text must follow a match before more of the stream can no longer undo it."""


class Scope(Struct, frozen=True):
    kind: str
    tool: str = ""
    path: PathTest | None = None

    def covers(self, kind: str, tool: str, path: str) -> bool:
        return (
            kind == self.kind
            and self.tool in ("", tool)
            and (not self.path or bool(path and self.path(path)))
        )


class Rule(Struct, frozen=True, eq=False):
    name: str
    path: Path
    body: str
    description: str
    trigger: Literal["stream", "always", "file", "request", "none"]
    globs: PathTest | None
    conditions: list[Condition]
    scopes: list[Scope]
    interrupts: tuple[str, ...]
    """The kinds of output in which a match stops the reply."""
    caveat: str = ""

    @property
    def text(self) -> str:
        return clean(f'<rule name="{self.name}">\n{self.body}\n</rule>')

    def concerns(self, path: str) -> bool:
        return not self.globs or bool(path and self.globs(path))

    def watches(self, kind: str, tool: str, path: str) -> bool:
        return any(scope.covers(kind, tool, path) for scope in self.scopes) and self.concerns(path)


def read(path: Path, name: str = "") -> Rule:
    header, body = frontmatter.read(path, _Header)
    if path.stem.lower() == "readme" and header == _Header():
        raise Unused("it describes its folder")
    try:
        return _rule(one_line(name or path.stem), path, header, body or header.description)
    except OmpError as error:
        raise OmpError(f"{path}: {error}") from None


def within(rule: Rule, folder: str, *, working_there: bool) -> Rule:
    """A rule that a subfolder of the project keeps, as it applies to that folder alone."""

    def test(path: str) -> bool:
        inner = path.removeprefix(f"{folder}/")
        return inner != path and (rule.concerns(inner) or rule.concerns(path))

    named = replace(rule, name=f"{folder}/{rule.name}")
    if working_there and not rule.globs:
        return named
    if rule.trigger == "stream":
        return replace(named, globs=test)
    if rule.trigger == "request":
        pointer = f"Read {rule.path} before work that it concerns: {one_line(rule.description, 200)}"
        return replace(named, trigger="file", globs=test, body=pointer)
    if rule.trigger == "always" and not working_there:
        return replace(named, trigger="file", globs=lambda path: path.startswith(f"{folder}/"))
    return replace(named, globs=test)


def _rule(name: str, path: Path, header: _Header, body: str) -> Rule:
    sources = header.condition if isinstance(header.condition, list) else [header.condition]
    conditions = [_condition(str(source)) for source in sources if source != ""]
    test = _path_test(as_list(header.globs) + as_list(header.paths) + as_list(header.apply_to))
    interrupts = INTERRUPTED_KINDS.get(header.interrupt_mode.lower())
    if not body:
        raise OmpError("it holds no rule.")
    if interrupts is None:
        raise OmpError(f"interruptMode must be one of {', '.join(INTERRUPTED_KINDS)}.")
    if header.ast_condition and not conditions:
        raise OmpError("astCondition is not supported. Give a regular expression as `condition`.")
    scopes = [_scope(word) for word in as_list(header.scope) or ("text", "tool")]
    trigger = "stream" if conditions else _plain_trigger(header, test is not None)
    caveat = "it is loaded without `astCondition`" if header.ast_condition else ""
    return Rule(name, path, body, header.description, trigger, test, conditions, scopes, interrupts, caveat)


def _plain_trigger(header: _Header, has_globs: bool) -> Literal["always", "file", "request", "none"]:
    if header.always_apply:
        return "always"
    if has_globs:
        return "file"
    if header.description:
        return "request"
    return "none" if header.always_apply is False else "always"


def _path_test(patterns: list[str]) -> PathTest | None:
    """A path passes if it fits some pattern and none of those that start with `!`."""
    if not patterns:
        return None
    wanted = [globs.matcher(pattern) for pattern in patterns if not pattern.startswith("!")]
    unwanted = [globs.matcher(pattern[1:]) for pattern in patterns if pattern.startswith("!")]

    def passes(path: str) -> bool:
        if any(test(path) for test in unwanted):
            return False
        return not wanted or any(test(path) for test in wanted)

    return passes


def _scope(word: str) -> Scope:
    match = re.fullmatch(r"(?i)(text|thinking)|tool(?::([\w.-]+))?(?:\((.+)\))?", word)
    if match is None:
        raise OmpError(f"the scope `{word}` is not text, thinking, tool, tool:NAME or tool:NAME(GLOB).")
    prose, tool, glob = match.groups("")
    return Scope(prose.lower() or "tool", tool.lower(), _path_test(as_list(glob)))


def _condition(source: str) -> Condition:
    import regex

    source = source.removesuffix("\n")  # a YAML block ends with one
    if len(source) > MAX_PATTERN_CHARS or _unrolled_size(source) > MAX_REPEATS:
        raise OmpError("the condition is too long, or repeats too much. Simplify it.")
    if "\b" in source:
        raise OmpError("in double quotes `\\b` is a backspace. Put the condition in single quotes.")
    try:
        pattern = regex.compile(source, regex.MULTILINE)
    except (regex.error, RecursionError, ValueError, KeyError) as error:
        raise OmpError(
            f"the condition `{one_line(source, 60)}` is not a regular expression: {error}."
        ) from None
    looks_at_next = re.search(r".\\[bBZ]|\$", source) is not None
    if "(?!" in source:
        return Condition(pattern, LOOKAHEAD_CHARS)
    return Condition(pattern, 1 if looks_at_next else 0)


def _unrolled_size(source: str) -> int:
    """An upper bound on the copies made by compiling `(a{999}){999}`, which no timeout covers."""
    copies_of_groups = 1
    copies_of_characters = 1
    for follows_group, digits in re.findall(r"([)}\s])?\{\s*(\d[\d\s]*)", source):
        times = int("".join(digits.split())) or 1
        if follows_group:
            copies_of_groups *= times
        else:
            copies_of_characters += times
    return copies_of_groups * copies_of_characters
