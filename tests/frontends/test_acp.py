"""`omp acp`, driven as an editor drives it."""

import base64
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from omp.workspace.editing import diffs
from tests.support import mcp_server
from tests.support.acp_client import AcpClient, Refused
from tests.support.scripted_model import MODEL, Reply, call, say, sse
from tests.support.user import eventually, is_running

SLEEPER = "echo partial; sleep 300 & echo $! > pid.tmp; mv pid.tmp pid; wait"
ODD = "a\u2028b\u0085c"

HOOKS = "extensions: [.omp/extensions/loud.py]\nhooks: [{event: tool_call, command: touch by-hook}]\n"


@pytest.fixture
def editor(user):
    with AcpClient(user, cwd="/") as client:
        yield client


def refusal(action, *arguments, **more):
    with pytest.raises(Refused) as caught:
        action(*arguments, **more)
    return caught.value.code, str(caught.value)


def current(options):
    return {option["id"]: option["currentValue"] for option in options}


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def test_a_turn_shows_text_calls_diffs_plan_and_usage_and_a_load_replays_it(user, editor):
    path = str(user.write("a.py", "".join(f"line{n}\n" for n in range(1, 21))))
    user.declare_model(cost={"input": 1, "output": 1}, contextWindow=50_000)
    user.model.play(
        [
            call("todo", todos=[{"content": "Edit", "status": "in_progress"}, {"content": "Check"}]),
            call("edit", path="a.py", old_string="line10", new_string="tenth"),
            call("write", path="new.txt", content="fresh\n"),
            call("read", path="missing"),
            sse(
                delta(reasoning_content="Hmm."),
                delta(content="All "),
                delta("stop", content="done."),
                "[DONE]",
            ),
        ]
    )
    editor.new()
    assert not editor.updates()  # none comes before the editor knows the session
    assert editor.prompt("Change it.") == "end_turn"
    _, edit, write, read = editor.calls()
    assert (editor.text(), editor.text("agent_thought_chunk")) == ("All done.", "Hmm.")
    assert (edit["kind"], edit["status"], edit["locations"]) == (
        "edit",
        "completed",
        [{"path": path, "line": 10}],
    )
    old = "line8\nline9\nline10\nline11\nline12\n"
    assert edit["content"] == [
        {"type": "diff", "path": path, "oldText": old, "newText": old.replace("line10", "tenth")}
    ]
    assert (write["content"][0]["oldText"], write["content"][0]["newText"]) == (None, "fresh\n")
    assert (read["status"], read["title"]) == ("failed", "read missing")
    assert [step["status"] for step in editor.updates("plan")[0]["entries"]] == ["in_progress", "pending"]
    usage = editor.updates("usage_update")[-1]
    assert (usage["used"], usage["size"], usage["cost"]["amount"]) == (110, 50_000, pytest.approx(440e-6))
    assert editor.updates("session_info_update")[-1]["title"] == "Change it."

    user.model.play([say("Again.")])
    session, shown = editor.session, editor.calls()
    editor.close()
    editor.messages.clear()
    (listed,) = editor.request("session/list", cwd=str(user.project))["sessions"]
    assert (listed["sessionId"], listed["title"]) == (session, "Change it.")
    editor.load(session)
    assert (editor.text("user_message_chunk"), editor.text()) == ("Change it.", "All done.")
    assert [each["content"] for each in editor.calls()] == [each["content"] for each in shown]
    assert "another omp" in user.run("chat", "-c", "-p", "Hi.", code=1).stderr
    editor.close()
    editor.load(session, "session/resume")
    editor.prompt("More.")
    assert editor.text() == "All done.Again." and "All done." in user.model.requests[0].text


def test_the_plan_goes_back_with_the_conversation(user, editor):
    first, second = (call("todo", todos=[{"content": name, "status": "pending"}]) for name in ("One", "Two"))
    user.model.play([first, say("Planned."), second, say("Changed.")])
    editor.initialize()
    editor.new()
    for line in ("Plan.", "Change it.", "/undo", "/undo"):
        editor.prompt(line)
    plans = [[step["content"] for step in update["entries"]] for update in editor.updates("plan")]
    assert plans == [["One"], ["Two"], ["One"], []]


def test_a_thread_that_never_got_a_prompt_loads_empty_and_is_saved_under_its_id(user, editor):
    with AcpClient(user) as earlier:
        earlier.new()
    user.model.play([say("First.")])
    editor.load(earlier.session)
    assert "starts empty" in editor.text() and editor.prompt("Hello.") == "end_turn"
    editor.messages.clear()
    editor.load(earlier.session)
    assert (editor.text("user_message_chunk"), editor.text()) == ("Hello.", "First.")
    assert user.entries()[0]["id"] == earlier.session


