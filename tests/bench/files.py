"""The file tools: searching a large tree, reading a huge file, and the cost of an edit's syntax check."""

import _pydecimal
import os
import re
import subprocess
import sys
import sysconfig
import time
from itertools import pairwise
from pathlib import Path

from omp.features.files import syntax
from tests.support.scripted_model import call, say
from tests.support.user import OMP

PEAK = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
RIPGREP = ["rg", "--hidden", "--glob=!.git"]


def grow_tree(folder, files):
    """Real source files: those of this Python and its packages, repeated as often as it takes."""
    roots = {sysconfig.get_path(name) for name in ("stdlib", "purelib")}
    sources = [(root, path) for root in roots for path in Path(root).rglob("*.py*") if path.suffix != ".pyc"]
    sources = [(root, path) for root, path in sources if path.is_file()]
    for number in range(files):
        root, path = sources[number % len(sources)]
        target = folder / f"copy{number // len(sources)}" / Path(root).name / path.relative_to(root)
        target.parent.mkdir(parents=True, exist_ok=True)
        if number < len(sources):
            target.write_bytes(path.read_bytes())
        else:
            os.link(folder / "copy0" / Path(root).name / path.relative_to(root), target)


def rounds_ms(user, calls):
    """From each of the model's requests to the next, without the first round, which loads code."""
    user.use_tools(*calls)
    return [(later.at - earlier.at) * 1e3 for earlier, later in pairwise(user.model.requests)][1:]


def bare_ms(user, arguments):
    start = time.perf_counter()
    subprocess.run([*RIPGREP, *arguments], cwd=user.project, stdin=subprocess.DEVNULL, capture_output=True)
    return (time.perf_counter() - start) * 1e3


def searches(user, files):
    grow_tree(user.project / "tree", files)
    cases = {
        "grep, rare word": (call("grep", pattern="def _dec_from_triple"), ["-n", "def _dec_from_triple"]),
        "grep, expression": (call("grep", pattern=r"class \w+Zq\w*\("), ["-n", r"class \w+Zq\w*\("]),
        "glob test_*.py": (call("glob", pattern="test_*.py"), ["--files", "-g", "test_*.py"]),
        "glob **/json/*.py": (call("glob", pattern="**/json/*.py"), ["--files", "-g", "**/json/*.py"]),
        "glob *": (call("glob", pattern="*"), ["--files"]),
    }
    figures = {}
    for label, (ours, bare) in cases.items():
        figures[f"{label} in {files:,} files, ms"] = own = min(rounds_ms(user, [ours] * 3))
        figures[f"{label}, times ripgrep"] = own / min(bare_ms(user, bare) for _ in range(2))
    return figures


def peak_mb(user, name, offset):
    """Measured by a small parent, since a child's peak starts at its parent's size."""
    user.model.play([call("read", path=name, offset=offset, limit=100), say("Done.")])
    argv = [sys.executable, "-S", "-c", PEAK, OMP, "chat", "-p", "Go."]
    quiet = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    peak = subprocess.check_output(argv, cwd=user.project, env=user.env, **quiet).split()[-1]
    assert user.model.requests[-1].results[0].startswith(f"{offset}\t")
    return int(peak) / (1 << (20 if sys.platform == "darwin" else 10))


def reading(user):
    block = (b"x" * 99 + b"\n") * 10_000
    user.write("small.log", block[:20_000])
    with (huge := user.project / "huge.log").open("wb") as file:
        file.writelines([block] * 1000)
    figures = {
        "100 lines of a 20 KB file, peak MB": peak_mb(user, "small.log", 1),
        "the last 100 lines of a 1 GB file, peak MB": peak_mb(user, "huge.log", 9_999_901),
    }
    huge.unlink()
    return figures


def syntax_checks(lines):
    """In this process and in CPU time, since the check is a small part of a round."""
    real = Path(_pydecimal.__file__).read_text() * max(1, lines // 6400)
    method = "\n  step(a: number): number {\n    const b = this.next(a + 1);\n    return b * 2;\n  }\n"
    sources = {
        "real.py": real,
        "one-class.ts": "class A {\n" + method * (lines // 5) + "}\n",
        "dense.go": "package a\n"
        + "func f(a int) int {\n\tb := g(a + 1)\n\treturn b * 2\n}\n" * (lines // 4),
    }
    figures = {}
    for name, text in sources.items():
        places = [match.end() for match in re.finditer(r"(?m)^\s+return (?=[a-z]+\b.*[^,(\n]$)", text)]
        for label, insertion in (("sound", "1 + "), ("breaking", ") "), ("two-place", "1 + ")):
            times = []
            for at in places[:: len(places) // 8]:
                top = "\n" if label == "two-place" else ""
                old, new = text.encode(), (top + text[:at] + insertion + text[at:]).encode()
                start = time.process_time()
                said = syntax.feedback(Path(name), old, new)
                times.append((time.process_time() - start) * 1e3)
                assert bool(said) == (label == "breaking"), (name, label, said)
            key = f"syntax check, {label} edit of {name} ({len(text.splitlines()):,} lines), worst ms"
            figures[key] = max(times)
    return figures


def measure(user, scale):
    user.declare_model(contextWindow=100_000_000)
    return syntax_checks(4000 * scale) | reading(user) | searches(user, 10_000 * scale)
