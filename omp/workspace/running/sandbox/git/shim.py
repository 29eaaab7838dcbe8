"""A `git` on PATH that sends commands to the copy, for a back end that cannot put it at `.git`."""

import os
import shlex

from msgspec.structs import replace

from omp.base import executables
from omp.workspace.running.sandbox.git.copy import Copy
from omp.workspace.running.sandbox.policy import Policy

SCRIPT = """#!/bin/sh
folder=.
case $1 in
    init | clone) exec {git} "$@" ;;
    -C) folder=$2 ;;
esac
if [ -z "$GIT_DIR" ] && [ "$({git} -C "$folder" rev-parse --absolute-git-dir 2> /dev/null)" = {real} ]; then
    exec {git} --git-dir={copy} --work-tree={root} "$@"
fi
exec {git} "$@"
"""


def installed(policy: Policy, copy: Copy, *, writable: bool) -> Policy:
    git = executables.find("git")
    if git is None:
        return policy
    folder = copy.folder / "bin"
    if not folder.exists():
        folder.mkdir()
        values = {"git": git, "real": copy.repository.own, "copy": copy.own, "root": copy.repository.root}
        script = SCRIPT.format_map({name: shlex.quote(str(value)) for name, value in values.items()})
        (folder / "git").write_bytes(os.fsencode(script))
        (folder / "git").chmod(0o700)
    copies = sorted({str(copy.own), str(copy.common)})
    return replace(
        policy,
        env=policy.env | {"PATH": f"{folder}{os.pathsep}{policy.env.get('PATH', os.defpath)}"},
        readable=(*policy.readable, str(folder), *copies),
        writable=(*policy.writable, *copies) if writable else policy.writable,
    )