def test_approvals_follow_the_terminal_s_rules(user, editor):
    user.write(".env", "A=1\n")
    commands = ["touch refused", "touch forged", "touch once", "touch always", "touch unasked"]
    script = [call("bash", command=command, unconfined=True) for command in commands]
    user.model.play([*script, call("edit", path=".env", old_string="1", new_string="2"), say("Done.")])
    editor.new()
    editor.choices = ["no", "not offered", "once", "always", "no"]
    editor.prompt("Go.")
    first, *_, last = (message["params"] for message in editor.asked())
    assert [option["kind"] for option in first["options"]] == ["allow_once", "allow_always", "reject_once"]
    assert first["toolCall"]["toolCallId"] == editor.calls()[0]["toolCallId"]
    assert first["toolCall"]["title"] == "bash touch refused" and len(editor.asked()) == 5
    assert (
        last["toolCall"]["content"][0]["newText"] == "A=2\n"
        and (user.project / ".env").read_text() == "A=1\n"
    )
    assert sorted(path.name for path in user.project.glob("[a-z]*")) == ["always", "once", "unasked"]


def test_cancel_stops_a_stream_a_command_a_question_and_a_menu(user, editor):
    held = Reply(["Half", " never"], hold_at=2)
    script = [call("bash", command=SLEEPER), call("bash", command="touch marker")]
    user.model.play([held, *script, Reply(["Old", " never"], hold_at=2), say("New.")])
    user.configure({"tools": {"approvalMode": "always-ask"}})
    editor.new()
    editor.choices = ["once"]
    for text, moment in [
        ("Stream.", lambda: "Half" in editor.text()),
        ("Run.", lambda: "partial" in str([each.get("content") for each in editor.calls()])),
        ("Ask.", lambda: len(editor.asked()) == 2),
        ("/model", lambda: len(editor.asked()) == 3),
    ]:
        turn = editor.begin_prompt(text)
        editor.wait_until(moment)
        editor.cancel()
        assert editor.result(turn) == {"stopReason": "cancelled"}
    assert [each["status"] for each in editor.calls()] == ["failed"] * 3
    old = editor.begin_prompt("One.")
    editor.wait_for("Old")
    assert editor.prompt("Two.") == "end_turn" and editor.result(old) == {"stopReason": "cancelled"}
    assert not is_running(int((user.project / "pid").read_text())) and not (user.project / "marker").exists()


def test_either_side_can_withdraw_a_request(user, editor):
    user.model.play([call("bash", command="touch marker", unconfined=True), say("Next.")])
    editor.new()
    turn = editor.begin_prompt("Go.")
    (question,) = editor.wait_until(editor.asked)
    editor.send(method="$/cancel_request", params={"requestId": turn})
    assert refusal(editor.result, turn)[0] == -32800
    (withdrawal,) = editor.wait_until(lambda: editor.asked("$/cancel_request"))
    assert withdrawal["params"] == {"requestId": question["id"]}
    editor.send(id=question["id"], result={"outcome": {"outcome": "selected", "optionId": "once"}})
    assert editor.prompt("Go on.") == "end_turn" and not (user.project / "marker").exists()


def test_unknown_fields_null_lists_and_malformed_capabilities_are_let_pass(user, editor):
    user.write("a.txt", "on disk\n")
    user.model.play([call("read", path="a.txt"), say("Done.")])
    editor.request("initialize", clientInfo=3, protocolVersion="0.1", clientCapabilities={"fs": 7, "new": {}})
    editor.session = editor.request("session/new", cwd=str(user.project), mcpServers=None, _meta={})[
        "sessionId"
    ]
    assert editor.prompt({"type": "text", "text": "Go.", "annotations": None}) == "end_turn"
    assert user.model.requests[-1].results == ["1\ton disk"] and not editor.asked("fs/read_text_file")


