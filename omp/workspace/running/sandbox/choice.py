"""Which back end confines commands on this machine, and if none, why not."""

import os
import stat
import sys
from pathlib import Path

from omp.base import executables
from omp.base.project import Project
from omp.base.settings.layers import Settings
from omp.workspace.running.sandbox.settings import SANDBOX_BACKEND, SANDBOX_ENABLED


def is_expected(settings: Settings) -> bool:
    """A guess that starts no program."""
    return settings[SANDBOX_ENABLED] and bool(executables.find("bwrap") or executables.find("srt"))


def srt_in_use(settings: Settings) -> str | None:
    """The program's path, if commands go through it."""
    wanted = settings[SANDBOX_BACKEND]
    if wanted == "bubblewrap" or (wanted == "auto" and _bubblewrap()):
        return None
    return executables.find("srt")


def _bubblewrap() -> str | None:
    return executables.find("bwrap") if sys.platform == "linux" and executables.find("nsenter") else None


def problem(project: Project, settings: Settings) -> str | None:
    if not settings[SANDBOX_ENABLED]:
        return f"The sandbox is switched off. Run `omp config set {SANDBOX_ENABLED.key} true`."
    if Path.home().resolve().is_relative_to(project.root):
        return "A sandbox would leave your whole home folder writable. Start omp in a project."
    if str(project.root) in ("/tmp", "/private/tmp"):
        return "A sandbox would leave all of /tmp writable. Start omp in a project."
    if any((project.root / name).is_symlink() for name in (".git", ".omp")):
        return "A sandbox cannot protect a .git or .omp that is a link. Make it a folder."
    status = project.root.stat()
    if os.geteuid() == 0 and status.st_uid != 0 and not status.st_mode & stat.S_IWOTH:
        return "In a sandbox, root cannot change another user's project. Run omp as its owner."
    executables.distrust(project.root)
    return _problem_of_backend(project, settings)


def _problem_of_backend(project: Project, settings: Settings) -> str | None:
    if program := srt_in_use(settings):
        from omp.workspace.running.sandbox import srt

        failure = srt.failure(program, project.root)
        return f"srt does not work here ({failure}). See docs/sandbox.md." if failure else None
    if settings[SANDBOX_BACKEND] == "srt" or sys.platform != "linux":
        return "srt is not installed. Install it, with `npm install -g @anthropic-ai/sandbox-runtime`."
    if (program := _bubblewrap()) is None:
        return "bubblewrap is not installed. Install it, with `sudo apt install bubblewrap` or the like."
    from omp.workspace.running.sandbox import bwrap

    if failure := bwrap.failure(program):
        advice = "It needs unprivileged user namespaces: see docs/sandbox.md."
        return f"bubblewrap does not work here ({failure}). {advice}"
    return None
