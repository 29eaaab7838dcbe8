"""Long output: logs are folded, content is not, and no failure is lost."""

import random
import re
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omp.features.shell.output.folding import Excerpt
from omp.features.shell.output.purpose import Purpose, purpose_of
from omp.features.shell.output.redraws import final_text
from tests.support.scripted_model import call

WORDS = re.findall(r"\w+", "parse cache token user order retry error failure empty large rejects when should")
# What each program writes for a step that went well, and for one that did not.
STYLES = {
    "pytest": ("tests/test_a.py::test_{name} PASSED   [{percent:3}%]", "tests/test_a.py::test_{name} FAILED"),
    "unittest": ("test_{name} (a.B.test_{name}) ... ok", "test_{name} (a.B.test_{name}) ... ERROR"),
    "vitest": (" ✓ src/a.test.ts > a module > {title} {n}ms", " × src/a.test.ts > a module > {title} 3ms"),
    "cargo": ("test a::{name} ... ok", "test a::{name} ... FAILED"),
    "go": (
        "=== RUN   Test_{name}\n--- PASS: Test_{name} (0.00s)",
        "    a_test.go:9: got 3\n--- FAIL: Test_{name}",
    ),
    "maven": (
        "[INFO] Running a.{name}\n[INFO] Tests run: 2, Failures: 0, Errors: 0, Time: 0.{n} s -- in a.{name}",
        "[ERROR] Tests run: 2, Failures: 1, Errors: 0, Time elapsed: 0.1 s <<< FAILURE! -- in a.{name}",
    ),
    "tap": ("ok {n} - {title}", "not ok {n} - {title}"),
    "node": (
        "# Subtest: when {title} is so\nok {n} - when {title} is so",
        "# Subtest: {title}\nnot ok {n} - {title}",
    ),
    "mocha": ("\n  {title}\n    when {name}\n      ✔ {title}", "      1) {title}"),
    "a word of its own": ("{n} copied {name}.dat state=intact", "{n} copied {name}.dat state=torn"),
    "a status": ("12:00:{n} GET /{name}/{n} 200 {n}ms", "12:00:{n} GET /{name}/{n} 503 {n}ms"),
    "numbers": ("{n} 0.{n}", "{n} nan"),
}


