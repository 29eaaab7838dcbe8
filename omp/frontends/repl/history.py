"""Earlier input, kept privately for each project."""

from contextlib import suppress

from prompt_toolkit.history import FileHistory

from omp.base import paths, secrets, storage
from omp.base.project import find_project
from omp.base.text import clean


class PrivateHistory(FileHistory):
    def __init__(self) -> None:
        self._path = paths.home() / "history" / f"{find_project().key}.v1"
        super().__init__(self._path)

    def store_string(self, string: str) -> None:
        with suppress(OSError):  # the session log reports a full disk; this is only a convenience
            storage.make_private_dir(self._path.parent)
            self._path.touch(0o600)
            super().store_string(secrets.mask(clean(string)))
