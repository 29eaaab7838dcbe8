"""Programs from npm for the live tests. They are installed once, under the user's cache."""

import fcntl
import subprocess
from pathlib import Path

NODE = "node@22.24.0"  # several do not run on Node 20


def npm_programs(name, packages):
    """Return a function that gives the command line of one of the packages' programs."""
    folder = Path.home() / ".cache/omp-tests" / name
    folder.mkdir(parents=True, exist_ok=True)
    packages = (*packages, NODE)
    with open(folder / "installed", "a+") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        marker.seek(0)
        if str(packages) not in marker.read():
            subprocess.run(
                ["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", *packages], check=True
            )
            print(packages, file=marker)
    modules = folder / "node_modules"
    return lambda program: [str(modules / "node/bin/node"), str(modules / ".bin" / program)]
