"""What a language server adds to a round, with real servers in a generated project."""

import os
from itertools import pairwise
from statistics import median

from omp.features.lsp.catalog import KNOWN
from tests.features.lsp.test_real_servers import installed
from tests.support.scripted_model import call

SERVERS = ("ty", "pyright")
REPEATS = 5
USERS = 30  # files that use the symbol, for each 1,000


def grow_project(user, files):
    user.write("lib.py", "def area(side: int) -> int:\n    return side * side\n")
    body = "".join(
        f"\n\ndef step_{number}(a: int) -> int:\n    return a + {number}\n" for number in range(20)
    )
    for number in range(files):
        use = "from lib import area\n\nprint(area(2))\n" if number % 1000 < USERS else ""
        user.write(f"package_{number // 20}/module_{number}.py", use + body)
    user.git("add", ".")


def rounds_ms(user):
    user.write("main.py", "from lib import area\n\nprint(area(0))\n")
    here = {"path": "main.py", "line": 3, "symbol": "area"}
    kinds = {
        "edit": lambda n: call("edit", path="main.py", old_string=f"area({n})", new_string=f"area({n + 1})"),
        "diagnostics": lambda n: call("lsp", action="diagnostics", path="main.py"),
        "definition": lambda n: call("lsp", action="definition", **here),
        "references": lambda n: call("lsp", action="references", **here),
    }
    calls = [kind(number) for number in range(REPEATS) for kind in kinds.values()]
    results = user.use_tools(call("lsp", action="diagnostics", path="main.py"), *calls)
    assert results[-4:-2] == ["Changed main.py (+1 -1).", "No problems."] and "lib.py:1" in results[-1], (
        results
    )
    first, *later = ((b.at - a.at) * 1e3 for a, b in pairwise(user.model.requests))
    return {"start": first} | {name: median(later[at :: len(kinds)]) for at, name in enumerate(kinds)}


def measure(user, scale):
    files = 1000 * scale
    grow_project(user, files)
    user.declare_model(contextWindow=100_000_000)
    user.run("trust")
    figures = {}
    for name in SERVERS:
        user.env["PATH"] = f"{installed(name)}{os.pathsep}{user.env['PATH']}"
        others = {other: {"enabled": False} for other in KNOWN if other != name}
        user.configure({"lsp": {"servers": others, "waitSeconds": 60}})
        figures |= {f"{name}, {kind} in {files:,} files (ms)": ms for kind, ms in rounds_ms(user).items()}
    return figures
