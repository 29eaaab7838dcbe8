import os
import stat

import pytest

from omp.base.secrets import MASK
from omp.features.files.lines import CUT_MARK
from omp.features.files.workspace import stamp_of, tag_of
from tests.support.acp_client import AcpClient
from tests.support.scripted_model import call, say

KEY = "sk-" + "made1up2" * 4


def edit(path, old, new, **more):
    return call("edit", path=path, old_string=old, new_string=new, **more)


def shell(command):
    return call("bash", command=command)


def check_edits(user, cases):
    """Each case is the bytes before, the old and new string, and the bytes after. No old string: `write`."""
    calls = []
    for number, (before, old, new, _) in enumerate(cases):
        name = user.write(f"{number}.txt", before).name
        calls.append(edit(name, old, new) if old else call("write", path=name, content=new))
    results = user.use_tools(*calls)
    assert [(user.project / f"{n}.txt").read_bytes() for n in range(len(cases))] == [c[3] for c in cases]
    return results


def test_new_lines_take_the_files_ending(user):
    check_edits(
        user,
        [
            (b"one\r\ntwo\r\n", "one", "1\n2", b"1\r\n2\r\ntwo\r\n"),
            (b"one\r\ntwo\r\n", "one\r\ntwo", "1\r\n2", b"1\r\n2\r\n"),
            (b"a\r\nb\nc\r\n", "a\nb\nc", "A\nb\nb2\nc", b"A\r\nb\nb2\r\nc\r\n"),
            (b"a\r\nb\nc\r\n", "a\nb\nc\n", "A\nB\nC\n", b"A\r\nB\nC\r\n"),
            (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
            (b"a\nb", "a", "x", b"x\nb"),
            ("a\u2028b\x0cc\rd\n".encode(), "d", "e", "a\u2028b\x0cc\re\n".encode()),
            (b"a\r\n", None, "x\ny\n", b"x\r\ny\r\n"),
            (b"a\r\nb\nc\r\n", None, "a\nb\nC\n", b"a\r\nb\nC\r\n"),
        ],
    )


def test_the_bom_is_hidden_and_kept(user):
    path = user.write("a", b"\xef\xbb\xbfhello\n")
    user.write("b", b"\xef\xbb\xbfhello\n")
    results = user.use_tools(
        call("read", path="a"),
        edit("a", "hello", "bye"),
        call("write", path="b", content="new\n"),
        call("write", path="c", content="new\n"),
    )
    assert results[0] == "1\thello"
    written = [path.with_name(name).read_bytes() for name in "abc"]
    assert written == [b"\xef\xbb\xbfbye\n", b"\xef\xbb\xbfnew\n", b"new\n"]


def test_bytes_that_are_not_utf8_survive(user):
    latin = b"x=1\n# caf\xe9\n"
    wide = "x=1\n".encode("utf-16")
    results = check_edits(
        user,
        [
            (latin, "1", "2", b"x=2\n# caf\xe9\n"),
            (latin, "caf\ufffd", "tea", latin),
            (latin, "1", "'é'", latin),
            (wide, "1", "22", wide),
            (wide, None, "x=2\n", wide),
            (latin, None, "x=2\n# caf\ufffd\n", latin),
        ],
    )
    assert "not UTF-8" in results[1] and "only ASCII" in results[2]
    assert "UTF-16" in results[3] and "UTF-16" in results[4] and "not UTF-8" in results[5]


def test_links_stay_links_and_approval_follows_them(user):
    real, shared = user.write("real", "a\n"), user.write("shared", "a\n")
    outside = user.write(user.root / "outside", "a\n")
    for name, target in {"link": "real", "out": outside, "dangling": user.root / "new"}.items():
        (user.project / name).symlink_to(target)
    os.link(shared, user.project / "twin")
    inside = [edit("link", "a", "b"), edit("twin", "a", "longer")]
    results = user.use_tools(
        *inside, edit("out", "a", "b"), call("write", path="dangling", content=""), mode="write"
    )
    assert (user.project / "link").is_symlink() and real.read_text() == "b\n"
    assert shared.read_text() == "longer\n"
    assert all("outside the project" in result for result in results[2:])
    assert outside.read_text() == "a\n" and not (user.root / "new").exists()


def test_modes_are_kept_and_new_files_follow_the_umask(user):
    script = user.write("run", "a\n")
    script.chmod(0o755)
    user.use_tools(edit("run", "a", "b"), call("write", path="deep/new", content="x"), umask=0o002)
    assert stat.S_IMODE(script.stat().st_mode) == 0o755
    assert stat.S_IMODE((user.project / "deep/new").stat().st_mode) == 0o664


def test_a_mask_is_never_written_back(user):
    original = f"key = '{KEY}'\nretries = 1\n"
    path = user.write("conf.py", original)
    results = user.use_tools(
        call("read", path="conf.py"),
        call("write", path="conf.py", content=f"key = '{MASK}'\nretries = 2\n"),
        call("write", path="copy.py", content=f"key = '{MASK}'\n"),
        edit("conf.py", f"key = '{MASK}'", f"token = '{MASK}'"),
        edit("conf.py", "retries = 1", f"other = '{MASK}'"),
        call("ast_edit", pattern="retries = $N", rewrite=f"retries = '{MASK}'"),
        edit("conf.py", "retries = 1", "retries = 2"),
    )
    assert MASK in results[0] and all("hides a key" in result for result in results[1:6])
    assert path.read_text() == original.replace("= 1", "= 2") and not path.with_name("copy.py").exists()
    assert KEY not in user.sessions()[-1].read_text()


def test_an_inexact_edit_is_refused_with_the_reason(user):
    text = "def total(items):\n\treturn sum(items)\n\nx = 1\nx = 1\naaa\n"
    path, long = user.write("a.txt", text), user.write("long", "x" * 9000)
    refusals = {
        "1\tdef total(items):\n2\t\treturn sum(items)": edit(
            "a.txt", "def total(items):\n  return sum(items)", ""
        ),
        "2\t\treturn sum(items)": edit("a.txt", "return sum(item)", ""),
        "lines 4 and 5": edit("a.txt", "x = 1", "x = 2"),
        "more than once": edit("a.txt", "aa", "b"),
        "line numbers": edit("a.txt", "4\tx = 1", "x"),
        "is empty": edit("a.txt", "", "x"),
        "are the same": edit("a.txt", "aaa", "aaa"),
        "Give both": call("edit", path="a.txt", old_string="aaa"),
        "does not exist": edit("b.txt", "a", "b"),
        "not an ordinary file": edit(".", "a", "b"),
        "names a folder": call("write", path="new/", content=""),
        "a.txt is a file": call("write", path="a.txt/deep/b", content=""),
        "left out text": call("write", path="long", content="x" * 4000 + CUT_MARK),
    }
    for reason, result in zip(refusals, user.use_tools(*refusals.values()), strict=True):
        assert reason in result
    assert path.read_text() == text and long.stat().st_size == 9000


def test_several_replacements_are_one_step(user):
    path = user.write("a", "left right left end\n")

    def several(*pairs):
        edits = [{"old_string": old, "new_string": new, "replace_all": old == "left"} for old, new in pairs]
        return call("edit", path="a", edits=edits)

    results = user.use_tools(
        several(("right", "x"), ("absent", "y")),
        several(("right left", "x"), ("left end", "y")),
        several(("left", "right"), ("right", "left")),
    )
    assert "Edit 2 of 2" in results[0] and "overlap" in results[1]
    assert path.read_text() == "right left right end\n"


def test_a_file_that_changed_since_it_was_read_is_not_overwritten(user):
    path = user.write("a", "one\n")
    results = user.use_tools(
        call("read", path="a"),
        shell("touch a"),
        edit("a", "one", "two"),
        shell("echo theirs >> a"),
        edit("a", "two", "three"),
        call("write", path="a", content="mine\n"),
        call("read", path="a"),
        edit("a", "two", "four"),
    )
    assert ["changed since" in result for result in results] == [False] * 4 + [True] * 2 + [False] * 2
    assert path.read_text() == "four\ntheirs\n"


def test_that_holds_across_a_resume_and_for_mentions(user):
    paths = [user.write(name, "one\n") for name in "ab"]
    user.chat(call("read", path="a"), say("Seen."), prompt="See @b")
    for path in paths:
        path.write_text("theirs\n")
    user.chat(*(call("write", path=name, content="mine\n") for name in "ab"), say("Done."), flags=["-c"])
    assert all("changed since" in result for result in user.model.requests[-1].results[1:])
    assert [path.read_text() for path in paths] == ["theirs\n"] * 2


@pytest.mark.live  # the protocol's SDK is slow to import
def test_an_edit_never_disagrees_with_the_editors_text(user):
    path = user.write("a.py", "saved()\r\n")
    rewrite = {"pattern": "saved()", "rewrite": "x()"}

    def results(buffer, *calls):
        editor.buffers[str(path)] = buffer
        user.model.play([*calls, say("Done.")])
        editor.prompt("Go.")
        return user.model.requests[-1].results[-len(calls) :]

    # Unchecked, since importing the schema could make the editor too slow for omp to wait for.
    with AcpClient(user, capabilities={"fs": {"readTextFile": True}}, checked=False) as editor:
        editor.new()
        shown, edited, _, rewritten = results(
            "typed()\nsaved()\n",
            call("read", path="a.py"),
            edit("a.py", "saved", "x"),
            call("ast_edit", **rewrite),
            call("ast_edit", **rewrite, apply=True),
        )
        assert shown.startswith("1\ttyped()")
        assert "unsaved changes" in edited and "unsaved changes" in rewritten
        assert "changed since you read it" in results("saved()\n", edit("a.py", "saved", "x"))[0]
        # The editor has yet to reload the first edit when the second comes.
        results("saved()\n", call("read", path="a.py"), edit("a.py", "saved", "x"), edit("a.py", "x", "y"))
    assert path.read_bytes() == b"y()\r\n"


def test_hashline_applies_exactly_what_was_asked_and_never_guesses(user):
    user.configure({"edit": {"mode": "hashline"}})
    first, second = b"a\r\nb\r\n}\r\n", b"a\r\nif (x) {\r\n}\r\n}\r\n"
    path, shifted = user.write("a.txt", first), user.write("shifted", "x\ny\n" * 3)

    def lines(snapshot, *edits, path="a.txt"):
        return call("edit", path=path, tag=tag_of(stamp_of(snapshot)), edits=edits)

    refusals = {
        "Read it again": lines(first, {"first": 1, "lines": []}),
        "not that of shifted": lines(b"x\ny\n" * 2, {"first": 3, "lines": ["z"]}, path="shifted"),
        "no line 5": lines(second, {"first": 4, "last": 5, "lines": []}),
        "comes before": lines(second, {"first": 3, "last": 2, "lines": []}),
        "overlap": lines(second, {"first": 1, "last": 3, "lines": []}, {"after": 2, "lines": ["x"]}),
        "either first": lines(second, {"first": 1, "after": 2, "lines": []}),
        "change nothing": lines(second, {"first": 1, "lines": ["a"]}),
    }
    shown, changed, *refused, _ = user.use_tools(
        call("read", path="a.txt"),
        lines(first, {"first": 2, "lines": ["if (x) {", "}"]}),
        *refusals.values(),
        lines(second, {"first": 3, "last": 4, "lines": []}, {"after": 0, "lines": ["top"]}),
    )
    assert shown == f"[a.txt#{tag_of(stamp_of(first))}]\n1:a\n2:b\n3:}}"
    assert changed.endswith(f"[a.txt#{tag_of(stamp_of(second))}]\n1:a\n2:if (x) {{\n3:}}\n4:}}")
    for reason, text in zip(refusals, refused, strict=True):
        assert reason in text
    assert path.read_bytes() == b"top\r\na\r\nif (x) {\r\n" and "z" not in shifted.read_text()
