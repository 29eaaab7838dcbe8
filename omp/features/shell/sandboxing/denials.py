"""The files that Claude Code's `deny: Read(...)` rules name. Only the sandbox can keep a script from them."""

import os
import re
from pathlib import Path

from omp.base.project import Project
from omp.workspace.sources import claude

# People deny these to save tokens, and builds need them.
BUILT = (
    r"(?i)(.*/)?(node_modules|vendor|\.?venv|__pycache__|dist|build|out|target|coverage|\.next|\.cache|\.git)(/.*)?"
    r"|.*([.-]lock(\.\w+)?|\.(lockb|sum|log|map|min\.\w+|pyc))"
)


class Denials:
    def __init__(self, project: Project, original: Project) -> None:
        """An isolated subagent works in a copy of the `original` project."""
        self._root = project.root
        self._folders = (project.root, project.root, original.root)
        self._rules = []
        if claude.settings_files(original):
            from omp.workspace.sources.claude import settings

            denied = (rule for file in settings.load(original) for rule in file.rules["deny"])
            self._rules = [rule for rule in denied if rule.about_paths and rule.about_reading]
        self.texts = [rule.text for rule in self._rules]

    def among(self, paths: list[str]) -> set[str]:
        found = set()
        for rule in self._rules:
            rest = iter(paths)
            while covered := rule.first_covered(rest, self._folders):
                found.add(str(covered))
        return {path for path in found if not re.fullmatch(BUILT, os.path.relpath(path, self._root))}

    def covers(self, path: Path) -> bool:
        return bool(self.among([str(path)]))
