import asyncio
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omp.base import storage
from omp.base.errors import OmpError
from omp.features.files import languages, syntax
from omp.workspace.editing.changeset import ChangeSet
from tests.support.scripted_model import call


def test_the_result_names_a_syntax_error_that_the_change_introduced(user):
    user.write("a.py", "def f():\n    return 1\n")
    user.write("old.js", "let = = 1;\nlet b = 2;\n")
    broke, mended, created, inherited, prose = user.use_tools(
        call("edit", path="a.py", old_string="    return", new_string="return"),
        call("edit", path="a.py", old_string="return", new_string="  return"),
        call("write", path="b.ts", content="let a = 1;\nfunction f() { return a;\n"),
        call("edit", path="old.js", old_string="2", new_string="3"),
        call("write", path="c.md", content="((("),
    )
    assert "Syntax error introduced at line 2 (expected an indented block" in broke
    assert "Syntax error introduced at line 2 (missing })" in created
    assert "Syntax" not in mended + inherited + prose


@pytest.mark.parametrize(
    "source",
    [
        "int f(int a\n#if LINES\n  , int line\n#endif\n) { return a; }\n",
        "PUBLIC(item *) last(const item *array, int n);\n",
        "int APP_CDECL main(void)\n{ return 0; }\n",
    ],
)
def test_the_preprocessors_work_is_no_syntax_error(user, source):
    sound, broken = user.use_tools(
        call("write", path="a.c", content=source),
        call("write", path="b.c", content="int f( { return MAX; }\n"),
    )
    assert "Syntax" not in sound and "Syntax error introduced" in broken


@pytest.mark.parametrize("language", languages.SUFFIXES)
def test_each_grammar_is_there_and_finds_errors(language):
    path = Path(f"a.{languages.SUFFIXES[language].split()[0]}")
    assert syntax.feedback(path, b"", b"<?php " * (language == "php") + b"{ ( ] ) ) '")
    assert not syntax.feedback(path, b"x", b"")


def test_python_that_is_newer_than_omps_own_is_no_error():
    assert not syntax.feedback(Path("a.py"), b"", b"type Pair[T] = tuple[T, T]\n")


SOURCES = {
    "a.py": "class A:\n" + "\n    def f(self):\n        if x:\n            y(1)\n" * 130,
    "b.py": "def f(x):\n    '''Doc.\n\nExample:\n    '''\n    return [\n        x,\n    ]\n\n" * 65,
    "text.py": "CODE = '''\n" + "def f():\n    y(1)\n\n" * 170 + "'''\n",
    "a.ts": "class A {\n" + "\n  f(): void {\n    y(`a`);\n  }\n" * 130 + "}\n",
    "a.go": "package a\n" + "\nfunc f() {\n\ty(1)\n}\n" * 130,
}


replacements = st.sampled_from(["", "}", "x", "  x", "(", "'''"])


@given(st.sampled_from(list(SOURCES)), st.integers(0, 239), replacements, st.none() | replacements)
def test_checking_excerpts_agrees_with_checking_the_whole(name, number, replacement, far_away):
    lines = SOURCES[name].split("\n")
    lines[number] = replacement
    if far_away is not None:
        lines[-20] = far_away
    path, new = Path(name), "\n".join(lines).encode()
    assert bool(syntax.feedback(path, SOURCES[name].encode(), new)) == bool(syntax.feedback(path, b"", new))


def test_structural_search_ignores_layout_comments_and_strings(user):
    user.write("a.py", "# log(0)\nlog(1,\n    2)\ns = 'log(3)'\n")
    user.write("b.ts", "log('é😀');\n")
    user.write(".aws/c.py", "log(4)\n")
    everywhere, python, invalid, nothing = user.use_tools(
        call("ast_grep", pattern="log($$$A)"),
        call("ast_grep", pattern="log($$$A)", glob="*.py"),
        call("ast_grep", pattern="a; b", path="b.ts"),
        call("ast_grep", pattern="a", glob="*.md"),
    )
    assert everywhere == "a.py:2:log(1, 2)\nb.ts:1:log('é😀')" and python == "a.py:2:log(1, 2)"
    assert "not one piece of typescript code" in invalid and "known language" in nothing


