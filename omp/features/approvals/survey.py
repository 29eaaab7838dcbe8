"""Learning the values in a project's secret files, so that they are masked wherever they turn up."""

import os
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from omp.base import scope, secretfiles, secrets, secretvalues
from omp.base.errors import OmpError

NEAR_FOLDERS = 40
MAX_FOLDERS = 200_000
MAX_FOLDERS_OUTSIDE_GIT = 2000
_ALL_MAY_BE_SECRET = secretfiles.SECRET_FOLDERS | secretfiles.MOUNTED_SECRETS
# The project cannot run without these, so they stay readable, and only their passwords are masked.
_MAY_HOLD_A_PASSWORD = frozenset({"database.yml"})
_TEMPLATES = (".example", ".sample", ".template", ".dist")
_NOT_THE_USERS = {".git", ".hg", "node_modules", "site-packages", "__pycache__", ".cache", ".mypy_cache"}


class SecretSurvey:
    """Walks from the top down, and lists or reads only what has changed since it last looked."""

    def __init__(self, roots: Iterable[Path], *, is_repository: bool) -> None:
        self._roots = [str(root) for root in roots]
        self._max_folders = MAX_FOLDERS if is_repository else MAX_FOLDERS_OUTSIDE_GIT
        self._folders: dict[str, tuple[int, list[str]]] = {}
        """When each last changed, and the folders in it."""
        self._files: dict[str, object] = {}
        """Those with a secret name, and their state when they were read."""

    def look_near(self) -> bool:
        """Look at the top of the project, which takes no time to speak of. Say whether that was all of it."""
        return self._look(NEAR_FOLDERS)

    def look_everywhere(self) -> None:
        self._look(self._max_folders)

    def learn(self, path: str) -> None:
        """Take in one file with a secret name, wherever it is."""
        with suppress(OSError, OmpError):
            status = os.stat(path)
            state = (status.st_ino, status.st_ctime_ns, status.st_size)
            if self._files.get(path) == state:
                return
            self._files[path] = state
            name = os.path.basename(path)
            if name not in _MAY_HOLD_A_PASSWORD and not secretfiles.is_secret(path):
                return
            text = secretfiles.text_of(path)
            target = os.path.realpath(path)
            if os.path.islink(path) and not target.endswith(_TEMPLATES):
                scope.current().linked_secrets.add(target)
            secrets.register_found(secretvalues.in_text(text, name) - self._public_beside(path))

    def _look(self, limit: int) -> bool:
        pending = deque(self._roots)
        for _ in range(limit):
            if not pending:
                break
            pending += self._inner_folders(pending.popleft())
        for path in list(self._files)[: limit * 5]:
            self.learn(path)
        return not pending

    def _inner_folders(self, folder: str) -> list[str]:
        try:
            status = os.stat(folder)
            changed, inner = self._folders.get(folder, (0, []))
            if changed == status.st_ctime_ns:
                return inner
            entries = list(os.scandir(folder))
        except OSError:
            return []
        inner = []
        names = []
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                names.append(entry.name)
            elif entry.name not in _NOT_THE_USERS:
                inner.append(entry.path)
        if os.path.basename(folder) not in _ALL_MAY_BE_SECRET:
            names = [*secretfiles.secret_names(names), *_MAY_HOLD_A_PASSWORD.intersection(names)]
        for name in names:
            self.learn(f"{folder}/{name}")
        self._folders[folder] = (status.st_ctime_ns, inner)
        return inner

    def _public_beside(self, path: str) -> set[str]:
        """A value that the file has from its template is no secret, and the code may well repeat it."""
        public = {os.path.basename(root) for root in self._roots}
        for suffix in _TEMPLATES:
            with suppress(OSError, OmpError):
                shared = secretvalues.in_text(secretfiles.text_of(path + suffix))
                public.update(value for value in shared if not secretvalues.looks_random(value))
        return public
