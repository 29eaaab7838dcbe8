"""Splitting a command line into the simple commands that it would run."""

import re
import sys
from functools import cache, lru_cache

import tree_sitter_bash
from msgspec import Struct
from tree_sitter import Language, Node, Parser

MAX_COMMAND_CHARS = 20_000
_SEQUENCES = {"program", "list", "pipeline", "redirected_statement", "negated_command"}
_HARMLESS_TARGETS = {"/dev/null", "/dev/stdout", "/dev/stderr"}
_HARMLESS_VARIABLES = r"LANG|LC_[A-Z]+|TZ|NO_COLOR|CI|TERM|COLUMNS"
_TRANSPARENT_WRAPPERS = {"command", "env", "time", "nice", "timeout"}
# Each with its options that take a value.
_WRAPPERS = {
    **dict.fromkeys(("command", "builtin", "nohup"), ""),
    "env": "-u -C --unset --chdir",
    "exec": "-a",
    "nice": "-n",
    "stdbuf": "-i -o -e",
    "sudo": "-u -g -h -p -C -D -R -T -U --user --group",
    "time": "-f -o",
    "timeout": "-s -k --signal --kill-after",
    "xargs": "-I -n -P -d -a -E -L -s",
}
_DURATION = r"\d[\d.]*[smhd]?"
_DOCUMENT = (
    r"""(?P<option>[\w=-]*)"\$\( *cat +<<-? *(?P<quote>['"]?)(?P<end>\w+)(?P=quote) *\n"""
    r"""(?P<body>.*)\n(?P=end)(\n[ \t\n]*)?\)\""""
)


class Word(Struct, frozen=True):
    text: str
    is_pattern: bool = False
    """The shell will expand `*`, `?`, `[` or a leading `~` in it."""
    is_dynamic: bool = False
    """Its value depends on a variable or a command, and `text` is how it was written."""


class Part(Struct, frozen=True):
    """One program with its arguments, seen through assignments and wrappers."""

    words: tuple[Word, ...]
    altered: bool = False
    """A variable or a wrapper may change what it does."""
    wrappers: tuple[str, ...] = ()
    """The words that stood before these, such as `sudo -E`."""

    @property
    def line(self) -> str:
        return " ".join(word.text for word in self.words)


class Script(Struct):
    parts: list[Part] = []
    """Includes those inside substitutions, loops and subshells."""
    reads: list[Word] = []
    writes: list[Word] = []
    """The files of redirections."""
    understood: bool = True
    """False if the text does anything that the fields above do not tell."""
    is_broken: bool = False
    """It is too long or has a syntax error, so even `parts` may be incomplete."""


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def _tree(source: bytes) -> Node:
    # The grammar's scanner can crash the process on a character beyond ASCII, so it is shown none.
    return _parser().parse(re.sub(rb"[\x80-\xff]", b".", source)).root_node


@lru_cache(maxsize=16)
def parse(command: str) -> Script:
    """Several features look at each command and share the result, so none may change it."""
    if len(command) > MAX_COMMAND_CHARS:
        return Script(understood=False, is_broken=True)
    source = command.encode(errors="replace")
    root = _tree(source)
    script = Script(understood=not root.has_error, is_broken=root.has_error)
    outside_documents = bytearray(source)
    pending = [(root, False)]  # a node within a command is judged with it, by `_word`
    while pending:
        node, in_command = pending.pop()
        if in_command and _quoted_document(node, source) is not None:
            outside_documents[node.start_byte : node.end_byte] = b"." * (node.end_byte - node.start_byte)
            continue
        if node.type == "command":
            _add_command(node, source, script)
        elif node.type == "file_redirect":
            _add_redirect(node, source, script)
        elif node.type == "comment":
            script.understood &= node.start_byte == 0 or source[node.start_byte - 1] in b" \t\n"
        elif node.type not in _SEQUENCES and not in_command:
            script.understood = False
        in_command = node.type not in _SEQUENCES and (in_command or node.type in ("command", "file_redirect"))
        pending += ((child, in_command) for child in reversed(node.named_children))
    script.understood &= bool(script.parts) and not _has_odd_spacing(outside_documents.decode())
    return script


def pipelines(command: str) -> list[list[Script]]:
    """The stages of each pipeline, with one part each. It skips substitutions, so it proves nothing safe."""
    source = command[:MAX_COMMAND_CHARS].encode(errors="replace")
    found: list[list[Script]] = []
    is_piped = False
    pending = [_tree(source)]
    while pending:
        node = pending.pop()
        if node.type == "command":
            if not is_piped:
                found.append([])
            found[-1].append(Script())
            _add_command(node, source, found[-1][-1])
            is_piped = False
        elif node.type == "file_redirect" and found:
            _add_redirect(node, source, found[-1][-1])
        elif node.type in ("|", "|&"):
            is_piped = bool(found)
        elif node.type != "command_substitution":
            pending += reversed(node.children)
    return found


