"""Which files a call may read and change without a question."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from omp.agent.host import Host
from omp.agent.permissions import Concern
from omp.base import paths
from omp.base.text import clean
from omp.features.approvals.granted import Granted
from omp.workspace import dependencies
from omp.workspace.running.sandbox import temporary

_CONTROLS = r"(?is)(.*/)?(\.git|\.omp|\.claude/(settings[^/]*\.json|hooks))(/.*)?"


class Places:
    def __init__(self, host: Host, granted: Granted) -> None:
        self._host = host
        self._granted = granted

    def reading(self, targets: Iterable[Path]) -> Iterator[Concern]:
        for path in targets:
            if paths.is_secret(path) and not path.is_dir():
                yield from self._unless_granted("read", path, "may hold secrets")
            elif self._root_of(path) is None and not any(map(path.is_relative_to, self._readable)):
                yield from self._unless_granted("read", path, "is outside the project")

    def writing(self, targets: Iterable[Path]) -> Iterator[Concern]:
        for path in targets:
            if (root := self._root_of(path)) is None:
                if not path.is_relative_to(temporary.folder(self._host.project)):
                    yield from self._unless_granted("write", path, "is outside the project")
            elif re.fullmatch(_CONTROLS, str(path.relative_to(root))):
                yield from self._unless_granted("write", path, "controls git or omp")
            elif paths.is_secret(path):
                yield from self._unless_granted("write", path, "may hold secrets")

    def _root_of(self, path: Path) -> Path | None:
        """The project or the added folder that holds a path. omp's own state is never part of either."""
        state = Path(os.path.realpath(paths.home()))
        for root in (self._host.project.root, *self._host.options.added_folders):
            if path.is_relative_to(root) and (root.is_relative_to(state) or not path.is_relative_to(state)):
                return root
        return None

    @cached_property
    def _readable(self) -> list[Path]:
        """Those within the project do not count: a command could swap one for a link that leads out."""
        host = self._host
        folders = [Path(os.path.realpath(each)) for each in host.readable() if self._root_of(each) is None]
        if host.project.root != host.settings.project.root:  # an isolated subagent borrows the packages
            folders += dependencies.installed(host.settings.project.root)
        return folders

    def _unless_granted(self, kind: str, path: Path, why: str) -> Iterator[Concern]:
        if (grant := (kind, clean(str(path)))) not in self._granted:
            yield Concern(f"it would {kind} {paths.display(path, self._host.cwd)}, which {why}", (grant,))