def test_modes_models_and_slash_commands(user, editor):
    user.declare_model({"models": [{"id": MODEL}, {"id": "other"}]})
    plan = call("propose_plan", plan="# Step one")
    user.model.play(
        [call("write", path="a", content=""), plan, call("write", path="b", content=""), say("Done.")]
    )
    opened = editor.new()
    session = {"sessionId": editor.session}
    assert current(opened["configOptions"])["model"] == f"local/{MODEL}"
    for name, value in [("model", "local/other"), ("thinking", "high"), ("approval", "yolo")]:
        changed = editor.request("session/set_config_option", **session, configId=name, value=value)
        assert current(changed["configOptions"])[name] == value
    editor.request("session/set_mode", **session, modeId="plan")
    editor.choices = ["run"]
    editor.prompt("Plan it.")
    assert [update["currentModeId"] for update in editor.updates("current_mode_update")] == [
        "plan",
        "default",
    ]
    assert "# Step one" in editor.text() and user.model.requests[0].json["model"] == "other"
    assert not (user.project / "a").exists() and (user.project / "b").exists()

    names = {
        command["name"] for command in editor.updates("available_commands_update")[-1]["availableCommands"]
    }
    assert {"model", "plan", "jobs", "usage"} <= names and names.isdisjoint({"!", "new"})
    editor.choices = [f"local/{MODEL}"]
    for line in ("/usage", "/help", "/model", "/new"):
        assert editor.prompt(line) == "end_turn"
    assert "/jobs [[stop] N]" in editor.text() and "/resume" not in editor.text()
    assert "```\n  requests" in editor.text() and "new thread" in editor.text()
    assert current(editor.updates("config_option_update")[-1]["configOptions"])["model"] == f"local/{MODEL}"
    assert "Did you mean /usage?" in refusal(editor.prompt, "/usgae")[1]
    editor.prompt("!touch marker")
    assert not (user.project / "marker").exists() and len(user.model.requests) == 5


def test_images_links_embedded_text_and_unsaved_buffers_reach_the_model(user, editor):
    user.declare_model(input=["text", "image"])
    linked, draft = user.write("two words.txt", "linked text\n"), user.write("draft.txt", "on disk\n")
    Image.new("RGB", (4, 4)).save(png := io.BytesIO(), "PNG")
    picture = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(png.getvalue()).decode()}
    selection = {"uri": f"{draft.as_uri()}#L3:5", "text": "selected text"}
    edit = call("edit", path="draft.txt", old_string="on disk", new_string="x")
    user.model.play([call("read", path="draft.txt"), edit, call("read", path=linked.name), say("Seen.")])
    editor.initialize({"fs": {"readTextFile": True}})
    editor.new()
    editor.buffers[str(draft)] = "not saved yet\n"
    link = {"type": "resource_link", "name": "words", "uri": linked.as_uri()}
    editor.prompt("See", link, picture, {"type": "resource", "resource": selection})
    assert "damaged" in refusal(editor.prompt, picture | {"data": "AAAA"})[1]
    sent = user.model.requests[0].text
    assert all(part in sent for part in ("linked text", "selected text", "draft.txt:3-5", picture["data"]))
    unsaved, refused, closed = user.model.requests[-1].results
    assert "not saved yet" in unsaved and "unsaved" in refused and "linked text" in closed
    assert draft.read_text() == "on disk\n"


def test_the_model_s_questions_become_a_choice_or_a_form(user, editor):
    user.model.play(
        [call("ask", question="Which?", options=["red", "blue"]), call("ask", question="Name?"), say("Ok.")]
    )
    editor.initialize({"elicitation": {"form": {}}})
    editor.new()
    editor.choices = ["blue"]
    turn = editor.begin_prompt("Go.")
    (form,) = editor.wait_until(lambda: editor.asked("elicitation/create"))
    editor.send(id=form["id"], result={"action": "accept", "content": {"answer": "Ada"}})
    editor.result(turn)
    assert user.model.requests[-1].results == ["blue", "Ada"]


def test_sessions_in_different_folders_run_side_by_side(user, editor):
    other = user.write(user.root / "other/AGENTS.md", "The other rule.").parent
    held = say("Slow.", hold_at=0)
    user.model.play([held, call("bash", command="pwd"), say("Quick.")])
    first = editor.new()["sessionId"]
    slow = editor.begin_prompt("First.")
    eventually(lambda: user.model.requests)
    editor.new(other)
    editor.prompt("Second.")
    assert editor.text() == "Quick." and user.model.requests[-1].results == [str(other)]
    held.release.set()
    editor.result(slow)
    editor.session = first
    assert editor.text() == "Slow."
    assert ["The other rule." in request.text for request in user.model.requests] == [False, True, True]
    folders = {each["cwd"] for each in editor.request("session/list")["sessions"]}
    assert {str(user.project), str(other)} <= folders
    assert [each["title"] for each in editor.request("session/list", cwd=str(other))["sessions"]] == [
        "Second."
    ]

    (saved,) = user.state.glob("sessions/other-*/*.jsonl")
    for number in range(120):
        saved.with_name(f"copy_{number}.jsonl").write_bytes(saved.read_bytes())
    saved.with_name("broken_1.jsonl").write_text("rubbish")
    page = editor.request("session/list", cwd=str(other))
    rest = editor.request("session/list", cwd=str(other), cursor=page["nextCursor"])
    assert len({each["sessionId"] for each in page["sessions"] + rest["sessions"]}) == 121
    assert "nextCursor" not in rest


