import shutil

import pytest

from omp.features.files.search import NO_FILES
from tests.support.scripted_model import call


@pytest.fixture(params=["ripgrep", "git", "git outside a repository"])
def searcher(request, user):
    """The user, with only one of the two programs on PATH."""
    programs = user.root / "bin"
    programs.mkdir()
    name = "rg" if request.param == "ripgrep" else "git"
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    (programs / name).symlink_to(shutil.which(name))
    for path in (
        "src/app.py",
        "src/deep/test_app.py",
        "src/[id].tsx",
        ".github/ci.yml",
        "-dash é.txt",
        "gone.py",
    ):
        user.write(path, "first\nneedle here\n")
    for path in ("build/out.py", "src/made.gen.py", ".env", ".aws/config"):
        user.write(path, "needle hidden\n")
    user.write(".gitignore", "build/\n*.gen.py\n")
    user.write("blob.bin", b"\0needle\n")
    user.write("windows.txt", b"\xef\xbb\xbfTop\r\ncaf\xc3\xa9 end\r\nlatin \xe9 needle\r\n")
    user.write("empty.py", "")
    user.write("prose.md", "é " * 500 + "far in\n")
    (user.project / "link.py").symlink_to(user.write(user.root / "outside.py", "needle outside\n"))
    user.git("add", "src", "gone.py", "link.py")
    (user.project / "gone.py").unlink()
    if "outside" in request.param:
        shutil.rmtree(user.project / ".git")
    user.env["PATH"] = str(programs)
    return user


def glob_cases(project):
    python = ["src/app.py", "src/deep/test_app.py"]
    return [
        ({"pattern": "*.py"}, ["empty.py", *python]),
        ({"pattern": "src/*.py"}, python[:1]),
        ({"pattern": "src/**/*.{py,tsx}"}, ["src/[id].tsx", *python]),
        ({"pattern": r"\[id\].tsx"}, ["src/[id].tsx"]),
        ({"pattern": "src/[id].tsx"}, ["src/[id].tsx"]),
        ({"pattern": "*.yml, *.tsx"}, [".github/ci.yml", "src/[id].tsx"]),
        ({"pattern": "*.yml"}, [".github/ci.yml"]),
        ({"pattern": "**/deep/**"}, python[1:]),
        ({"pattern": "deep/*.py", "path": "src"}, python[1:]),
        ({"pattern": "{*.yml,src/deep*/*p*}"}, [".github/ci.yml", python[1]]),
        ({"pattern": "deep/"}, python[1:]),
        ({"pattern": "test_*", "path": "src"}, python[1:]),
        ({"pattern": f"{project}/src/*.py"}, python[:1]),
        ({"pattern": "*", "path": "build"}, ["build/out.py"]),
        ({"pattern": "HEAD"}, [NO_FILES]),
        ({"pattern": "../*"}, "relative to it"),
        ({"pattern": "[z-a]"}, "not a valid glob"),
        ({"pattern": "*", "path": "nowhere"}, "no file or folder"),
    ]


def grep_cases(project):
    names = ["-dash é.txt", ".github/ci.yml", "src/[id].tsx", "src/app.py", "src/deep/test_app.py"]
    rows = [f"{name}:2:needle here" for name in names]
    return [
        ({"pattern": "needle"}, [*rows, "windows.txt:3:latin \ufffd needle"]),
        ({"pattern": r"ne+dle\s\w+", "glob": "*.py"}, rows[3:]),
        ({"pattern": "here", "glob": f"{project}/src/*.py"}, rows[3:4]),
        ({"pattern": "here", "glob": "src/*.py", "path": "src"}, rows[3:4]),
        ({"pattern": "far in"}, [f"prose.md:1:[line cut] {'é ' * 50}far in"]),
        ({"pattern": "here", "glob": "!src/**"}, rows[:2]),
        ({"pattern": "needle(?= here)", "path": "src/deep"}, rows[4:]),
        ({"pattern": "needle", "path": "-dash é.txt"}, rows[:1]),
        ({"pattern": "CAFÉ end$", "ignore_case": True}, ["windows.txt:2:café end"]),
        ({"pattern": "Top"}, ["windows.txt:1:Top"]),
        ({"pattern": "needle", "path": "build"}, ["build/out.py:1:needle hidden"]),
        ({"pattern": "needle", "path": "src/made.gen.py"}, ["src/made.gen.py:1:needle hidden"]),
        ({"pattern": "--files"}, ["No matches."]),
        ({"pattern": "needle", "path": ".env"}, "may hold secrets"),
        ({"pattern": "(open"}, "(open"),
        ({"pattern": "here", "path": "src/app.py", "context": 3}, ["src/app.py-1-first", rows[3]]),
        (
            {"pattern": "first", "include": "*.py", "-A": 1, "-n": True},
            [
                "src/app.py:1:first",
                "src/app.py-2-needle here",
                "--",
                f"{names[4]}:1:first",
                f"{names[4]}-2-needle here",
            ],
        ),
        ({"pattern": "here", "output_mode": "files_with_matches"}, names),
        ({"pattern": "hidden", "-l": True}, ["No matches."]),
        (
            {"pattern": "e|f", "glob": "*.py", "output_mode": "count"},
            ["src/app.py:2", f"{names[4]}:2", "[4 in all, in 2 files]"],
        ),
        ({"pattern": "HERE", "-i": True, "glob": "*.py", "head_limit": 1, "offset": 1}, rows[4:]),
        ({"pattern": "ne.dle", "literal": True}, ["No matches."]),
    ]


