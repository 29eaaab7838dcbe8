"""`make bench`: the race against the peers, then each topic's own figures at usual and tenfold size.

A topic is a module of this folder with `measure(user, scale)`, which returns figures by label.
"""

import argparse
import os
import pkgutil
import re
import shutil
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

from platformdirs import user_cache_path

from omp.base.scope import Scope

HERE = Path(__file__).parent
CACHE = user_cache_path("omp-bench")
PEERS = (
    "bun",
    "@oh-my-pi/pi-coding-agent@18.2.3",
    "@mariozechner/pi-coding-agent",
    "opencode-ai",
    "@openai/codex",
)


def install_omp():
    """As users have it: byte-compiled, and outside the checkout."""
    with tempfile.TemporaryDirectory() as folder:
        source = shutil.copytree(
            HERE.parents[1], f"{folder}/omp", ignore=shutil.ignore_patterns(".*", "build")
        )
        subprocess.run([sys.executable, "-m", "venv", CACHE / "venv"], check=True)
        subprocess.run([CACHE / "venv/bin/pip", "install", "--quiet", source], check=True)
    return str(CACHE / "venv/bin/omp")


def race(omp, peers):
    if os.geteuid() or sys.platform != "linux":
        print("The race needs root on Linux, to keep the peers off the network. Skipped.")
        return
    if not (peers / "node_modules").is_dir():
        subprocess.run(["npm", "install", "--prefix", peers, *PEERS], check=True)
    subprocess.run([sys.executable, "-m", "tests.bench.race", "--omp", omp, "--peers", peers], check=True)


def measure(topic, scale):
    from tests.support.scripted_model import ScriptedModel
    from tests.support.user import User

    with tempfile.TemporaryDirectory() as root, ScriptedModel() as model:
        user = User(Path(root).resolve(), model)
        try:
            return import_module(f"tests.bench.{topic}").measure(user, scale)
        finally:
            user.leave()


def merged(labels):
    """One label for all scales: "500 rows" and "5,000 rows" make "500/5,000 rows"."""
    pieces = zip(*(re.split(r"(\d+(?:[,.]\d+)*)", label) for label in labels), strict=True)
    return "".join("/".join(dict.fromkeys(piece)) for piece in pieces)


def report(topic, scales):
    start = time.monotonic()
    columns = [measure(topic, scale).items() for scale in scales]
    heading = f"{topic} ({time.monotonic() - start:.0f} s)"
    print(f"\n{heading:84}", *(f"{f'scale {scale}':>10}" for scale in scales), "  ratio" * (len(scales) > 1))
    for row in zip(*columns, strict=True):
        labels, values = zip(*row, strict=True)
        ratio = f"{values[-1] / values[0]:7.1f}" if len(values) > 1 and min(values) > 0 else ""
        print(f"  {merged(labels):82}", *(f"{value:10.2f}" for value in values), ratio, flush=True)


def main():
    topics = [module.name for module in pkgutil.iter_modules([HERE]) if not module.name.startswith("_")]
    usual = [topic for topic in topics if topic != "replay"]  # it times nothing, and downloads a lot
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", default=usual, help=", ".join(topics))
    parser.add_argument("--scale", type=int, action="append", help="default: 1 and 10")
    parser.add_argument("--omp", help="time this program instead of installing the checkout")
    parser.add_argument("--peers", type=Path, default=CACHE / "peers", help="folder that holds node_modules")
    parser.add_argument("-k", default="", metavar="REGEX", help="only these parts of commands and interfaces")
    parser.add_argument("--cpu", action="store_true", help="CPU time for whole processes, on a busy machine")
    arguments = parser.parse_args()
    os.environ.update(OMP_BENCH_PARTS=arguments.k, OMP_BENCH_CPU="yes" * arguments.cpu)
    os.environ["OMP_UNDER_TEST"] = omp = arguments.omp or install_omp()
    for topic in arguments.topics:
        if topic == "race":
            race(omp, arguments.peers)
        else:
            report(topic, arguments.scale or (1, 10))


if __name__ == "__main__":
    with Scope().entered():
        main()
