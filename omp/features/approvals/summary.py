"""What a command does in short, for a question and for what "always" then allows."""

import re

from omp.base.text import one_line
from omp.workspace.running.sandbox.confinement import Confinement
from omp.workspace.running.shell.parse import Part

# "Always" for these covers only the very same line: their arguments decide everything.
OPEN_ENDED = (
    r"(ba|z|da|fi)?sh|python[\d.]*|node|deno|bun|perl|ruby|php|awk|sed|eval|source|\.|find|ssh|scp|curl|wget|"
    r"rm|mv|cp|dd|ln|tee|chmod|chown|kill|npx|uvx?|git|docker|cd|cat|grep|rg|sort"
)


def where(confinement: Confinement) -> str:
    return "outside the sandbox" if confinement is Confinement.LEFT else "without a sandbox"


def quoted(part: Part) -> str:
    """The command itself stands above the question, so its start is enough."""
    words = [word.text for word in part.words] or [""]
    return f"`{one_line(_grantable_prefix(words) or words[0], 60)}`"


def pattern_for(part: Part) -> str:
    """What "always" would allow; empty if only the very same line can be."""
    prefix = _grantable_prefix([word.text for word in part.words])
    return "" if part.altered or not prefix or "*" in prefix else f"{prefix} *"


def _grantable_prefix(words: list[str]) -> str:
    """The start of a command that says what it does, such as `npm run test`; empty if none does."""
    first, second, third, *_ = [*words, "", "", ""]
    program = first.rpartition("/")[2]
    has_subcommand = re.fullmatch(r"[a-z][a-z-]*", second) and program not in ("touch", "mkdir", "echo")
    if second in ("run", "exec", "-m"):
        return f"{first} {second} {third}" if third and not third.startswith("-") else ""
    if re.fullmatch(OPEN_ENDED, program) and not (program == "git" and has_subcommand):
        return ""
    return f"{first} {second}" if has_subcommand else first
