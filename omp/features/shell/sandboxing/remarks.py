"""What the sandbox did to a command, as far as its text and its output show."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from omp.base import paths
from omp.features.shell.sandboxing.gate import Running
from omp.features.shell.sandboxing.needs import has_repository
from omp.workspace.running.sandbox import preferences, temporary
from omp.workspace.running.sandbox.policy import Policy, is_within, is_within_any
from omp.workspace.running.shell.parse import parse

MAX_NAMED = 3
MAX_PATHS = 200
EDGE_CHARS = 4000
WORD = r"[\w.@+~$/{}-]+"
DENIED = r"(?i)permission denied|not permitted|EACCES|EPERM|resource busy|EBUSY|read-only file system"
MISSING = r"(?i)no such file|ENOENT|not found|not exist|can't open|cannot (find|open|access)"
READ_ONLY = r"(?i)read-only file system|EROFS|resource busy|EBUSY"
BUSY = r"(?i)resource busy|EBUSY"
NO_ROUTE = r"(?i)network is unreachable|ENETUNREACH|not resolve|name resolution|EAI_AGAIN|ENOTFOUND|dns error"
LOOKS_AT_PROCESSES = (
    r"(?m)(^|[;&|(`]|\bxargs)\s*(ps|pgrep|pkill|pidof|killall|lsof|fuser|top|kill( -\w+)? \d+)(?=\s|$)"
)
PORT_TAKEN = r"(?i)address already in use|EADDRINUSE"
LOADED_UNNAMED = r"\.env(\..*)?|\.dev\.vars|\.npmrc|\.yarnrc\.yml"
"""Libraries look for these by themselves, and many go on in silence if they cannot read one."""
READ_NOTHING = frozenset(
    {"ls", "git", "echo", "printf", "stat", "find", "cd", "pwd", "true", "false", "exit"}
)
LOAD_NOTHING = READ_NOTHING | {
    *("cat", "head", "tail", "grep", "rg", "sed", "awk", "wc", "sort", "uniq", "cut", "tr", "tee", "diff"),
    *("mkdir", "touch", "rm", "mv", "ln", "chmod", "sleep", "seq", "test", "which", "curl", "jq", "kill"),
}


class Remarks:
    def __init__(self, running: Running, policy: Policy, output: str) -> None:
        self._running = running
        self._policy = policy
        self._command = running.launch.command
        self._cwd = running.host.cwd
        self._output = (
            output if len(output) < 2 * EDGE_CHARS else f"{output[:EDGE_CHARS]}\n{output[-EDGE_CHARS:]}"
        )

    def secrets_missed(self) -> tuple[list[str], bool]:
        """The secret files that the command went without, and whether it surely wanted them."""
        withheld = self._running.trace.secrets
        if not withheld:
            return [], False
        programs = {os.path.basename(part.words[0].text) for part in parse(self._command).parts if part.words}
        words = self._words_on_lines(DENIED)
        if not programs <= READ_NOTHING:
            words += re.findall(WORD, self._command)
        secret_words = [word for word in words if paths.is_secret(word.removeprefix("/"))]
        located = {os.path.realpath(self._located(word)) for word in secret_words[:MAX_PATHS]}
        names = {os.path.basename(word) for word in self._words_on_lines(DENIED)}
        if named := [path for path in withheld if path in located or os.path.basename(path) in names]:
            return self._shown(named), True
        if heeded := [path for path in withheld if preferences.is_heeded(path, programs)]:
            return self._shown(heeded), False
        if programs <= LOAD_NOTHING:
            return [], False
        return self._shown(
            [path for path in withheld if re.fullmatch(LOADED_UNNAMED, os.path.basename(path))]
        ), False

    def lines(self, *, failed: bool) -> Iterator[str]:
        yield from self._unseen_paths(failed)
        yield from self._withheld_variables(failed)
        yield from self._unseen_changes()
        if re.search(LOOKS_AT_PROCESSES, self._command):
            yield "A sandboxed command sees only its own processes. The `job` tool lists and stops jobs."
        if (re.search(READ_ONLY, self._output) and (failed or self._complains(READ_ONLY))) or (failed and self._running.launch.read_only and not self._output.partition("[exit")[0].strip()):
            yield self._why_read_only()
        if failed and os.geteuid() == 0 and self._others_files():
            yield "In the sandbox, root has no rights over other users' files. That takes `unconfined: true`."
        if failed and re.search(NO_ROUTE, self._output):
            yield (
                "Only programs that heed HTTPS_PROXY reach other machines, which ssh and DNS do not. "
                "Use an https:// address, or else `unconfined: true`."
            )
        if failed and re.search(PORT_TAKEN, self._output):
            yield "A port that a program of the user's holds is taken in the sandbox too."

    def _unseen_changes(self) -> Iterator[str]:
        files = self._running.trace.unseen_changes[:MAX_NAMED]
        if files and re.search(r"\b(status|diff|add|commit|stash|checkout|restore|reset)\b", self._command):
            listed = ", ".join(f'"{name}"' for name in files)
            yield (
                f"Git passed over the uncommitted changes in {', '.join(files)}, which is unreadable here. "
                f"To take them in, add `needs: [{listed}]`."
            )

    def _held_in_place(self) -> list[str]:
        """The guarded things within the folders that could not be moved or removed."""
        trace = self._running.trace
        folders = {self._located(word) for word in self._words_on_lines(BUSY)[:MAX_PATHS]} - {
            self._policy.cwd
        }
        return self._shown([path for path in trace.secrets if is_within_any(path, folders)])

    def _others_files(self) -> bool:
        named = map(self._located, self._words_on_lines("(?i)permission denied|not permitted")[:MAX_PATHS])
        return any(os.path.exists(path) and os.stat(path).st_uid != 0 for path in named)

    def _complains(self, symptom: str) -> bool:
        """As `program: path: Read-only file system` does, and a source file with these words does not."""
        return any(re.match(r"\S+: .*: [\w -]+$", line) for line in self._lines(symptom))

    def _why_read_only(self) -> str:
        if self._running.launch.read_only:
            return "This ran in a read-only sandbox, where only /tmp can be changed."
        if held := self._held_in_place():
            return (
                f"The sandbox holds secret files in place, with the folders above them: {', '.join(held)}. "
                "To move or remove those, use `unconfined: true`."
            )
        if all("remove .omp/" in line for line in self._lines(READ_ONLY)):
            return "The sandbox guards .omp, so that was left. All else was done."
        if not has_repository(self._running.host.project.root) and ".git" in self._output:
            return (
                "The sandbox lets no command make the project a repository. Use `unconfined: true` for that."
            )
        if any(re.search(r"\.git\b|\.omp\b|\brefs?\b|HEAD", line) for line in self._lines(READ_ONLY)):
            return (
                "The sandbox guards .git and .omp. Staging works, and so do git commit, fetch, switch, "
                "merge and stash when the command itself names them. For more, use `unconfined: true`."
            )
        return (
            "The sandbox lets commands change only the project and temporary files. To ask for a "
            'path that exists, send the command again with `needs: ["write:PATH"]`; for anything else, '
            "with `unconfined: true`."
        )

    def _unseen_paths(self, failed: bool) -> Iterator[str]:
        """The sandbox says "No such file" of much that is there."""
        words = re.findall(WORD, self._command.partition("<<")[0])
        if failed:
            words += self._words_on_lines(f"{MISSING}|{DENIED[4:]}")
        outward = dict.fromkeys(
            word for word in words if word.startswith(("/", "~", "$HOME", "${HOME}", ".."))
        )
        located = dict.fromkeys(self._located(word) for word in [*outward][:MAX_PATHS] if word.strip("/"))
        if self._lines(f"{MISSING}|file exists"):  # a path within the project may be a link that leads out
            inward = (self._located(word) for word in words[:MAX_PATHS] if word not in outward)
            located |= dict.fromkeys(self._link_on_the_way(path) for path in inward)
        if unseen := self._shown([path for path in located if self._is_unseen(path)]):
            yield (
                f"The sandbox hides {', '.join(unseen)}, whatever the command says of it. "
                f'If it matters, send the command again with `needs: ["{unseen[0]}"]`.'
            )

    def _link_on_the_way(self, path: str) -> str:
        """Where the first link in a path leads, or else the root folder, which is never remarked on."""
        steps = (*reversed(Path(path).parents), Path(path))
        return next((os.path.realpath(step) for step in steps if os.path.islink(step)), "/")

    def _is_unseen(self, path: str) -> bool:
        policy = self._policy
        if (
            is_within_any(path, ("/dev", "/proc"))
            or path in ("/", "/tmp", "/var/tmp")
            or not os.path.exists(path)
        ):
            return False
        real = os.path.realpath(path)
        if policy.shows(path) or policy.shows(real):
            return real in policy.hidden and real not in self._running.trace.secrets
        if is_within(path, "/tmp") and not temporary.is_foreign(path.split("/")[2]):
            return False
        return not any(each.path == each.source == path for each in policy.substitutes)

    def _withheld_variables(self, failed: bool) -> Iterator[str]:
        named = set(re.findall(r"\$\{?(\w+)", self._command))
        if failed:
            named.update(re.findall(r"\w+", self._output))
        if names := sorted(named.intersection(self._running.trace.withheld_variables))[:MAX_NAMED]:
            yield (
                f"The sandbox withholds the user's {', '.join(names)}. "
                f'If it matters, send the command again with `needs: ["${names[0]}"]`.'
            )

    def _lines(self, symptom: str) -> list[str]:
        if not re.search(symptom, self._output):
            return []
        return [line for line in self._output.split("\n") if re.search(symptom, line)]

    def _words_on_lines(self, symptom: str) -> list[str]:
        return [word for line in self._lines(symptom) for word in re.findall(WORD, line)]

    def _located(self, word: str) -> str:
        expanded = re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: str(Path.home()), word)
        return os.path.normpath(os.path.join(self._policy.cwd, expanded))

    def _shown(self, found: list[str]) -> list[str]:
        nearest = sorted(found, key=lambda path: (path.count("/"), path))[:MAX_NAMED]
        return [paths.display(Path(path), self._cwd).removesuffix("/.") for path in nearest]
