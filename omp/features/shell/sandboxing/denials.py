"""The files that Claude Code's `deny: Read(...)` rules name. Only the sandbox can keep a script from them."""

import os
import re
from pathlib import Path

from omp.agent.host import Host
from omp.workspace.running.sandbox.survey import Denials
from omp.workspace.sources import claude

# People deny these to save tokens, and builds need them.
BUILT_FOLDERS = r"node_modules|vendor|\.?venv|__pycache__|dist|build|out|target|coverage|\.next|\.cache"
BUILT = rf"(?i)(.*/)?({BUILT_FOLDERS})(/.*)?|.*([.-]lock(\.\w+)?|\.(lockb|sum|log|map|min\.\w+|pyc))"


def in_force(host: Host) -> Denials | None:
    original = host.settings.project
    if not claude.settings_files(original, host.cwd):
        return None
    from omp.workspace.sources.claude import permissions, settings

    root = host.project.root
    folders = permissions.folders_of(host.cwd, host.project, original)
    denied = (rule for file in settings.load(original, host.cwd) for rule in file.rules["deny"])
    rules = [rule for rule in denied if rule.about_paths and rule.about_reading]

    def among(paths: list[str]) -> set[str]:
        found = set()
        for rule in rules:
            rest = iter(paths)
            while covered := rule.first_covered(rest, folders):
                found.add(str(covered))
        return {path for path in found if not re.fullmatch(BUILT, os.path.relpath(path, root))}

    return Denials([rule.text for rule in rules], among) if rules else None


def covers(host: Host, path: Path) -> bool:
    denials = in_force(host)
    return bool(denials and denials.among([str(path)]))
