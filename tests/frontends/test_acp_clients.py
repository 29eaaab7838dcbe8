"""`omp acp` with the habits of real clients: CodeCompanion, Toad and the ACP registry's check."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omp.frontends.acp.buffers import shows_file
from tests.frontends.test_acp import editor, refusal  # noqa: F401
from tests.support.acp_client import AcpClient
from tests.support.scripted_model import call, say
from tests.support.terminal import Terminal
from tests.support.user import OMP

# ruff: noqa: F811


def answer_by_kind(editor, *kinds):
    """Answer as CodeCompanion does, which has one key for each kind. Return the calls that it showed."""
    shown = []
    for kind in kinds:
        request = editor.wait_until(lambda: editor.asked()[len(shown) :])[0]
        by_kind = {option["kind"]: option["optionId"] for option in request["params"]["options"]}
        assert len(by_kind) == len(request["params"]["options"])
        editor.send(id=request["id"], result={"outcome": {"outcome": "selected", "optionId": by_kind[kind]}})
        shown.append(request["params"]["toolCall"])
    return shown


def test_choices_come_one_at_a_time_to_an_editor_that_may_show_only_kinds(user, editor):
    options = ["no", "always", "blue"]
    user.model.play([call("ask", question="Which?", options=options)] * 2 + [say("Ok.")])
    editor.initialize(name="CodeCompanion.nvim")
    editor.new()
    turn = editor.begin_prompt("Go.")
    shown = answer_by_kind(editor, "reject_once", "allow_once", *["reject_once"] * 3)
    editor.result(turn)
    assert [each["title"] for each in shown[2:]] == [
        f"Which? · choice {number} of 3: {label}" for number, label in enumerate(options, 1)
    ]
    assert user.model.requests[-1].results == ["always", "The user did not answer."]
    assert "> - no\n> - always\n> - blue" in editor.text()


def test_the_first_content_item_of_an_approval_is_the_whole_change(user, editor):
    user.configure({"tools": {"approvalMode": "always-ask"}})
    path = user.write("a.txt", "old\n" + "same\n" * 20 + "old\n")
    user.model.play(
        [call("edit", path="a.txt", old_string="old", new_string="new", replace_all=True), say("Ok.")]
    )
    editor.initialize(name="CodeCompanion.nvim")
    editor.new()
    turn = editor.begin_prompt("Go.")
    (shown,) = answer_by_kind(editor, "allow_once")
    editor.result(turn)
    first = shown["content"][0]
    assert (first["type"], first["oldText"].count("old"), first["newText"].count("new")) == ("diff", 2, 2)
    assert (shown["kind"], shown["locations"]) == ("edit", [{"path": str(path)}])
    assert "Allow this?" in editor.text() and path.read_text().count("new") == 2


@pytest.mark.parametrize("reply", [{"error": {"code": -32603, "message": "No terminal"}}, {"result": None}])
def test_a_client_s_error_is_not_the_user_s_refusal(user, editor, reply):
    user.model.play([call("bash", command="touch marker", unconfined=True), say("Ok.")])
    editor.new()
    turn = editor.begin_prompt("Go.")
    editor.send(id=editor.wait_until(editor.asked)[0]["id"], **reply)
    editor.result(turn)
    (result,) = user.model.requests[-1].results
    assert result.startswith("The editor could not put the question") and result in editor.text()
    assert not (user.project / "marker").exists()


def test_a_latin_1_file_is_not_unsaved_for_how_the_editor_decodes_it(user, editor):
    path = user.write("a.txt", b"caf\xe9 one\n")
    first = call("edit", path="a.txt", old_string="one", new_string="two")
    user.model.play(
        [first, say("Ok."), call("edit", path="a.txt", old_string="two", new_string="3"), say("Ok.")]
    )
    editor.initialize({"fs": {"readTextFile": True}})
    editor.new()
    editor.buffers[str(path)] = "caf one\n"  # Toad drops the byte
    editor.prompt("Go.")
    editor.buffers[str(path)] = "café two, typed\n"
    editor.prompt("Go.")
    assert path.read_bytes() == b"caf\xe9 two\n" and "unsaved" in user.model.requests[-1].results[-1]


@given(st.text("aé€\n", max_size=12), st.sampled_from(["utf-8", "cp1252", "iso8859-15"]))
def test_any_reading_of_a_file_is_saved_and_any_typing_is_not(text, encoding):
    data = text.encode(encoding)
    for buffer in (text, data.decode(errors="ignore"), data.decode(errors="replace")):
        assert shows_file(buffer, data) and not shows_file(buffer + "x", data)


def test_the_registry_finds_a_terminal_login_and_it_sets_up_a_model(user, editor):
    (user.state / "models.yml").unlink()
    assert [method.get("type") for method in editor.greeting["authMethods"]] == [None]
    (method,) = editor.initialize({"_meta": {"terminal-auth": True}})["authMethods"]
    assert editor.initialize({"auth": {"terminal": True}})["authMethods"] == [method]
    assert method["type"] == "terminal"
    assert (
        refusal(editor.new)[0] == refusal(editor.request, "authenticate", methodId=method["id"])[0] == -32000
    )

    whole = method["_meta"]["terminal-auth"]
    for argv in ([whole["command"], *whole["args"]], [OMP, "acp", *method["args"]]):
        terminal = Terminal(argv, user.project, user.env)
        terminal.wait_for("Your choice")
        terminal.enter("2")
        terminal.enter(user.model.url)
        assert terminal.wait_exit() == 0, terminal.text
        terminal.close()
    assert editor.request("authenticate", methodId=method["id"]) == {} and editor.new()


def test_sessions_are_renamed_and_deleted_whether_open_or_not(user, editor):
    def titles():
        return [each["title"] for each in editor.request("session/list")["sessions"]]

    user.model.play([say("One."), say("Two.")])
    first = {"sessionId": editor.new()["sessionId"]}
    assert editor.request("session/set_title", **first, title=" Before\n any ") == {"title": "Before any"}
    editor.prompt("Hello.")
    assert titles() == ["Before any"] == [each["title"] for each in editor.updates("session_info_update")]
    editor.close()
    editor.request("session/set_title", **first, title="Closed")
    assert titles() == ["Closed"]
    assert refusal(editor.request, "session/set_title", **first, title=" ")[0] == -32602
    assert refusal(editor.request, "session/set_title", sessionId="none", title="x")[0] == -32002
    second = {"sessionId": editor.new()["sessionId"]}
    editor.prompt("Again.")
    for session in (first, second, first, {"sessionId": ""}):
        assert editor.request("session/delete", **session) == {}
    assert user.sessions() == titles() == [] and refusal(editor.prompt, "Hi.")[0] == -32002


def test_additional_directories_are_worked_in_without_a_question(user, editor):
    library = user.write(user.root / "library/a.txt", "old\n").parent
    (user.root / "link").symlink_to(library)
    user.model.play(
        [call("edit", path=str(library / "a.txt"), old_string="old", new_string="new"), say("Ok.")]
    )
    assert "additionalDirectories" in refusal(editor.new, additionalDirectories=["library"])[1]
    editor.new(additionalDirectories=[str(user.root / "link")])
    editor.choices = ["no"]
    editor.prompt("Go.")
    assert (library / "a.txt").read_text() == "new\n" and not editor.asked()


def test_an_unsaved_thread_is_open_in_one_editor_at_a_time(user, editor):
    user.model.play([say("First."), say("Second.")])
    session = editor.new()["sessionId"]
    with AcpClient(user) as other:
        assert "another omp" in refusal(other.load, session)[1]
        assert "another omp" in refusal(other.request, "session/delete", sessionId=session)[1]
        editor.close()
        opening = {"sessionId": session, "cwd": str(user.project), "mcpServers": []}
        for number in [other.begin("session/load", **opening) for _ in range(2)]:
            other.result(number)
        assert "another omp" in refusal(editor.load, session)[1]
        other.prompt("One.")
    editor.load(session)
    editor.prompt("Two.")
    assert len(user.sessions()) == 1 and "Second." in json.dumps(user.entries())


def test_an_approval_of_a_patch_names_its_files_and_what_is_moved_or_deleted(user, editor):
    user.configure({"tools": {"approvalMode": "always-ask"}})
    user.declare_model({"models": [{"id": "gpt-5"}]})
    for name in "abc":
        user.write(name, f"old {name}\n")
    update = "*** Update File: a\n@@\n-old a\n+new a\n"
    several = f"{update}*** Update File: b\n*** Move to: d\n@@\n-old b\n+new b\n*** Delete File: c\n"
    patches = [
        call("apply_patch", input=f"*** Begin Patch\n{body}*** End Patch") for body in (update, several)
    ]
    user.model.play([*patches, say("Ok.")])
    editor.initialize(name="CodeCompanion.nvim")
    editor.new()
    turn = editor.begin_prompt("Go.")
    one, many = (shown["content"][0] for shown in answer_by_kind(editor, "reject_once", "reject_once"))
    editor.result(turn)
    assert (one["path"], one["newText"]) == (str(user.project / "a"), "new a\n")
    assert f"new a\n── {user.project}/d\nnew b\n" in many["newText"]
    assert "> b → d\n> c (deleted)" in editor.text()
