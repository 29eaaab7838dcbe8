import os
import subprocess
import sys

import pytest
from platformdirs import user_cache_path

from omp.features.lsp.catalog import KNOWN
from tests.support.scripted_model import call

pytestmark = [pytest.mark.live, pytest.mark.timeout(600)]
CACHE = user_cache_path("omp-test-servers") / "language"
PACKAGES = {
    "pyright": ("npm", "pyright@1.1.414"),
    "typescript": ("npm", "typescript@5.9.3", "typescript-language-server@4.4.1"),
    "tsc": ("npm", "typescript@7.1.2"),
    "ty": ("pip", "ty"),
    "pylsp": ("pip", "python-lsp-server", "pyflakes"),
    "clangd": ("pip", "clangd"),
}
PYTHON = {
    "lib.py": "def area(side: int) -> int:\r\n    return side * side\r\n",
    "main.py": 'from lib import area\n\nprint("😀😀", area(2))\n',
}
TYPESCRIPT = {
    "lib.ts": "export function area(side: number): number {\r\n  return side * side;\r\n}\r\n",
    "main.ts": 'import { area } from "./lib";\n\nconsole.log("😀😀", area(2));\n',
    "tsconfig.json": "{}",
}
CPP = {
    "lib.h": "inline int area(int side) {\r\n  return side * side;\r\n}\r\n",
    "main.cpp": '#include "lib.h"\n\nint main() { return "😀😀"[0] + area(2); }\n',
}


def installed(name):
    """The folder of the server's programs."""
    (registry, *packages), folder = PACKAGES[name], CACHE / name
    if not (folder / "ready").exists():
        if registry == "npm":
            subprocess.run(
                ["npm", "install", "--no-audit", "--no-fund", "--prefix", folder, *packages], check=True
            )
        else:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run([folder / "bin/pip", "install", "--quiet", *packages], check=True)
        (folder / "ready").touch()
    return folder / ("node_modules/.bin" if registry == "npm" else "bin")


def exercise(user, name, project):
    others = {other: {"enabled": False} for other in KNOWN if other != name}
    user.configure({"lsp": {"servers": others, "waitSeconds": 60}})
    user.run("trust")
    lib, main, *_ = (user.write(path, text) for path, text in project.items())
    lib_name, main_name, *_ = project
    here = {"path": main_name, "line": 3, "symbol": "area"}
    rename = {"action": "rename", "new_name": "square", **here}
    clean, definition, references, hover, symbols, harmless, broke, mended, _, applied, after = (
        user.use_tools(
            call("lsp", action="diagnostics", path=main_name),
            call("lsp", action="definition", **here),
            call("lsp", action="references", **here),
            call("lsp", action="hover", **here),
            call("lsp", action="symbols", path=lib_name),
            call("edit", path=main_name, old_string="(2)", new_string="(3)"),
            call("edit", path=main_name, old_string="(3)", new_string="(nowhere)"),
            call("edit", path=main_name, old_string="(nowhere)", new_string="(2)"),
            call("lsp", **rename),
            call("lsp", **rename, apply=True),
            call("lsp", action="diagnostics", path=main_name),
            mode="write",
        )
    )
    assert clean == after == "No problems."
    assert definition.startswith(f"{lib_name}:1:") and "side" in hover and "function area" in symbols
    assert f"{lib_name}:1:" in references and f"{main_name}:3:" in references
    assert harmless == mended == f"Changed {main_name} (+1 -1)."
    assert f"{name} reports" in broke and f"{main_name}:3: error:" in broke
    assert applied.startswith("Changed")
    assert lib.read_bytes().decode() == project[lib_name].replace("area", "square")
    assert main.read_text() == project[main_name].replace("area", "square")


@pytest.mark.parametrize("name", PACKAGES)
def test_a_real_server(user, name):
    user.env["PATH"] = f"{installed(name)}{os.pathsep}{user.env['PATH']}"
    exercise(user, name, {"typescript": TYPESCRIPT, "tsc": TYPESCRIPT, "clangd": CPP}.get(name, PYTHON))


@pytest.mark.parametrize("name", ["pyright", "ty", "pylsp"])
def test_the_virtual_environment_is_seen_and_none_of_it_runs(user, name):
    user.env["PATH"] = f"{installed(name)}{os.pathsep}{user.env['PATH']}"
    user.configure({"lsp": {"servers": {other: {"enabled": False} for other in KNOWN if other != name}}})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", user.project / "venv"], check=True)
    (packages,) = user.project.glob("venv/lib/*/site-packages")
    hook = f"import os; os.mkdir('{user.root / 'ran'}')\n"
    user.write(packages / "hook.pth", f"{user.project / 'parts'}\n{hook}")
    user.write(packages / "sitecustomize.py", hook)
    user.write(packages / "installed.py", "def area(side: int) -> int: return side\n")
    user.write("parts/editable.py", "SIDE = 2\n")
    user.write("pyproject.toml", '[tool.pyright]\ntypeCheckingMode = "standard"\n')
    user.write("main.py", "from editable import SIDE\nfrom installed import area\n\narea(SIDE)\n")
    user.run("trust")
    problems, hover = user.use_tools(
        call("lsp", action="diagnostics", path="main.py"),
        call("lsp", action="hover", path="main.py", line=4, symbol="area"),
    )
    assert problems == "No problems." and "side: int" in hover
    assert not (user.root / "ran").exists()


@pytest.mark.parametrize("name", ["pyright", "ty"])
def test_an_environment_that_is_made_later_is_seen(user, name):
    user.env["PATH"] = f"{installed(name)}{os.pathsep}{user.env['PATH']}"
    user.configure({"lsp": {"servers": {other: {"enabled": False} for other in KNOWN if other != name}}})
    user.write("main.py", "import late\n\nprint(late)\n")
    user.run("trust")
    install = f"{sys.executable} -m venv --without-pip .venv && cd .venv/lib/*/site-packages && touch late.py"
    check = call("lsp", action="diagnostics", path="main.py")
    before, _, after = user.use_tools(check, call("bash", command=install), check)
    assert "late" in before and after == "No problems."