def test_glob_and_grep_give_the_same_bounded_results_with_each_program(searcher):
    key = "sk-" + "made1up2" * 4
    searcher.write("many.txt", "row\n" * 50_000)
    searcher.write("wide.txt", "wide " * 56 + key + " ." * 36 + " after" + " x" * 200_000 + "\n")
    cases = [("glob", *case) for case in glob_cases(searcher.project)]
    cases += [("grep", *case) for case in grep_cases(searcher.project)]
    secret, many, before, after, *results = searcher.use_tools(
        call("grep", pattern="needle", path=".aws"),
        *(call("grep", pattern=word) for word in ("row", "wide", "after")),
        *(call(tool, **arguments) for tool, arguments, _ in cases),
        mode="write",
    )
    for (_, arguments, expected), result in zip(cases, results, strict=True):
        assert result.split("\n") == expected if isinstance(expected, list) else expected in result, arguments
    assert "hidden" not in secret and many.count("\n") == 200 and many.endswith("narrow the search]")
    assert len(before + after) < 800 and "made1" not in before + after and ". after x" in after


def test_omps_own_state_is_not_searched_from_the_home_folder(user):
    user.write(user.state / "notes.txt", "needle\n")
    user.write(user.home / "mine.txt", "needle\n")
    assert user.use_tools(call("grep", pattern="^needle"), cwd=user.home, mode="write") == [
        "mine.txt:1:needle"
    ]


def test_without_either_program_the_fix_is_named(user):
    assert "ripgrep or git" in user.use_tools(call("glob", pattern="*"), env={"PATH": "/nonexistent"})[0]


@pytest.mark.skipif(not shutil.which("rg"), reason="needs ripgrep")
def test_a_pattern_may_span_lines(user):
    user.write("a.py", "f(\r\n  1,\r\n)\r\ng()\r\n")
    user.write("b.txt", "f(\n)\n")
    spanning, by_line_end, single = user.use_tools(
        call("grep", pattern=r"f\(.*?\)", multiline=True, type="py"),
        call("grep", pattern=r"1,\n\)"),
        call("grep", pattern=r"f\([^\n]*\s*1"),
    )
    assert spanning == "a.py:1:f(\na.py:2:  1,\na.py:3:)"
    assert by_line_end == "a.py:2:  1,\na.py:3:)" and single == "No matches."


def test_glob_follows_links_that_stay_in_the_project(searcher):
    project = searcher.project
    searcher.write("shared/lib/util.py", "")
    searcher.write(searcher.root / "far/away.py", "")
    for name, target in {
        "src/lib": "../shared/lib",
        "src/far": "../../far",
        "shared/lib/up": "../../src",
        "src/me": ".",
    }.items():
        (project / name).symlink_to(target)
    (found,) = searcher.use_tools(call("glob", pattern="*[plt].py", path="src"))
    assert found.split("\n") == ["src/app.py", "src/deep/test_app.py", "src/lib/util.py"]


def test_glob_follows_a_link_that_a_command_has_just_made(user):
    user.write("lib/util.py", "")
    glob = call("glob", pattern="*.py")
    before, _, after = user.use_tools(glob, call("bash", command="ln -s lib alias"), glob)
    assert (before, after) == ("lib/util.py", "alias/util.py\nlib/util.py")


@pytest.mark.skipif(not shutil.which("rg"), reason="needs ripgrep")
def test_text_beyond_ascii_is_found_once_in_every_encoding(user):
    text = "Größe der Übersicht für Äpfel\r\n"
    for encoding in ("cp1252", "utf-8", "utf-16"):
        user.write(f"docs/{encoding}.txt", text.encode(encoding))
    everywhere, named = user.use_tools(
        call("grep", pattern="Größe|der"), call("grep", pattern="Äpfel", path="docs/cp1252.txt")
    )
    assert everywhere.split("\n") == [
        f"docs/{name}.txt:1:{text[:-2]}" for name in ("cp1252", "utf-16", "utf-8")
    ]
    assert named == everywhere.partition("\n")[0]
