import json
import os
import shlex

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from omp.workspace.configured import of_mcp_file
from omp.workspace.entrypoints import of_command, trace

FILES = {
    "tools/a.sh": "",
    "b.py": "",
    "data.txt": "",
    "Makefile": "RUN := python3\nlint: style\n\t@ruff check b.py\nstyle:\nserve:\n\t$(RUN) app/main.py\n",
    "ci.mk": "include more.mk\nall: deep\n",
    "more.mk": "deep:\n\t./tools/a.sh\n",
    "outer.sh": '#!/bin/sh\n. "$(dirname "$0")/tools/a.sh"\n',
    "app/main.py": "import os, b\nfrom .util import helper\n",
    "app/util.py": "",
    "package.json": json.dumps({"scripts": {"test": "npm run x", "x": "node js/a", "y": "./b.py"}}),
    "js/a.js": "require('./b')",
    "js/b.js": "",
}


@pytest.fixture
def root(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def names(found, root):
    return " ".join(os.path.relpath(path, root) for path in found)


@pytest.mark.parametrize(
    ("command", "scripts"),
    [
        ("./tools/a.sh data.txt b.py", "tools/a.sh"),
        ("X=1 timeout 5 python3 -u b.py data.txt >> data.txt", "b.py"),
        ('jq . data.txt | "$OMP_PROJECT/tools/a.sh" && node b.py', "tools/a.sh b.py"),
        ("cd tools; sh a.sh", "tools/a.sh"),
        ("bash -lc 'python -m b'", "b.py"),
        ("# it's a comment\necho $(./b.py)\nsh < tools/a.sh", "b.py tools/a.sh"),
        ("make lint", "Makefile"),
        ("make serve", "Makefile app/main.py"),
        ("make -f ci.mk", "ci.mk more.mk tools/a.sh"),
        ("make -j 4 --file=more.mk", "more.mk tools/a.sh"),
        ("sh outer.sh", "outer.sh tools/a.sh"),
        ("npm test", "package.json js/a.js"),
        ("uv run --directory tools bash a.sh", "tools/a.sh"),
        ("uv run ruff check b.py; python -c 'pass' > data.txt", ""),
        ("python -c \"open('data.txt')\" 'open", ""),
        ('notify-send "$MESSAGE"; cat b.py', ""),
    ],
)
def test_scripts_count_and_data_does_not(root, command, scripts):
    assert names(of_command(command, root), root) == scripts


@pytest.mark.parametrize(
    "command",
    [
        "never-heard-of --run tools/a.sh",
        'for f in tools/*.sh; do sh "$f"; done',
        "cat tools/a.sh | sh",
        'sh "$(cat data.txt)"',
        "cat data.txt | xargs bash",
        "bash -c 'sh \"$X\"'",
        'uv run "$X"',
        "X=tools/a.sh; $X",
        'eval "$(cat tools/a.sh)"',
        "BASH_ENV=tools/a.sh bash -c true",
        "sudo -u me bash tools/a.sh",
        "find tools -name '*.sh' -exec sh {} ';'",
        "ls tools/* | xargs -n1 sh",
    ],
)
def test_a_form_that_is_not_understood_counts_what_it_might_run(root, command):
    assert "tools/a.sh" in names(of_command(command, root), root)


def test_a_thorough_search_follows_imports(root):
    found = trace("python app/main.py; node js/a", root, root, thorough=True).files
    assert names(found, root) == "app/main.py b.py app/util.py js/a.js js/b.js"


def test_what_a_script_starts_in_its_own_way_counts(root):
    (root / "tools/plain").touch()
    (root / "loop.sh").write_text("for f in tools/*; do sh $f; done")
    (root / "tool.py").write_text('import subprocess; subprocess.run(["sh", "tools/plain"])')
    for command in ("sh loop.sh", "python3 tool.py"):
        assert root / "tools/plain" in trace(command, root, root, thorough=True).files


def test_the_scripts_of_mcp_servers_count(root):
    text = """{"servers": { // VS Code's spelling
        "a": {"command": "python", "args": ["${workspaceFolder}/b.py", "data.txt"]},
        "b": {"command": "sh a.sh", "cwd": "tools"},
        "c": {"command": "npx", "args": ["-y", "some-server", ".", 3]}, "d": {"url": "x"}, "e": 1,
    }}"""
    (root / "mcp.json").write_text("\ufeff" + text)
    assert names(of_mcp_file(root / "mcp.json", root), root) == "b.py tools/a.sh"


WORDS = [
    *FILES,
    *shlex.split("sh make -f -C -c -m python npm cd . .. / * $X ~ eval git -w \0"),
    "",
    "x" * 300,
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(WORDS), max_size=6))
def test_a_script_is_found_whatever_follows_it(root, words):
    assert root / "b.py" in of_command(f"./b.py; {shlex.join(words)}", root)


def test_a_package_file_with_comments_still_leads_to_its_scripts(root):
    (root / "package.json").write_text('{"scripts": {"test": "sh tools/a.sh",}} // for Bun')
    assert root / "tools/a.sh" in of_command("bun run test", root)
