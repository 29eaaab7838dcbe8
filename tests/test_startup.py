import ast
import inspect
import subprocess
import sys
from importlib import import_module

import pytest

from omp.startup import PATTERN_HOARDERS


@pytest.mark.parametrize("name", PATTERN_HOARDERS)
def test_a_module_with_late_patterns_never_hands_one_back_to_re(name):
    """`re.sub(pattern, ...)` and its like take only a real pattern."""
    nodes = list(ast.walk(ast.parse(inspect.getsource(import_module(name)))))
    compiled = {
        ast.unparse(target).rpartition(".")[2]
        for node in nodes
        if isinstance(node, ast.Assign) and "re.compile(" in ast.unparse(node.value)
        for target in node.targets
    }
    calls = [
        node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func).startswith("re.")
    ]
    given = {ast.unparse(call.args[0]).rpartition(".")[2] for call in calls if call.args}
    assert calls and compiled.isdisjoint(given)


def test_libraries_work_as_ever_after_a_light_import():
    program = """
from omp import startup
startup.lighten_imports()
startup.import_msgspec()
import re, httpx, typing_extensions, yaml
print(yaml.safe_load("[1, 2020-01-02]"), httpx.URL("http://h:8/a b"), type(re.compile("a")).__name__)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed == "[1, datetime.date(2020, 1, 2)] http://h:8/a%20b Pattern\n"
