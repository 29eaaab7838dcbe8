"""The check that `omp doctor` makes."""

from omp.base.project import Project
from omp.base.settings.layers import Settings
from omp.workspace.running.sandbox import choice


class Sandbox:
    def __init__(self, project: Project, settings: Settings) -> None:
        self._project = project
        self._settings = settings

    def problem(self) -> str | None:
        return choice.problem(self._project, self._settings)