def rewrite(pattern, template, **more):
    return call("ast_edit", pattern=pattern, rewrite=template, **more)


def test_a_rewrite_is_previewed_and_then_keeps_every_other_byte(user):
    before = b"\xef\xbb\xbf# caf\xe9\r\nx = '\xf0\x9f\x98\x80', old(old(1), 2)\r\nold()\r\n"
    first, second = user.write("a.py", before), user.write("b.js", "old(a)\n")
    nested = user.write("c.py", "def f():\n    run(g(\n        1))\n    run('''a\n    b''')\n")
    apply = rewrite("old($$$A)", "new($$$A)", apply=True)  # which only previews, the first time
    wrap = ("run($A)", "with lock:\n    go($A)")
    preview, meanwhile, *_ = user.use_tools(
        apply, call("read", path="b.js"), apply, rewrite(*wrap), rewrite(*wrap, apply=True), mode="write"
    )
    assert "Nothing has changed yet" in preview and "-old(a)\n+new(a)" in preview and meanwhile == "1\told(a)"
    assert nested.read_text() == (  # code is indented, but not strings
        "def f():\n    with lock:\n        go(g(\n            1))\n"
        "    with lock:\n        go('''a\n    b''')\n"
    )
    assert first.read_bytes() == before.replace(b"old", b"new") and second.read_text() == "new(a)\n"
    user.run("chat", "-c", "-p", "/undo")
    assert first.read_bytes() == before and second.read_text() == "old(a)\n"


def test_a_rewrite_is_all_or_nothing_and_approved_for_each_file(user):
    plain, guarded = user.write("a.py", "old(1)\n"), user.write(".omp/b.py", "old(2)\n")
    beside = user.write("c.py", "old(4)\n")
    preview, apply = rewrite("old($A)", "new($A)"), rewrite("old($A)", "new($A)", apply=True)
    narrow = {"pattern": "old($A)", "template": "new($A)", "glob": "./*.py"}
    results = user.use_tools(
        *(preview, apply, rewrite("old($A)", "new($B)"), rewrite("old($A)", "new($A")),
        *(
            rewrite(**narrow),
            call("edit", path="a.py", old_string="1", new_string="3"),
            rewrite(**narrow, apply=True),
        ),
        mode="write",
    )
    assert "controls git or omp" in results[1] and "does not capture" in results[2]
    assert "a.py: Syntax error introduced" in results[3]
    assert "changed since the preview" in results[6]
    assert [path.read_text() for path in (plain, beside, guarded)] == ["old(3)\n", "old(4)\n", "old(2)\n"]


def test_a_write_that_fails_midway_is_rolled_back(tmp_path, monkeypatch):
    changes, replace_file = ChangeSet(tmp_path), storage.replace_file
    for name in "ab":
        (tmp_path / name).write_bytes(b"old")
        changes.add((tmp_path / name).resolve(), b"old", b"new")

    def full_disk(path, data):
        if path.name == "b":
            raise OSError(28, "No space left on device")
        replace_file(path, data)

    monkeypatch.setattr(storage, "replace_file", full_disk)
    with pytest.raises(OmpError, match=r"No space left on device\. No file was changed"):
        asyncio.run(changes.apply(lambda path: asyncio.sleep(0)))
    assert (tmp_path / "a").read_bytes() == b"old"


def test_a_change_of_several_files_does_not_mix_encodings(tmp_path):
    source = "# Größe der Übersicht für die Präsentation\nlog()\n".encode("cp1252")
    changes = ChangeSet(tmp_path)
    changes.add(tmp_path / "a.py", source, source.replace(b"log", b"show"))
    with pytest.raises(OmpError, match="only ASCII"):
        changes.add(tmp_path / "a.py", source, source.replace(b"log", "zähle".encode()))