def step(form, n, chance):
    words = chance.sample(WORDS, chance.randint(2, 5))
    return form.format(name="_".join(words), title=" ".join(words), n=n, percent=n // 60)


def folded(text, budget=48_000):
    excerpt = Excerpt(text)
    excerpt.fold()
    excerpt.cut(budget)
    return excerpt.text()


def assert_accounts_for_every_line(shown, text):
    lines, position = text.split("\n"), 0
    for row in shown.split("\n"):
        if gap := re.fullmatch(r"\[lines (\d+)-(\d+) left out.*\]", row):
            assert int(gap[1]) == position + 1
            position = int(gap[2])
        else:
            assert row == lines[position]
            position += 1
    assert position == len(lines)


@pytest.mark.parametrize("style", STYLES)
def test_failures_among_thousands_of_lines_stay_and_the_rest_goes(style):
    chance = random.Random(style)
    good, bad = STYLES[style]
    broken = chance.sample(range(3000), 3)
    steps = [step(bad if n in broken else good, n, chance) for n in range(3000)]
    text = "\n".join([*steps, "The end"])
    shown = folded(text)
    assert all(steps[n] in shown for n in broken) and shown.endswith("The end") and len(shown) < 3500
    assert_accounts_for_every_line(shown, text)


@pytest.mark.parametrize(
    "form",
    [
        "FAILED tests/a.py::test_{name} - {n}",
        "src/a.ts({n},1): error TS2322: {title}",
        "a.py:{n}:1: E501 {title}",
    ],
)
def test_many_like_failures_are_all_kept(form):
    text = "\n".join(step(form, n, random.Random(n)) for n in range(400))
    assert folded(text) == text


def test_what_a_test_prints_is_no_heading():
    passes = ["  a group", *(f"    ✔ case {n}" for n in range(50))]
    printed = ["Listening on a socket", "  warning: slow"]
    shown = folded("\n".join([*passes, printed[0], *passes, printed[1], *passes[1:]]))
    assert all(line in shown for line in printed) and len(shown) < 600


def test_of_too_many_errors_the_rare_kind_is_kept():
    lines = [f"a.ts({n},1): error TS2322: Type 'string' is not assignable." for n in range(5000)]
    lines[2500] = "a.ts(9,9): error TS2304: Cannot find name 'nowhere'."
    shown = folded("\n".join(lines), 10_000)
    assert lines[2500] in shown and len(shown) <= 10_000
    assert_accounts_for_every_line(shown, "\n".join(lines))


def test_errors_come_before_the_excerpts_around_them_and_before_passes_below_them():
    errors = [f"a.ts:{n}:1 - error TS2322: Type 'string' is not assignable." for n in range(400)]
    shown = folded(
        "\n".join(f"{error}\n\n{n} const a{n} = {'x' * 90}\n  ~~~\n" for n, error in enumerate(errors))
    )
    assert all(error in shown for error in errors)
    passes = [f"    ✓ case {n}" for n in range(100)]
    assert folded("\n".join([" a.test.ts (1 failed)", *passes])).count("✓ case") < 10


def test_source_code_that_a_program_prints_is_not_alike():
    source = Path(random.__file__).read_text()[:30_000]
    assert len(folded(source)) > len(source) * 0.95


@given(st.lists(st.tuples(st.text("ab ok1:E", max_size=12), st.integers(1, 60)), min_size=1, max_size=12))
def test_any_output_is_accounted_for_within_its_budget(runs):
    text = "\n".join(line for line, times in runs for _ in range(times))
    shown = folded(text, 1000)
    assert len(shown) <= 1000
    assert_accounts_for_every_line(shown, text)


@pytest.mark.parametrize(
    ("purpose", "commands"),
    [
        (Purpose.CONTENT, ["cat a", "cd x && git -C y diff", "pytest -v 2>&1 | tail -300", "echo a; ls -R"]),
        (Purpose.CONTENT, ["for f in *.c; do cat $f; done", "find . | xargs grep -n 'a|b;c'", "npm ls"]),
        (
            Purpose.CONTENT,
            ["sudo -u x cat a", "make > log 2>&1; cat log", "grep -r a . 2>/dev/null", "# it's long\ncat a"],
        ),
        (Purpose.LOG, ["pytest -v 2>&1", "A=1 timeout 9 make | tee log", "sed -i s/a/b/ a && go test ./..."]),
        (Purpose.LOG, ["cat in | ./run", "cat > a.py <<'E'\ncat 'a\nE\npython a.py", "echo 'open", ""]),
        (
            Purpose.CONTENT,
            ["bash -c 'cat a'", "docker exec db cat a", "python -m json.tool a", "git -c a=b -C c show"],
        ),
        (Purpose.BOTH, ["git diff; cargo test"]),
    ],
)
def test_what_a_command_is_for(purpose, commands):
    assert {command: purpose_of(command) for command in commands} == dict.fromkeys(commands, purpose)


def test_redraws_leave_what_a_terminal_would_show():
    assert final_text("10%\r55%\r100%\r\ndone|\b/\b!") == "100%\ndone!"
    assert final_text("top\na 1\nb 1\n\x1b[2A\x1b[2Ka 2\nb 2\x1b[?25h\x1b]0;title\x07") == "top\na 2\nb 2"


def test_a_real_test_run_is_folded_and_saved_but_what_is_asked_for_is_whole(user):
    cases = "".join(f"    def test_case_{n}(self): self.assertNotEqual({n}, 200)\n" for n in range(400))
    user.write("test_a.py", f"import unittest\nclass A(unittest.TestCase):\n{cases}")
    tests = f"{sys.executable} -B -m unittest -v test_a 2>&1"
    commands = [tests, f"{tests} | head -300", "cat test_a.py", "grep -n def test_a.py", "seq 1000"]
    log, ranged, source, found, short = user.use_tools(*(call("bash", command=each) for each in commands))
    assert len(log) < 2000 and "test_case_200) ... FAIL" in log and "200 == 200" in log
    saved = Path(re.match(r"\[The whole output is in (.*)\]\n", log)[1]).read_text()
    assert_accounts_for_every_line(log.partition("\n")[2].removesuffix("\n[exit code 1]"), saved)
    assert [text.count("\n") + 1 for text in (ranged, source, found, short)] == [300, 402, 400, 1000]


def test_beside_content_and_in_a_modest_table_only_successes_are_folded(user):
    user.write("rows.csv", "".join(f"{n},north,open\n" for n in range(900)))
    user.write("tests.sh", "seq -f 'test_%g ... ok' 600")
    user.write("report.sh", "head -600 rows.csv")
    both, table = user.use_tools(
        call("bash", command="cat rows.csv; echo; echo Tests:; sh tests.sh"),
        call("bash", command="sh report.sh"),
    )
    assert both.count("north") == 900 and both.count("... ok") < 10 and table.count("north") == 600
