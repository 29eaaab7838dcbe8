"""The sandbox's `/tmp`."""

import os
from pathlib import Path

from omp.base import paths
from omp.base.project import Project


def folder(project: Project) -> Path:
    """Where the files of the sandbox's `/tmp` really are."""
    return Path(os.path.realpath(paths.cache_dir())) / "sandbox" / project.key / "tmp"
