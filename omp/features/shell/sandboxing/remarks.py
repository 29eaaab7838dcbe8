"""What the sandbox did to a command, as far as its text and its output show."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from omp.base import paths
from omp.features.shell.sandboxing.evidence import BUSY, FORBIDDEN, MAX_NAMED, MISSING, READ_ONLY, Evidence
from omp.workspace.running.sandbox import preferences, temporary
from omp.workspace.running.sandbox.policy import is_within, is_within_any

NO_ROUTE = (
    r"network is unreachable|not resolve (host|proxy)|name resolution|dns error|"
    r"\b(enetunreach|eai_again|enotfound)\b"
)
NO_LOGIN = r"could not read username|unable to locate credentials|gh auth login|failed to sign|docker\.sock"
IMPATIENT = r"retry|retries|timed? ?out|deadline"
PORT_TAKEN = r"address already in use|eaddrinuse"
OWN_COMPLAINT = r"^\S+: .*: [\w -]+$|(EROFS: |Errno 30\] ).* '/"
"""As a shell tool, Node and Python word it, unlike a source file that has these words."""
LOOKS_AT_PROCESSES = (
    r"(?m)(^|[;&|(`]|\bxargs)\s*(ps|pgrep|pkill|pidof|killall|lsof|fuser|top|kill( -\w+)? \d+)(?=\s|$)"
)
LOADED_UNNAMED = r"\.env(\..*)?|\.dev\.vars|\.npmrc|\.yarnrc\.yml"
"""Libraries look for these by themselves, and many go on in silence if they cannot read one."""
READ_NOTHING = {"ls", "git", "echo", "printf", "stat", "find", "cd", "pwd", "true", "false", "exit"}
LOAD_NOTHING = READ_NOTHING | {
    *("cat", "head", "tail", "grep", "rg", "sed", "awk", "wc", "sort", "uniq", "cut", "tr", "tee", "diff"),
    *("mkdir", "touch", "rm", "mv", "ln", "chmod", "sleep", "seq", "test", "which", "curl", "jq", "kill"),
}


def secrets_wanted(seen: Evidence) -> list[str]:
    """The secret files that the command named, or complained of."""
    withheld = seen.trace.secrets
    if not withheld or seen.lines("adding files failed"):
        return []
    names = {name for word in seen.words_beside(f"{FORBIDDEN}|{READ_ONLY}") for name in word.split("/")}
    named = [word for word in seen.command_words if paths.is_secret(word.removeprefix("/"))]
    if named and seen.programs <= READ_NOTHING:
        named = []
    if not (named or names):
        return []
    located = {os.path.realpath(seen.located(word)) for word in named}
    return seen.shown(path for path in withheld if path in located or os.path.basename(path) in names)


def secrets_perhaps_wanted(seen: Evidence) -> list[str]:
    """The kernel does not tell who failed to open a file, so this goes by the kind of program."""
    withheld = seen.trace.secrets
    if not withheld or seen.programs <= LOAD_NOTHING:
        return []
    heeded = preferences.heeded_by(seen.programs)
    private = {os.path.realpath(path) for path in heeded}
    folders = (str(seen.host.project.root), *map(str, seen.host.options.added_folders))
    loaded = (path for path in withheld if re.fullmatch(LOADED_UNNAMED, os.path.basename(path)))
    return seen.shown(
        {*private.intersection(withheld), *(path for path in loaded if is_within_any(path, folders))}
    )


def lines(seen: Evidence) -> Iterator[str]:
    yield from _unseen_paths(seen)
    yield from _withheld_variables(seen)
    yield from _secrets_in_git(seen)
    if re.search(LOOKS_AT_PROCESSES, seen.command):
        yield "A sandboxed command sees only its own processes. The `job` tool lists and stops jobs."
    if _met_read_only(seen):
        yield _why_read_only(seen)
    for label, seconds in seen.waits.items():
        if seen.lines(IMPATIENT):
            yield f"The user took {seconds:.0f} s to allow {label}, and the connection was held until then."
    if not seen.failed:
        return
    if os.geteuid() == 0 and any(map(_is_another_users, map(seen.located, seen.words_beside(FORBIDDEN)))):
        yield "In the sandbox, root has no rights over other users' files. That takes `unconfined: true`."
    if seen.lines(NO_ROUTE):
        yield (
            "Only programs that heed HTTPS_PROXY reach other machines, which ssh and DNS do not. "
            "Use an https:// address, or else `unconfined: true`."
        )
    if seen.lines(NO_LOGIN):
        yield "The sandbox has none of the user's logins. If this needs one, use `unconfined: true`."
    if seen.lines(PORT_TAKEN):
        yield "A port that a program of the user's holds is taken in the sandbox too."


def as_needs(names: list[str]) -> str:
    listed = ", ".join(f'"{name}"' for name in names)
    return f"`needs: [{listed}]`"


def _secrets_in_git(seen: Evidence) -> Iterator[str]:
    changed = seen.trace.unseen_changes[:MAX_NAMED]
    if changed and re.search(r"\b(status|diff|add|commit|stash|checkout|restore|reset)\b", seen.command):
        yield (
            f"Git passed over the uncommitted changes in {', '.join(changed)}, which is unreadable here. "
            f"To take them in, add {as_needs(changed)}."
        )
    if seen.trace.secrets and seen.lines("adding files failed") and seen.lines(FORBIDDEN):
        yield (
            "Nothing was staged: that file holds secrets, so the sandbox keeps it unreadable. "
            "Add it to .gitignore, or name the other files."
        )


def _met_read_only(seen: Evidence) -> bool:
    complaints = seen.lines(READ_ONLY)
    if not seen.failed:  # a pipe may have hidden the failure
        return any(re.search(OWN_COMPLAINT, line) for line in complaints)
    is_silent = not seen.output.partition("[exit code")[0].strip()
    return bool(complaints) or (seen.launch.read_only and is_silent and "git" in seen.programs)


def _why_read_only(seen: Evidence) -> str:
    if seen.launch.read_only:
        return "This ran in a read-only sandbox, where only temporary files can be changed."
    complaints = seen.lines(READ_ONLY)
    busy = set(map(seen.located, seen.words_beside(BUSY))) - {seen.policy.cwd, "/"}
    if held := seen.shown(path for path in seen.trace.secrets if is_within_any(path, busy)):
        return (
            f"The sandbox holds secret files in place, with the folders above them: {', '.join(held)}. "
            f"To ask the user, send the command again with {as_needs([f'write:{name}' for name in held])}."
        )
    if all("remove .omp/" in line for line in complaints):
        return "The sandbox guards .omp, so that was left. All else was done."
    if any(".claude" in line for line in complaints):
        return "The sandbox guards .claude, whose rules and hooks bind you. That takes `unconfined: true`."
    if not any(re.search(r"\.git\b|\.omp\b|\brefs?\b|HEAD", line) for line in complaints):
        advice = (
            "The sandbox lets commands change only the project and temporary files. To ask for a path that "
            f"exists, send the command again with {as_needs(['write:PATH'])}; for more, `unconfined: true`."
        )
        if any(map(_is_new_in_home, seen.words_beside(READ_ONLY))):
            advice += " A program that only keeps its own files at home runs with `HOME=$(mktemp -d)`."
        return advice
    return (
        "The sandbox guards .omp, git's hooks, and any inner repository that the command does not name with "
        "`cd` or `git -C`. For those, `unconfined: true`."
    )


def _is_new_in_home(path: str) -> bool:
    """A hidden file or folder that does not exist yet, and so cannot be granted."""
    return path.startswith(f"{Path.home()}/.") and not os.path.lexists(path)


def _unseen_paths(seen: Evidence) -> Iterator[str]:
    """The sandbox says "No such file" of much that is there."""
    words = seen.command_words
    if "cd" in words:  # there is no telling where `..` led
        words = [word for word in words if not word.startswith("..") or seen.lines(MISSING)]
    if seen.failed:
        words = [*words, *seen.words_beside(f"{MISSING}|{FORBIDDEN}")]
    outward = {
        word for word in words if word.startswith(("/", "~", "$HOME", "${HOME}", "..")) and word.strip("/")
    }
    suspects = set(map(seen.located, outward))
    if seen.lines(MISSING):  # a path within the project may be a link that leads out
        suspects.update(filter(None, (_behind_first_link(seen.located(word)) for word in {*words} - outward)))
    if unseen := seen.shown(path for path in suspects if _is_unseen(path, seen)):
        too_wide = Path.home().is_relative_to(seen.host.cwd / os.path.expanduser(unseen[0]))
        example = [f"{unseen[0]}/NAME"] if too_wide else unseen[:1]
        yield (
            f"The sandbox hides {', '.join(unseen)}, whatever the command says of it. "
            f"If it matters, send the command again with {as_needs(example)}."
        )


def _behind_first_link(path: str) -> str | None:
    steps = (*reversed(Path(path).parents), Path(path))
    return next((os.path.realpath(step) for step in steps if os.path.islink(step)), None)


def _is_unseen(path: str, seen: Evidence) -> bool:
    policy = seen.policy
    if (
        path in ("/", "/tmp", "/var/tmp")
        or is_within_any(path, ("/dev", "/proc"))
        or not os.access(path, os.R_OK)
    ):
        return False
    real = os.path.realpath(path)
    if real in seen.trace.secrets:
        return False  # it has a remark of its own
    if policy.shows(path) or policy.shows(real):
        return real in policy.hidden
    if is_within(path, "/tmp") and not temporary.is_foreign(path.split("/")[2]):
        return False
    return not any(each.path == each.source == path for each in policy.substitutes)


def _withheld_variables(seen: Evidence) -> Iterator[str]:
    if not seen.trace.withheld_variables:
        return
    named = set(re.findall(r"\$\{?(\w+)", seen.command))
    if seen.failed:
        named.update(re.findall(r"\w+", seen.output))
    if names := sorted(named.intersection(seen.trace.withheld_variables))[:MAX_NAMED]:
        yield (
            f"The sandbox withholds the user's {', '.join(names)}. "
            f"If it matters, send the command again with {as_needs([f'${name}' for name in names])}."
        )


def _is_another_users(path: str) -> bool:
    return os.path.exists(path) and os.stat(path).st_uid != os.geteuid()
