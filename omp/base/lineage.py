"""Which checkouts are the same repository, and so share sessions and memory.

Anyone can fork a public history, so a common commit alone proves nothing. Trust and approvals never use this.
"""

import os
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from omp.base import checkout, executables, jsonio
from omp.base.paths import home

KINDS = ("sessions", "memories", "recent")
"""The state that follows a repository."""
GIT_SECONDS = 5


class Known(Struct, frozen=True, omit_defaults=True):
    """A checkout as omp last saw it."""

    stamp: tuple[int, int]
    remote: str = ""
    commits: tuple[str, ...] = ()
    began_here: bool = False
    key: str = ""


class _Registry(Struct):
    checkouts: dict[str, Known] = {}
    """By path."""
    displaced: dict[str, Known] = {}
    """Those whose path another repository took, by a name of their own. They may turn up elsewhere."""

    def every(self) -> list[tuple[str, Known]]:
        return [*self.checkouts.items(), *self.displaced.items()]


def path_key(folder: Path, salt: str = "") -> str:
    """A folder name for state: readable, yet distinct for namesakes."""
    name = re.sub(r"[^A-Za-z0-9_.]+", "-", folder.name)[:40].strip(".-") or "root"
    return f"{name}-{sha256(os.fsencode(f'{folder}{salt}')).hexdigest()[:12]}"


def key_for(folder: Path, common: Path | None) -> str:
    """The name of the state folders for a main checkout, or for a folder outside git."""
    registry = jsonio.read_state(_file(), _Registry)
    if common is None or not common.is_dir():
        return _unclaimed_key(folder, registry)
    now = _look(folder, common)
    known = registry.checkouts.get(_name(folder))
    if known and known == _updated(known, now):
        return known.key
    key = ""
    with suppress(OSError), jsonio.changing_state(_file(), _Registry) as current:
        key = _register(folder, common, now, current)
    return key or _register(folder, common, now, registry)  # state that is read-only can still be read


def _register(folder: Path, common: Path, now: Known, registry: _Registry) -> str:
    known = _take_own_record(folder, now, registry)
    if known and _holds_state(known.key):
        key = known.key
    else:
        own = known.key if known else _unclaimed_key(folder, registry)
        # Released versions kept state by path alone. It belongs to whatever is at that path first.
        key = own if _holds_state(own) else _relative(common, now, registry) or own
    registry.checkouts[_name(folder)] = replace(_updated(known or now, now), key=key)
    return key


def _take_own_record(folder: Path, now: Known, registry: _Registry) -> Known | None:
    """Find this very checkout, here or where it was before a move."""
    made = now.stamp[1]
    if here := registry.checkouts.pop(_name(folder), None):
        # A time in whole seconds comes from an image or an archive, and many repositories may have it.
        is_other = not made % 10**9 and here.commits and now.commits and not {*here.commits} & {*now.commits}
        if (here.stamp == now.stamp or (made and here.stamp[1] == made)) and not is_other:
            return here
        registry.displaced[f"{_name(folder)}\n{here.stamp}"] = here
    for records in (registry.checkouts, registry.displaced):
        for name, known in records.items():
            # A move to another disk keeps the time alone.
            is_alike = known.stamp == now.stamp or (made % 10**9 and known.stamp[1] == made)
            if made and is_alike and _where_it_was(name, known) is None:
                return records.pop(name)
    return None


def _relative(common: Path, now: Known, registry: _Registry) -> str:
    """The key of a checkout that this one is a clone or a copy of."""
    source = Path(now.remote)
    if source.is_absolute() and now.remote not in registry.checkouts and (source / ".git/HEAD").is_file():
        seen = _look(source, source / ".git")
        if _holds_state(key := _unclaimed_key(source, registry)):  # from a released version
            registry.checkouts[now.remote] = replace(seen, key=key)
    others = [(name.partition("\n")[0], _refreshed(name, known)) for name, known in registry.every()]
    is_credible = not checkout.was_unpacked(common)
    candidates = []
    for path, known in reversed(others):
        is_clone = is_credible and bool(now.remote) and now.remote in (known.remote, path)
        # Only someone who got it from the user has a history that was never published.
        is_private = known.began_here and not known.remote and (source.is_absolute() or not now.remote)
        if (is_clone or is_private or known.stamp[1] == now.stamp[1] != 0) and _holds_state(known.key):
            candidates.append((known, is_clone))
    present = _commits_in(common, {commit for known, _ in candidates for commit in known.commits})
    is_shallow = (common / "shallow").exists()
    for known, is_clone in candidates:
        if present.intersection(known.commits) or (is_clone and (is_shallow or not known.commits)):
            return known.key
    return ""


def _look(folder: Path, common: Path) -> Known:
    commits, began_here = checkout.first_commits(common)
    return Known(checkout.stamp(common), _name(checkout.remote(common, folder)), tuple(commits), began_here)


def _updated(known: Known, now: Known) -> Known:
    """Commits are only added, because git prunes its log."""
    commits = tuple(dict.fromkeys(known.commits + now.commits))[: checkout.FIRST_COMMITS]
    return Known(now.stamp, now.remote, commits, known.began_here or now.began_here, known.key)


def _refreshed(name: str, known: Known) -> Known:
    """It may have gained a commit or a remote since omp last ran there."""
    common = _where_it_was(name, known)
    return _updated(known, _look(Path(name), common)) if common else known


def _where_it_was(name: str, known: Known) -> Path | None:
    """Its git folder, if that is still in place."""
    for common in (Path(name, ".git"), Path(name)):
        with suppress(OSError):
            if checkout.stamp(common) == known.stamp:
                return common
    return None


def _commits_in(common: Path, commits: set[str]) -> set[str]:
    git = executables.find("git") if commits else None
    if git is None:
        return set()
    import subprocess

    # With no protocol allowed, a partial clone cannot fetch what it lacks.
    env = {"GIT_DIR": str(common), "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
    try:
        answer = subprocess.run(
            [git, "cat-file", "--batch-check"],
            input="\n".join(commits),
            env=env,
            cwd="/",
            capture_output=True,
            text=True,
            timeout=GIT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return set()
    return {line.split()[0] for line in answer.stdout.splitlines() if " commit " in line}


def _unclaimed_key(folder: Path, registry: _Registry) -> str:
    claimed = {known.key for _, known in registry.every()}
    key = path_key(folder)
    while key in claimed:
        key = path_key(folder, salt=key)
    return key


def _holds_state(key: str) -> bool:
    return any((home() / kind / key).exists() for kind in KINDS)


def _name(path: Path | str) -> str:
    return os.fsencode(path).decode(errors="replace")


def _file() -> Path:
    return home() / "projects.json"
