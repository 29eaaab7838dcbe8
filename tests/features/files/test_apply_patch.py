"""`apply_patch`, which GPT models get in place of `edit`."""

import difflib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omp.base.errors import OmpError
from omp.features.files.patch_format import patched, sections_of
from omp.workspace.editing.document import Document
from omp.workspace.sources import patches
from tests.support.scripted_model import call, say

SOURCE = "def a():\n    return 1\n\ndef b():\n    return 1\n"


@pytest.fixture
def gpt(user):
    user.declare_model(id="gpt-5-codex")
    return user


def text(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def patch(*lines):
    return call("apply_patch", input=text(*lines))


def test_it_is_offered_instead_of_edit_to_gpt_models_unless_tools_are_named(user):
    def editors(model, *flags):
        user.declare_model(id=model)
        user.chat(say("Hi."), flags=flags)
        return [name for name in user.model.requests[-1].tool_names if name in ("edit", "apply_patch")]

    assert editors("openai/gpt-5.2") == ["apply_patch"]
    assert editors("gpt-4o") == editors("gpt-5", "--tools", "read,edit") == ["edit"]


def test_one_patch_updates_adds_moves_and_deletes_and_undo_takes_it_back(gpt):
    before = {"a.py": b"\xef\xbb\xbf" + SOURCE.replace("\n", "\r\n").encode(), "run": b"old", "gone": b"\0"}
    for name, data in before.items():
        gpt.write(name, data)
    (gpt.project / "run").chmod(0o755)
    (result,) = gpt.use_tools(
        patch(
            *("*** Update File: a.py", "@@ def b():", "-    return 1", "+    return (", "*** End of File"),
            *("*** Add File: new/b.txt", "+one", "+", "+two", ""),
            *("*** Update File: run", "*** Move to: bin/run", "@@", "-old", "+new"),
            "*** Delete File: gone",
        ),
        mode="write",
    )
    project = gpt.project
    assert (project / "a.py").read_bytes() == before["a.py"][:-3] + b"(\r\n" and "Syntax error" in result
    assert (project / "new/b.txt").read_text() == "one\n\ntwo\n"
    assert (project / "bin/run").read_text() == "new" and (
        project / "bin/run"
    ).stat().st_mode & 0o777 == 0o755
    assert not (project / "run").exists() and not (project / "gone").exists()
    gpt.run("chat", "-c", "-p", "/undo")
    assert {name: (project / name).read_bytes() for name in before} == before


def test_a_patch_that_a_guard_refuses_changes_nothing(gpt):
    path = gpt.write("a.py", SOURCE)
    gpt.write("other", "x\n")
    (gpt.project / "link").symlink_to("a.py")
    add, update = ("*** Add File: new", "+x"), "*** Update File: a.py"
    cases = {
        "more than once": (update, "-    return 1", "+    return 2"),
        "Your text has a tab": (update, "-\treturn 1"),
        "no line is like `def c": (update, "@@ def c():", "+x"),
        "order of the file": (update, "-def b():", "@@", "-def a():"),
        "have not read it": ("*** Add File: a.py", "+x"),
        "hides a key": (update, " def a():", "+[masked-secret]"),
        "exists already": (update, "*** Move to: other"),
        "It is a link": ("*** Delete File: link",),
        "twice": (update, "-def a():", "*** Update File: link", "-def b():"),
        "outside the project": (update, f"*** Move to: {gpt.home}/a.py"),
        "does not exist": ("*** Delete File: missing",),
        "out of place": (update, "def a():"),
    }
    calls = [patch(*add, *lines) for lines in cases.values()]
    *results, bare = gpt.use_tools(*calls, call("apply_patch", input="--- a"), mode="write")
    assert [(each, result) for each, result in zip(cases, results, strict=True) if each not in result] == []
    assert "*** Begin Patch" in bare and path.read_text() == SOURCE and not (gpt.project / "new").exists()


@given(
    st.lists(st.integers(0, 40), unique=True, min_size=1),
    st.lists(st.integers(0, 60), min_size=1),
    st.booleans(),
)
def test_any_diff_turns_the_old_text_into_the_new(old, new, crlf):
    before, after = ([f"line {number}" for number in numbers] for numbers in (old, new))
    rows = list(difflib.unified_diff(before, after, lineterm=""))[2:]
    (section,) = sections_of(text("*** Update File: a", *rows))
    end = "\r\n" if crlf else "\n"
    document = Document("".join(line + end for line in before).encode())
    assert patched(document, section.hunks) == "".join(line + end for line in after).encode()


def applied(source, *rows):
    (section,) = sections_of(text("*** Update File: a", *rows))
    return patched(Document(source.encode()), section.hunks).decode()


def test_a_hunk_lands_only_in_the_definition_that_it_names():
    source = "def ab():\n    x\n    y\ndef a():\n    x\n    y\ndef c():\n    x\n    y\n"
    twice = applied(source, "@@ def a", "-    x", "@@ def a", "-    y")
    assert twice == source.replace("a():\n    x\n    y\n", "a():\n")
    assert applied("# A\nx\ny\nz\n", "@@ # A", "-y", "@@ # A", "-z") == "# A\nx\n"
    for late in (("@@ def ab():", "-    y"), ("@@ def a():", "+    z")):
        with pytest.raises(OmpError, match="above an earlier hunk"):
            applied(source, "@@ def a():", "-    x", *late)


def test_a_second_patch_that_is_cut_off_is_not_dropped_in_silence():
    with pytest.raises(OmpError, match="Nothing was changed"):
        sections_of(text("*** Delete File: a") + "\n*** Begin Patch\n*** Add File: b\n+x")


def test_a_carriage_return_that_ends_a_file_is_kept():
    assert applied("a\nb\r", "-a", "+c") == "c\nb\r"


def test_guards_do_not_take_a_line_of_context_for_another_file():
    (section,) = patches.sections(text("*** Update File: a", " *** Add File: b", "+x"))
    assert (section.path, section.new) == ("a", ["x"])
