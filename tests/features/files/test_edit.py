import os
import stat

import pytest

from omp.base.secrets import MASK
from omp.features.files.lines import CUT_MARK
from omp.features.files.seen import stamp_of, tag_of
from omp.workspace.editing import diffs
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
        calls += [
            call("read", path=name),
            edit(name, old, new) if old else call("write", path=name, content=new),
        ]
    results = user.use_tools(*calls)[1::2]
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
        call("read", path="b"),
        call("write", path="b", content="new\n"),
        call("write", path="c", content="new\n"),
    )
    assert results[0] == "1\thello"
    written = [path.with_name(name).read_bytes() for name in "abc"]
    assert written == [b"\xef\xbb\xbfbye\n", b"\xef\xbb\xbfnew\n", b"new\n"]


def test_stray_bytes_in_utf8_survive(user):
    stray = "x=1 größer\n".encode() + b"# caf\xe9\n"
    results = check_edits(
        user,
        [
            (stray, "1", "é", stray.replace(b"1", "é".encode())),
            (stray, "caf\ufffd", "tea", stray),
            (stray, None, "x=2\n# caf\ufffd\n", stray),
        ],
    )
    assert "not UTF-8" in results[1] and "not UTF-8" in results[2]


def test_a_file_keeps_its_encoding(user):
    texts = {
        "cp1252": "x = 1\r\n# Größe der Datei prüfen\r\n",
        "cp1251": "x = 1\n# Проверить размер файла\n",
        "shift_jis": "x = 1\n# ファイルの大きさを確かめる\n",
        "utf-16-le": "\ufeffx = 1\r\n# naïve 😀\r\n",
        "utf-16-be": "\ufeffx = 1\n# naïve 😀\n",
        "utf-32-le": "\ufeffx = 1\n# naïve 😀\n",
    }
    cases = []
    for encoding, text in texts.items():
        word = text.split()[4]
        cases.append(
            (
                text.encode(encoding),
                f"1\n# {word}",
                f"{word}\n# 2",
                text.replace(word, "2").replace("1", word).encode(encoding),
            )
        )
    german = texts["cp1252"].encode("cp1252")
    cases += [(german, None, "schön\n", b"sch\xf6n\r\n"), (german, "1", "😀", german)]
    results = check_edits(user, cases)
    assert "It is still cp1252." in results[0] and "cp1252, which has no 😀" in results[-1]
    assert user.model.requests[-1].results[2].endswith("размер файла\n[Read as cp1251, which an edit keeps]")


def test_a_missed_edit_names_what_cannot_be_seen(user):
    user.write("a", "one\u00a0two\n\tindented\nzero\u200bwidth\nit\u2019s\ncafe\u0301\nplain text\nend \nx\n")
    cases = {
        "one two": "Line 1 has U+00A0 (NO-BREAK SPACE) in column 4",
        "    indented": "Line 2 has a tab",
        "zerowidth": "U+200B",
        "it's": "U+2019",
        "caf\u00e9": "U+0301",
        "plain\u00a0text": "Your text has U+00A0",
        "end\nx": "white space",
    }
    results = user.use_tools(*(edit("a", old, "new") for old in cases))
    assert [
        expected for expected, result in zip(cases.values(), results, strict=True) if expected not in result
    ] == []


def test_other_agents_spellings_work(user):
    results = user.use_tools(
        call("write", file_path="a", contents="1\n2\n3\n4\n"),
        call("edit", filePath="a", oldString="1", newString="one"),
        call("edit", path="a", edits='[{"oldText": "2", "newText": "two"}]'),
        call("read", file_path="a", start_line=2, end_line=2),
        call("read", target_file="a", view_range=[3, -1]),
        call("read", path="a", tail=1),
    )
    assert (user.project / "a").read_text() == "one\ntwo\n3\n4\n" and "Ignored" not in str(results)
    assert results[3].startswith("2\ttwo\n[") and results[4:] == ["3\t3\n4\t4", "4\t4"]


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

    def save(request):
        if len(request.results) == 3:
            path.write_text(path.read_text() + "theirs\n")

    user.model.respond = save
    results = user.use_tools(
        call("read", path="a"),
        shell("echo own >> a"),
        edit("a", "one", "two"),
        edit("a", "two", "three"),
        call("write", path="a", content="mine\n"),
        call("read", path="a"),
        edit("a", "two", "four"),
    )
    assert ["changed since" in result for result in results] == [False] * 3 + [True] * 2 + [False] * 2
    assert path.read_text() == "four\nown\ntheirs\n"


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


def test_changes_far_apart_leave_the_blank_lines_between_them_out_of_the_diff():
    middle = "".join(f"int f{number}(void);\n\n" for number in range(400))
    diff = diffs.unified(f"a\n\n{middle}z\n".encode(), f"b\n{middle}y\n\n".encode())
    assert diffs.tally(diff) == "+3 -3" and diff.count("@@ -") == 2