@pytest.mark.parametrize("allowed", [False, True])
def test_an_idle_session_starts_a_turn_of_its_own_only_if_allowed(user, editor, allowed):
    user.configure({"acp": {"allowAgentTurns": allowed}, "tools": {"approvalMode": "yolo"}})
    job = call("bash", command="until [ -e go ]; do sleep 0.02; done", background=True)
    user.model.play([job, say("Started."), say("Heard.")])
    editor.new()
    editor.prompt("Go.")
    user.write("go", "")
    editor.wait_for("finished.")
    if not allowed:
        editor.prompt("/jobs")
        assert len(user.model.requests) == 2
        editor.prompt("And?")
    editor.wait_for("Heard.")
    assert user.model.requests[2].text.count("): finished.") == 1


@pytest.mark.parametrize("how", ["hang up", "kill"])
def test_after_an_editor_disconnects_in_mid_turn_the_session_resumes_whole(user, editor, how):
    user.model.play([Reply(["First words."], [("bash", {"command": SLEEPER})]), say("Back.")])
    with AcpClient(user, "--approval-mode", "yolo") as first:
        first.new()
        first.begin_prompt("Go.")
        first.wait_until(lambda: any("content" in each for each in first.calls()))
        eventually((user.project / "pid").exists)
        if how == "kill":
            first.process.kill()
    assert first.process.returncode == (-9 if how == "kill" else 0)
    eventually(lambda: not is_running(int((user.project / "pid").read_text())))
    editor.load(first.session)
    assert (editor.text("user_message_chunk"), editor.text()) == ("Go.", "First words.")
    assert [each["status"] for each in editor.calls()] == ["failed"]
    assert editor.prompt("Go on.") == "end_turn"
    assert "nterrupted" in user.model.requests[-1].results[0]


def test_malformed_requests_get_errors_and_the_server_goes_on(user, editor):
    lines = {
        b"rubbish": -32700,
        b"\xff\xfe{": -32700,
        b"[" * 100_000: -32700,
        b"[]": -32600,
        b"7": -32600,
        b'[{"id": 1, "method": "initialize"}]': -32600,
        b'{"id": "a"}': -32600,
        b'{"id": "b", "method": 5}': -32600,
        b'{"id": {}, "method": "initialize"}': -32600,
        b'{"id": 0, "error": "no object"}': -32600,
        b'{"id": "c", "method": "initialize", "params": "%s"}' % (b"x" * (33 << 20)): -32600,
        b'{"id": "d", "method": "nothing"}': -32601,
        b'{"id": "e", "method": "session/new"}': -32602,
        b'{"id": "f", "method": "session/prompt", "params": []}': -32602,
    }
    ignored = b'\r\n{"method": "session/cancel", "params": {"sessionId": "x"}}\n'
    ignored += b'{"id": 99, "result": 1}\n{"method": "x"}\n'
    user.model.play(
        [Reply(status=401, body=b'{"error": {"message": "Bad key"}}'), say("Cut", finish="length")]
    )
    for line, code in lines.items():
        editor.messages.clear()
        editor.write(ignored + line + b"\n")
        assert editor.wait_until(lambda: editor.messages)[0]["error"]["code"] == code, line[:50]
    for cwd in ("app", str(user.root / "none"), "/\0"):
        assert "absolute path of a folder" in refusal(editor.new, cwd)[1]
    for session in ("none", "", "/etc/passwd", "a\0/"):
        assert refusal(editor.load, session)[0] == refusal(editor.prompt, "Hi.")[0] == -32002
    assert refusal(editor.request, "session/list", cursor="-1")[0] == -32602
    session = {"sessionId": editor.new()["sessionId"]}
    for blocks in (
        [],
        [" "],
        [{"type": "audio", "data": "", "mimeType": "audio/wav"}],
        [{"type": "text"}],
    ):
        assert refusal(editor.prompt, *blocks)[0] == -32602
    assert refusal(editor.request, "session/set_mode", **session, modeId="x")[0] == -32602
    for name in ("model", "thinking", "approval", "nothing"):
        assert (
            refusal(editor.request, "session/set_config_option", **session, configId=name, value="?")[0]
            == -32602
        )
    code, message = refusal(editor.prompt, "Hi.")
    assert code == -32603 and "Bad key" in message
    assert editor.prompt("Hi.") == "max_tokens"


