import sys
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from omp.base.project import find_project
from omp.features.lsp.source import Source, path_of
from omp.workspace import trust
from tests.support.live import SERVERS
from tests.support.scripted_model import call, say
from tests.support.user import is_running


def serve(user, *manners, trusted=True, wait=30, **others):
    """Configure toy servers, and return a function that gives the ids of those that were started."""
    log = user.write(user.root / "pids", "")
    command = [sys.executable, "-S", str(SERVERS / "language-server")]
    servers = {
        f"toy{number}": {"command": [*command, manner, str(log)], "extensions": [".toy"]}
        for number, manner in enumerate(manners)
    }
    user.configure({"lsp": {"servers": servers | others, "waitSeconds": wait}})
    trust.set_trusted(find_project(user.project), trusted)
    return lambda: log.read_text().split()


def lsp(action, path="a.toy", **more):
    return call("lsp", action=action, path=path, **more)


def edit(old, new):
    return call("edit", path="a.toy", old_string=old, new_string=new)


def test_nothing_starts_without_trust_or_need(user):
    started = serve(user, "sound", trusted=False)
    user.write("a.toy", "one\n")
    assert "no tool `lsp`" in user.use_tools(edit("one", "two"), lsp("diagnostics"))[1]
    assert "omp trust" in user.run("chat", "-p", "/lsp", code=1).stderr
    serve(user, "sound")
    user.use_tools(call("read", path="a.toy"))
    assert "lsp" not in user.model.requests[0].tool_names and started() == []


def test_an_edit_reports_only_the_diagnostics_that_it_brought(user):
    started = serve(user, "sound")
    user.write("a.toy", "one\nold BAD\n")
    listed, moved, broke, _, after_shell = user.use_tools(
        lsp("diagnostics"),
        edit("one", "one\ntwo"),
        edit("old BAD", "old BAD\nnew BAD"),
        call("bash", command="echo fine > a.toy"),
        lsp("diagnostics"),
    )
    assert listed == "a.toy:2: error: that is bad" and moved == "Changed a.toy (+1 -0)."
    assert broke.endswith("toy0 reports 1 new problem:\na.toy:4: error: that is bad")
    assert after_shell == "No problems."
    assert len(started()) == 1 and not is_running(started()[0])


def test_a_first_edit_says_that_it_was_not_checked(user):
    serve(user, "sound")
    user.write("a.toy", "one\n")
    assert "has not checked this yet" in user.use_tools(edit("one", "BAD"))[0]


def test_a_patch_reports_for_each_of_its_files(user):
    serve(user, "sound")
    user.declare_model(id="gpt-5")
    user.write("a.toy", "one\n")
    patch = "*** Begin Patch\n*** Update File: a.toy\n+BAD\n*** Add File: b.toy\n+BAD\n*** End Patch"
    result = user.use_tools(lsp("diagnostics"), call("apply_patch", input=patch))[1]
    assert "a.toy:2: error" in result and "b.toy:1: error" in result


def test_a_hung_server_holds_up_no_edit_and_is_reaped(user):
    started = serve(user, "sound", wait=0.2)
    path = user.write("a.toy", "one\n")
    results = user.use_tools(lsp("diagnostics"), edit("one", "HANG"), edit("HANG", "x" * 500_000))
    assert all("has not checked this yet" in result for result in results[1:])
    assert path.stat().st_size == 500_001 and not is_running(started()[0])


def test_a_subagent_uses_the_same_server(user):
    started = serve(user, "sound")
    user.write("a.toy", "BAD\n")
    scouting = call("task", tasks=[{"task": "Look.", "agent": "scout"}])
    results = user.use_tools(scouting, lsp("diagnostics"), say("Seen."), lsp("diagnostics"))
    assert user.model.requests[2].results == results[1:] == ["a.toy:1: error: that is bad"]
    assert len(started()) == 1


def test_a_dead_server_is_replaced(user):
    started = serve(user, "sound")
    user.write("a.toy", "one\n")
    results = user.use_tools(
        lsp("diagnostics"), edit("one", "CRASH"), edit("CRASH", "BAD"), lsp("diagnostics")
    )
    assert results[1].startswith("Changed") and results[3] == "a.toy:1: error: that is bad"
    assert len(started()) == 2


