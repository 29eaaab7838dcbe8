"""Real Harbor for the live tests, installed once under the user's cache. It needs a newer Python than omp."""

import subprocess

from platformdirs import user_cache_path

VERSION = "0.26.0"


def harbor_bin():
    """The folder of Harbor's `harbor` and `python`."""
    folder = user_cache_path("omp-tests") / f"harbor-{VERSION}"
    if not (folder / "bin/harbor").exists():
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", folder, "--channel", "conda-forge"]
        subprocess.run([*create, "python=3.12", "pip"], check=True)
        subprocess.run(
            [folder / "bin/python", "-m", "pip", "install", "--quiet", f"harbor=={VERSION}"], check=True
        )
    return folder / "bin"
