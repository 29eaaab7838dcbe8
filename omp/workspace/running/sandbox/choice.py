"""Which back end confines commands on this machine, and if none, why not."""

import sys
from pathlib import Path

from omp.base import executables
from omp.base.project import Project
from omp.base.settings.layers import Settings
from omp.workspace.running.sandbox.settings import SANDBOX_ENABLED


def is_expected(settings: Settings) -> bool:
    """A guess that starts no program."""
    return settings[SANDBOX_ENABLED] and bool(executables.find("bwrap") or executables.find("srt"))


def uses_bubblewrap() -> bool:
    return sys.platform == "linux" and bool(executables.find("bwrap") and executables.find("nsenter"))


def problem(project: Project, settings: Settings) -> str | None:
    if not settings[SANDBOX_ENABLED]:
        return f"The sandbox is switched off. Run `omp config set {SANDBOX_ENABLED.key} true`."
    if Path.home().resolve().is_relative_to(project.root):
        return "A sandbox would leave your whole home folder writable. Start omp in a project."
    if str(project.root) in ("/tmp", "/private/tmp"):
        return "A sandbox would leave all of /tmp writable. Start omp in a project."
    if any((project.root / name).is_symlink() for name in (".git", ".omp")):
        return "A sandbox cannot protect a .git or .omp that is a link. Make it a folder."
    executables.distrust(project.root)
    if uses_bubblewrap():
        from omp.workspace.running.sandbox import bwrap

        if failure := bwrap.failure(executables.find("bwrap") or ""):
            advice = "It needs unprivileged user namespaces: see docs/sandbox.md."
            return f"bubblewrap does not work here ({failure}). {advice}"
        return None
    if sys.platform == "linux":
        return "bubblewrap is not installed. Install it, with `sudo apt install bubblewrap` or the like."
    return "The sandbox needs Linux, so omp asks before a command runs."
