"""A sandboxed command's text and output, searched for the paths that it named or stumbled over."""

import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from omp.base import paths
from omp.features.shell.sandboxing.gate import Running
from omp.workspace.running.sandbox.policy import Policy
from omp.workspace.running.shell.parse import parse

MAX_NAMED = 3
MAX_WORDS = 200
EDGE_CHARS = 4000
WORD = r"[\w.@+~$/{}-]+"

FORBIDDEN = r"permission denied|not permitted|\b(eacces|eperm)\b"
BUSY = r"resource busy|ebusy\b"
READ_ONLY = rf"read-only file system|erofs\b|{BUSY}"
MISSING = r"no such file|enoent|not found|not exist|can't open|cannot (find|open|access)|file exists"


class Evidence:
    def __init__(self, running: Running, policy: Policy, output: str, *, failed: bool) -> None:
        self.policy = policy
        self.waits = running.waits
        self.trace = running.trace
        self.launch = running.launch
        self.command = running.launch.command
        self.host = running.host
        self.failed = failed
        self.output = output
        if len(output) > 2 * EDGE_CHARS:
            self.output = f"{output[:EDGE_CHARS]}\n{output[-EDGE_CHARS:]}"

    @cached_property
    def programs(self) -> set[str]:
        if simple := re.fullmatch(r"([\w.-]+)( [\w ./-]*)?", self.command):  # it spares the parser
            return {simple[1]}
        return {os.path.basename(part.words[0].text) for part in parse(self.command).parts if part.words}

    @cached_property
    def command_words(self) -> list[str]:
        """Without the text of a here-document."""
        return re.findall(WORD, self.command.partition("<<")[0])[:MAX_WORDS]

    def lines(self, symptom: str) -> list[str]:
        if not re.search(symptom, self.output.lower()):
            return []
        return [line for line in self.output.split("\n") if re.search(symptom, line.lower())]

    def words_beside(self, symptom: str) -> list[str]:
        return [word for line in self.lines(symptom) for word in re.findall(WORD, line)][:MAX_WORDS]

    def located(self, word: str) -> str:
        expanded = re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: str(Path.home()), word)
        return os.path.normpath(os.path.join(self.policy.cwd, expanded))

    def shown(self, found: Iterable[str]) -> list[str]:
        """The few that are nearest the top, as a user would name them."""
        nearest = sorted(found, key=lambda path: (path.count("/"), path))[:MAX_NAMED]
        return [paths.display(Path(path), self.host.cwd).removesuffix("/.") for path in nearest]
