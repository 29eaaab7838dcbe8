"""How omp runs git for its own ends."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from omp.base import executables, process

GIT = (
    "git",
    *("-c", "safe.bareRepository=explicit"),
    *("-c", "core.fsmonitor=false"),
    *("-c", "core.hooksPath=/dev/null"),
)
"""So that no repository, not even a bare one inside a clone, can name a hook or a monitor for git to run."""
_LFS = r"git[- ]lfs (clean|smudge|filter-process)( --skip)?( --)?( %f)?"


class Setup(Struct, frozen=True):
    env: dict[str, str]
    filters_off: frozenset[str]


async def without_programs(folder: Path, env: Mapping[str, str] = os.environ) -> Setup:
    """The environment for a git that reads or writes the content of files, as even `git status` does.

    A filter or a merge driver may be a script that the model has edited, so all but LFS are switched off.
    """
    listing = await process.run([*GIT, "config", "--list", "-z"], folder, env=env)
    return switched_off(listing.stdout, env)


def switched_off(listing: bytes, env: Mapping[str, str]) -> Setup:
    """The same, from the output of `git config --list -z`."""
    safe = {**env, "PATH": os.pathsep.join(executables.safe_search_path())}
    settings = {}
    filters = set()
    for entry in os.fsdecode(listing).split("\0"):
        key, _, value = entry.partition("\n")
        driver = re.fullmatch(r"filter\.(.+)\.(clean|smudge|process)", key)
        if driver and not re.fullmatch(_LFS, value):
            filters.add(driver[1])
        elif re.match(r"lfs\.(extension|customtransfer)\.", key):
            filters.add("lfs")
        elif re.fullmatch(r"merge\..+\.driver", key):
            settings[key] = "git merge-file %A %O %B"
    for name in filters:
        settings |= {f"filter.{name}.{step}": "" for step in ("clean", "smudge", "process")}
        settings[f"filter.{name}.required"] = "false"
    first = int(safe.get("GIT_CONFIG_COUNT") or 0)
    for number, (key, value) in enumerate(settings.items(), first):
        safe |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    safe["GIT_CONFIG_COUNT"] = str(first + len(settings))
    return Setup(safe, frozenset(filters))