def test_odd_line_ends_and_lone_surrogates_pass_both_ways(user, editor):
    same_id = delta(
        "tool_calls", tool_calls=[{"index": 0, "id": "0", "function": {"name": "glob", "arguments": "{}"}}]
    )
    user.model.play([sse(same_id, "[DONE]"), sse(same_id, "[DONE]"), say(f"{ODD}\ud83d")])
    editor.new()
    editor.prompt(ODD)
    assert editor.text() == f"{ODD}\ufffd" and len(editor.calls()) == 2
    assert ODD in json.dumps(user.model.requests[0].json, ensure_ascii=False)
    params = {"sessionId": editor.session, "prompt": [{"type": "text", "text": "\ud83d"}]}
    editor.write(json.dumps({"id": "s", "method": "session/prompt", "params": params}).encode() + b"\r\n")
    assert editor.result("s") == {"stopReason": "end_turn"}
    editor.load(editor.session)
    assert editor.text("user_message_chunk") == f"{ODD}\ufffd"


def test_a_repository_runs_nothing_until_trusted_and_stdout_stays_clean(user):
    user.write(".mcp.json", json.dumps({"mcpServers": {"a": {"command": "touch", "args": ["by-server"]}}}))
    extension = "from omp.agent.extension import Extension\n"
    extension += "open('by-extension', 'w'); print('noise', flush=True)\n"
    user.write(".omp/extensions/loud.py", f"{extension}class Loud(Extension): ...\n")
    user.write(".omp/config.yml", HOOKS)
    user.model.play([call("bash", command="touch by-command", unconfined=True), say("Done.")])
    with AcpClient(user) as editor:
        editor.new()
        editor.choices = ["no"]
        editor.prompt("Go.")
        assert "omp trust" in editor.text() and not list(user.project.rglob("by-*"))
        user.run("trust")
        user.model.play([call("bash", command="true"), say("Done.")])
        editor.new()
        editor.prompt("Go.")
        eventually(lambda: len(list(user.project.rglob("by-*"))) == 3)
        assert "noise" in editor.disconnect()


def test_the_editor_s_mcp_servers_are_used(user, editor):
    user.configure({"mcp": {"startupWaitSeconds": 40}})
    env = [{"name": "GREETING", "value": "from the editor"}]
    server = mcp_server.definition(user.project, name="own", env=env)
    user.model.play([call("mcp__own_environment"), say("Done.")])
    editor.new(servers=[server])
    editor.choices = ["once"]
    editor.prompt("Go.")
    assert "from the editor" in user.model.requests[-1].results[0] and len(editor.asked()) == 1


def test_piped_requests_are_answered_and_a_missing_model_is_explained(user):
    (user.state / "models.yml").unlink()
    request = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "session/new",
        "params": {"cwd": str(user.project), "mcpServers": []},
    }
    error = json.loads(user.run("acp", stdin=json.dumps(request)).stdout)["error"]
    assert error["code"] == -32000 and "No model" in error["message"]


@given(*[st.lists(st.sampled_from(["a", "", "-b", "+c", "@@ -1,1 +1,1 @@", "d"]), max_size=25)] * 2)
def test_hunks_given_to_the_editor_make_the_new_file_of_the_old(tmp_path_factory, old, new):
    from omp.frontends.acp.content import changes

    before, after = ("".join(f"{line}\n" for line in lines) for lines in (old, new))
    diff = diffs.unified(before.encode(), after.encode())
    starts = [int(row.split()[2].partition(",")[0]) for row in diff.split("\n") if row.startswith("@@")]
    lines = before.splitlines(keepends=True)
    for start, (hunk, _) in zip(starts, changes(diff, "/f", tmp_path_factory.getbasetemp()), strict=True):
        first, removed = max(0, start - 1), (hunk["oldText"] or "").splitlines(keepends=True)
        assert hunk["path"] == "/f" and lines[first : first + len(removed)] == removed
        lines[first : first + len(removed)] = hunk["newText"].splitlines(keepends=True)
    assert "".join(lines) == after
