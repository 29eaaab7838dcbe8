"""Pairing a command that failed with the one that then worked, from exit codes alone."""

import os
import re

from msgspec import Struct

from omp.base.ids import now_iso
from omp.base.text import cut_off, one_line
from omp.features.memory.item import Item
from omp.features.memory.wording import has_words, plain_words

SOURCE = "commands"
COMMAND_CHARACTERS = 400
ERROR_LINES = 3
READ_CHARACTERS = 6000
PATIENCE = 12  # commands; what works later than that is another matter
SHOWN_STEPS = 4
_ERROR = (
    r"(?i)error|fail|fatal|exception|not found|no such|cannot|can't|denied|missing|refused|unknown|invalid"
)
_NO_SUCH_COMMAND = (
    r"(?i)command not found|: not found|no rule to make|no targets|missing script"
    r"|(unknown|no such) (sub)?command"
)
_HUNK = r"(?m)^@@ .*\n(?:[-+ ].*\n)*"
_LOOKING = frozenset(
    """[ cat cd diff echo false file find grep head less ls printenv ps pwd rg sed sleep stat tail test tree
    true type wc which""".split()  # noqa: SIM905
)
_FIX = r"(?s)`(.*?)` failed(?:: (.*?))?\n"


class Failure(Struct, frozen=True):
    command: str
    error: str

    @classmethod
    def of(cls, command: str, output: str) -> "Failure":
        printed = output[-READ_CHARACTERS:].rsplit("[exit code", 1)[0]
        printed = re.sub(_HUNK, "", printed)  # a diff shows code, whose words say nothing of the cause
        lines = [one_line(line, 160) for line in printed.split("\n") if has_words(line)]
        telling = [line for line in lines if re.search(_ERROR, line)] or lines
        return cls(_brief(command), " | ".join(list(dict.fromkeys(telling))[-ERROR_LINES:]))

    @property
    def gist(self) -> str:
        """The error and the programs that ran. Paths and options would match anything about the project."""
        said = [self.error]
        for program, *arguments in _steps(self.command):
            if program not in _LOOKING:
                said += [
                    os.path.basename(program),
                    *(each for each in arguments[:2] if re.fullmatch(r"\w[\w.:-]*", each)),
                ]
        return " ".join(said)

    def is_like(self, other: "Failure") -> bool:
        """Times, counts and line numbers differ from one run to the next."""
        mine = _signature(self.error)
        theirs = _signature(other.error)
        is_same_command = self.command == other.command
        if not mine or not theirs:
            return is_same_command and mine == theirs
        share = len(mine & theirs) / len(mine | theirs)
        return share >= (0.6 if is_same_command or _kinship(self.command, other.command) else 0.8)

    def calls_for(self, other: str) -> bool:
        """Whether an unrelated command may stand in: this one does not exist, or its error names that."""
        program = os.path.basename(other.split()[0])
        is_named = program in re.findall(r"[\w.-]+", self.error)
        return program != "git" and (is_named or bool(re.search(_NO_SUCH_COMMAND, self.error)))

    def is_fixed_by(self, item: Item) -> bool:
        found = re.match(_FIX, item.text)
        return found is not None and self.is_like(Failure(found[1], found[2] or ""))


class _Open(Struct):
    failure: Failure
    worked: list[str] = []
    changed: list[str] = []
    age: int = 0


class Pairing:
    def __init__(self) -> None:
        self._open: list[_Open] = []
        self._fixes: list[Item] = []
        self._refused: set[str] = set()

    def failed(self, failure: Failure) -> None:
        """What was tried since it last failed was not the fix."""
        self._open = [each for each in self._open if each.failure.command != failure.command]
        if not _only_looks(failure.command) and failure.command not in self._refused:
            self._open.append(_Open(failure))

    def refused(self, command: str) -> None:
        """The sandbox was the cause. A grant is the fix, whichever command works next."""
        self._refused.add(_brief(command))
        self._open = [each for each in self._open if each.failure.command not in self._refused]

    def changed(self, paths: list[str]) -> None:
        for each in self._open:
            each.changed += paths

    def worked(self, command: str) -> None:
        command = _brief(command)
        for each in list(self._open):
            each.age += 1
            if command == each.failure.command:
                self._open.remove(each)
                self._after_repair(each)
            elif each.age <= PATIENCE and not _only_looks(command):
                each.worked.append(command)

    def take(self, *, run_ended: bool) -> list[Item]:
        """While a run goes on, the failed command itself may yet work, which tells the most."""
        for each in list(self._open) if run_ended else ():
            if self._by_another_command(each) or each.age > PATIENCE:
                self._open.remove(each)
        fixes = self._fixes
        self._fixes = []
        return fixes

    def _after_repair(self, case: _Open) -> None:
        steps = [f"`{command}`" for command in list(dict.fromkeys(case.worked))[-SHOWN_STEPS:]]
        if case.changed:
            steps.append(f"changes to {', '.join(list(dict.fromkeys(case.changed))[-SHOWN_STEPS:])}")
        if steps:
            self._add(case.failure, f"It worked after: {'; '.join(steps)}")

    def _by_another_command(self, case: _Open) -> bool:
        failed = case.failure.command
        others = [command for command in case.worked if not _is_other_target(failed, command)]
        best = max(others, key=lambda command: _kinship(failed, command), default="")
        if best and _kinship(failed, best):
            self._add(case.failure, f"Then this worked: `{best}`")
        elif others and not case.changed and case.failure.calls_for(others[0]):
            self._add(case.failure, f"The next command that worked: `{others[0]}`")
        else:
            return False
        return True

    def _add(self, failure: Failure, remedy: str) -> None:
        cause = f": {failure.error}" if failure.error else ""
        self._fixes.append(
            Item(f"`{failure.command}` failed{cause}\n{remedy}", SOURCE, now_iso(), kind="fix")
        )


def _brief(command: str) -> str:
    return cut_off(" ".join(command.split()), COMMAND_CHARACTERS)


def _signature(error: str) -> set[str]:
    return {word for word in plain_words(error) if word.isalpha()}


def _kinship(failed: str, other: str) -> float:
    """The share of the failed command's words that the other has, or nothing if it is small."""
    mine = set(plain_words(re.sub(r"^cd \S+ && ", "", failed)))
    share = len(mine.intersection(plain_words(other))) / (len(mine) or 1)
    return share if share >= 1 / 3 else 0


def _is_other_target(failed: str, other: str) -> bool:
    """`pytest b.py` does not mend `pytest a.py`."""
    *start, target = failed.split() or [""]
    *other_start, other_target = other.split() or [""]
    is_test = all(
        re.search(r"(?:test|spec).*[./]|[./].*(?:test|spec)", each) for each in (target, other_target)
    )
    return bool(start) and start == other_start and is_test


def _steps(command: str) -> list[list[str]]:
    return [step.split() for step in re.split(r"&&|\|\||[;|]", command) if step.strip()]


def _only_looks(command: str) -> bool:
    is_writing = re.search(r"(?<![2&])>(?! ?/dev/null|&)| -i\b", command)
    return not is_writing and all(
        step[0] in _LOOKING or step[:2] in (["git", "status"], ["git", "diff"], ["git", "log"])
        for step in _steps(command)
    )