def test_a_server_that_cannot_start_gives_way_or_says_why(user):
    serve(user, "broken", "babbling")
    user.write("a.toy", "BAD\n")
    result = user.use_tools(lsp("diagnostics"))[0]
    assert "the licence has run out" in result and "not the Language Server Protocol" in result
    serve(user, "broken", "sound")
    assert user.use_tools(lsp("diagnostics")) == ["a.toy:1: error: that is bad"]


def test_bad_questions_answers_and_settings_are_explained(user):
    serve(user, "sound", zls={"command": "no-such-zls", "extensions": ["zig"]})
    user.write("a.toy", "one two\n")
    user.write("a.unknown", "")
    cases = {
        "Line 1 has `on` 0 times: one two": lsp("hover", line=1, symbol="on"),
        "needs a symbol": lsp("definition"),
        "needs a new_name": lsp("rename", line=1, symbol="one"),
        "No such file": lsp("diagnostics", "b.toy"),
        "No language server is installed": lsp("diagnostics", "a.unknown"),
        "does not follow the protocol": lsp("symbols"),
    }
    for expected, result in zip(cases, user.use_tools(*cases.values()), strict=True):
        assert expected in result
    assert user.last.stderr.count("zls needs no-such-zls") == 1
    user.configure({"lsp": {"servers": {"zls": {"comand": "zls"}}}})
    assert "comand" in user.chat(code=1).stderr


def rename(**more):
    return lsp("rename", line=2, symbol="old", occurrence=2, new_name="fresh", **more)


def test_rename_counts_in_utf16_and_keeps_every_other_byte(user):
    serve(user, "sound")
    before = b"\xef\xbb\xbfold \xe9\r\n" + "😀 old \u2028😀 old\r\n".encode()
    first, second = user.write("a.toy", before), user.write("my dir/é#.toy", "😀😀 old")
    references, preview, applied = user.use_tools(
        lsp("references", line=1, symbol="old"), rename(), rename(apply=True), mode="write"
    )
    assert references.endswith("\nmy dir/é#.toy:1:😀😀 old") and "Nothing has changed yet" in preview
    assert applied == "Changed a.toy, my dir/é#.toy (2 files, +3 -3)."
    assert first.read_bytes() == before.replace(b"old", b"fresh") and second.read_text() == "😀😀 fresh"
    user.run("chat", "-c", "-p", "/undo")
    assert first.read_bytes() == before and second.read_text() == "😀😀 old"


def test_rename_changes_all_files_or_none(user):
    serve(user, "sound")
    files = [user.write(name, "\nold old\n") for name in ("a.toy", ".omp/b.toy")]
    new_use = call("write", path="c.toy", content="old\n")
    results = user.use_tools(rename(), rename(apply=True), new_use, rename(apply=True), mode="write")
    assert "controls git or omp" in results[1] and "Preview (3 files" in results[3]
    serve(user, "roaming")
    assert "outside the project" in user.use_tools(rename())[0]
    assert [file.read_text() for file in files] == ["\nold old\n"] * 2


@settings(max_examples=30)
@given(st.text("a😀é\n\u2028 "), st.text("a😀é ", max_size=8))
def test_a_position_leads_back_to_its_symbol(above, left):
    source = Source(Path("a"), f"{above}\n{left} name".encode())
    position = source.position_of("name", above.count("\n") + 2, 1)
    assert position["character"] == len(left) + left.count("😀") + 1
    assert source.text[source.offset_of(position) :] == "name"


def test_odd_file_names_survive_as_uris(tmp_path):
    path = tmp_path.resolve() / "a b#?%20é\udcff.py"
    assert path_of(path.as_uri()) == path


def test_a_file_that_a_read_rule_denies_is_neither_quoted_nor_renamed_in(user):
    user.write(".claude/settings.json", '{"permissions": {"deny": ["Read(vault/**)"]}}')
    serve(user, "sound")
    user.write("a.toy", "\nold old\n")
    user.write("vault/b.toy", "old plans")
    results = user.use_tools(lsp("references", line=2, symbol="old"), rename())
    assert "a.toy:2" in results[0] and "plans" not in "".join(results)