def _has_odd_spacing(text: str) -> bool:
    """The grammar takes other white space, and a backslash before it, for separators; bash does not."""
    text = re.sub(r"(?<=[^\s\\] )\\\n(?= *-)", "", text)  # both agree on a line that goes on with an option
    return re.search(r"[^\S \t\n]|[\x00-\x08\x0e-\x1f\ufeff\u200b\u2060]|\\\s", text) is not None


def _add_command(node: Node, source: bytes, script: Script) -> None:
    words = []
    altered = False
    for child in node.named_children:
        if child.type == "variable_assignment":
            name, _, value = _text(child, source).partition("=")
            altered |= not re.fullmatch(_HARMLESS_VARIABLES, name)
            script.understood &= re.fullmatch(r"[\w.:/,=+-]*", value) is not None
        elif child.type != "file_redirect":
            words.append(_word(child, source, script))
    script.understood &= len(node.children) == len(node.named_children) and bool(words)
    written = [word.text for word in words]
    while len(words) > 1 and words[0].text.rpartition("/")[2] in _WRAPPERS:
        wrapper = words.pop(0).text
        altered |= wrapper not in _TRANSPARENT_WRAPPERS
        if wrapper == "timeout" and re.fullmatch(_DURATION, words[0].text):
            del words[0]
        while words and re.fullmatch(rf"-.*|\w+=.*|{_DURATION}", words[0].text, re.DOTALL):
            altered = True
            option = words.pop(0).text
            if option in _WRAPPERS[wrapper.rpartition("/")[2]].split():
                del words[:1]
    script.parts.append(Part(tuple(words), altered, tuple(written[: len(written) - len(words)])))


def _add_redirect(node: Node, source: bytes, script: Script) -> None:
    operator = next((child.type for child in node.children if not child.is_named), "")
    targets = [_word(child, source, script) for child in node.children_by_field_name("destination")]
    # The grammar and bash disagree on where a descriptor starts, as in `0<a` and `-1>a`.
    glued = source[: node.start_byte].rpartition(b" ")[2] + _text(node, source).encode()
    script.understood &= re.match(rb"0+[<>]|-\d+[<>]", glued) is None
    if len(targets) != 1:  # the grammar counts arguments after a redirection among its targets
        script.understood = False
    elif operator in (">&", "<&") and targets[0].text.isdigit():
        pass
    elif targets[0].text not in _HARMLESS_TARGETS:
        files = script.reads if operator == "<" else script.writes
        files.append(targets[0])


def _word(node: Node, source: bytes, script: Script) -> Word:
    """A word's value, if the text alone tells it."""
    if (document := _quoted_document(node, source)) is not None:
        _check_end(node, script)
        return Word(document)
    text = _text(node, source)
    pieces = []
    is_pattern = False
    for match in re.finditer(
        r"""'([^']*)'|"((?:[^"\\$`]|\\[^\n]|\$(?="))*)"|\\(.)|([^\s'"\\$`{}()<>|&;]+)|(.)""",
        text,
        re.DOTALL,
    ):
        single, double, escaped, bare, unknown = match.groups()
        if unknown:
            script.understood = False
            return Word(text, is_dynamic=True)
        is_pattern |= bool(bare and re.search(r"[*?\[]", bare)) or (match.start() == 0 and text[0] == "~")
        pieces.append(single or escaped or bare or re.sub(r'\\([\\$`"])', r"\1", double or ""))
    _check_end(node, script)
    return Word("".join(pieces), is_pattern)


def _check_end(word: Node, script: Script) -> None:
    """Where the grammar splits what bash joins, as in `a"b"c`, the pieces would be judged apart."""
    following = word.next_sibling if script.understood else None  # slow to find in a deep tree
    if following and following.is_named and following.start_byte == word.end_byte:
        script.understood &= following.type == "file_redirect"


def _quoted_document(node: Node, source: bytes) -> str | None:
    """The text of `"$(cat <<'EOF' ... EOF)"`, which is how models write a commit's message."""
    if node.type not in ("string", "concatenation") or not source.endswith(b')"', 0, node.end_byte):
        return None
    match = re.fullmatch(_DOCUMENT, _text(node, source), re.DOTALL)
    if match is None or re.search(rf"(?m)^\s*{match['end']}", match["body"]):
        return None
    if not match["quote"] and re.search(r"[$`\\]", match["body"]):
        return None
    # The bash of macOS ends the substitution at a parenthesis, even inside the document.
    if sys.platform == "darwin" and re.search(r'(?s)\).*["$`]', match["body"]):
        return None
    return match["option"] + match["body"]


def _text(node: Node, source: bytes) -> str:
    return source[node.start_byte : node.end_byte].decode(errors="replace")
