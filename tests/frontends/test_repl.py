import re

import pytest

from tests.support.scripted_model import Reply, call, say
from tests.support.terminal import (
    ALT_ENTER,
    ALT_UP,
    CTRL_C,
    CTRL_D,
    CTRL_G,
    CTRL_Q,
    CTRL_R,
    ENTER,
    ESC,
    TAB,
    UP,
)

COLOUR = rb"\x1b\[(\d+;)*(3[0-8]|9\d|4[0-8])(;\d+)*m"


def prompts(request):
    texts = [message["content"] for message in request.json["messages"] if message["role"] == "user"]
    return [text for text in texts if not text.startswith(("<environment>", "<git>"))]


def working(user, *later_replies):
    """A REPL whose first reply has begun, and goes on when the returned event is set."""
    held = Reply(["Working", " on it."], hold_at=2)
    user.model.play([held, *later_replies])
    terminal = user.repl("start")
    terminal.wait_for("Working")
    return terminal, held.release


def test_a_turn_with_an_edit_and_its_status(user, model):
    user.declare_model(contextWindow=50_000, cost={"input": 100, "output": 0})
    user.write("a.py", "x = 1\n")
    answer = say("Now **x** is:\n```python\nreturn 2\n```", prompt_tokens=5000)
    model.play([call("edit", path="a.py", old_string="1", new_string="2"), answer])
    terminal = user.repl()
    terminal.enter("bump it")
    terminal.wait_idle("return 2")
    assert (
        "› bump it\n\n● edit a.py · +1 -1\n  @@ -1,1 +1,1 @@\n  -x = 1\n  +x = 2\n\nNow x is:"
        in terminal.text
    )
    assert re.search(r"local/scripted · 10% of 50k · \$0\.51 · .*\d+s$", terminal.text)
    for styled in (b"\x1b[31m-x = 1", b"\x1b[32m+x = 2", b"\x1b[1mx", b"\x1b[35mreturn"):
        assert styled in terminal.raw
    assert b"Steer:" not in terminal.raw
    terminal.press("unsent")
    terminal.wait_for("unsent")
    terminal.close()

    resumed = user.repl(*terminal.text.split()[-2:])
    resumed.press(UP)
    resumed.wait_for("› unsent")
    assert "-x = 1\n  +x = 2\n\nNow x is:" in resumed.text


def test_steers_go_first_and_follow_ups_last_and_chips_go_with_them(user, model):
    terminal, release = working(user, call("read", path="."), say("Steered."), say("Followed."))
    terminal.press("later" + CTRL_Q)
    terminal.enter("now")
    terminal.wait_for("Follow-up: later\nSteer: now")
    release.set()
    terminal.wait_idle("Followed.")
    assert [prompts(request)[1:] for request in model.requests] == [[], ["now"], ["now"], ["now", "later"]]
    assert "Steer:" not in terminal.text and "Follow-up:" not in terminal.text


@pytest.mark.parametrize(("mode", "second"), [("one-at-a-time", ["a"]), ("all", ["a", "b"])])
def test_steering_mode(user, model, mode, second):
    user.configure({"steeringMode": mode})
    terminal, release = working(user, say("Next."))
    terminal.press("a\rb\r")
    terminal.wait_for("Steer: b")
    release.set()
    terminal.wait_idle("Next.")
    assert prompts(model.requests[1])[1:] == second


@pytest.mark.parametrize("key", [ESC, CTRL_C])
def test_stopping_keeps_the_partial_reply_and_restores_what_was_typed(user, model, key):
    terminal, _ = working(user, say("Again."))
    terminal.press("one\rtwo\r" + ALT_UP)
    terminal.wait_for("Steer: one\n› two")
    terminal.press(key)
    terminal.wait_idle("Working\n\nInterrupted.\n\n› one\n\n  two")
    terminal.press(ENTER)
    terminal.wait_idle("Again.")
    assert [message["content"] for message in model.requests[1].json["messages"][-2:]] == [
        "Working",
        "one\n\ntwo",
    ]


def test_a_command_takes_the_place_of_a_prompt_that_came_back(user, model):
    terminal, _ = working(user)
    terminal.enter("queued")
    terminal.wait_for("Steer: queued")
    terminal.press(ESC)
    terminal.wait_idle("Interrupted.\n\n› queued")
    terminal.enter("/help")
    terminal.wait_for("Ctrl-Q")
    terminal.press(UP + UP)
    terminal.wait_for("› queued")
    terminal.press("/path")
    terminal.wait_for("› queued/path")


def test_a_stopped_tool_keeps_its_output_and_later_calls_get_results(user, model):
    calls = [("bash", {"command": "echo par''tial; touch a; sleep 100"}), ("bash", {"command": "touch b"})]
    model.play([Reply(calls=calls), say("Next.")])
    terminal = user.repl("--approval-mode", "yolo", "go")
    terminal.wait_for("partial")
    terminal.press(ESC)
    terminal.wait_idle("Interrupted.")
    terminal.enter("and?")
    terminal.wait_idle("Next.")
    assert model.requests[1].results == ["partial\n\n[Interrupted by the user]", "Not run: interrupted."]


def test_finished_lines_are_written_once_across_a_resize(user, model):
    reply = Reply([f"line {number:03} ends\n" for number in range(500)], hold_at=250)
    model.play([reply])
    terminal = user.repl("go", rows=24, columns=80)
    terminal.wait_for("line 248")
    terminal.resize(24, 60)
    reply.release.set()
    terminal.wait_idle("line 499")
    for shown in (terminal.raw.decode(), terminal.text):
        assert re.findall(r"line (\d+) ends", shown) == [f"{number:03}" for number in range(500)]
    assert terminal.raw.count(b"\x1b[J") == terminal.raw.count(b"\x1b[C\x1b[J")  # never from column 0
    assert not re.search(rb"\x1b\[[23]J|\x1b\[\?(1049|47)h|\x1bc", terminal.raw)


def test_control_sequences_are_inert_live_and_on_replay(user, model):
    attack = "\x1b[?1049h\x1b]52;c;aGk=\x07"
    user.write(f"name{attack}", attack)
    model.play([call("bash", command="cat name*; ls"), Reply([*attack, "\rEnd."])])
    for flags in (["--approval-mode", "yolo", "go"], ["-c"]):
        terminal = user.repl(*flags)
        terminal.wait_idle("␛[?1049h␛]52;c;aGk=␇␍End.")
        terminal.close()
        assert b"\x1b[?1049h" not in terminal.raw and b"\x1b]52" not in terminal.raw


@pytest.mark.parametrize(
    "pasted",
    ["one\r\n/exit\r\nthree\n", "/exit\nis a command", "word " * 20_000],
    ids=["inner", "first", "large"],
)
def test_a_paste_waits_for_enter_and_runs_no_command(user, model, pasted):
    model.play([say("Got it.")])
    terminal = user.repl()
    terminal.paste(pasted)
    terminal.press("!")
    terminal.wait_for("!")
    assert model.requests == []
    terminal.press(ENTER)
    terminal.wait_idle("Got it.")
    assert prompts(model.requests[0]) == [pasted.replace("\r\n", "\n") + "!"]


def test_multi_line_input_editor_and_history(user, model):
    model.play([say(f"Reply {number}.") for number in range(4)])
    terminal = user.repl(env={"EDITOR": "sh -c 'printf \" edited\" >> $0'"})
    terminal.enter(f"one{ALT_ENTER}two\\\rthree \udcff")
    terminal.wait_idle("Reply 0.")
    terminal.press("draft" + CTRL_G)
    terminal.wait_for("draft edited")
    terminal.press(ENTER)
    terminal.wait_idle("Reply 1.")
    terminal.close()

    again = user.repl()
    again.press(UP)
    again.wait_for("› draft edited")
    again.press(CTRL_R + "two")
    again.wait_for("three")
    again.press(ENTER + ENTER)
    again.wait_idle("Reply 2.")
    assert prompts(model.requests[2]) == ["one\ntwo\nthree \ufffd"]


def test_commands_and_files_complete(user, model):
    user.write("src/parser.py", "MARKER")
    model.play([say("Seen.")])
    terminal = user.repl()
    terminal.press("/usa")
    terminal.wait_for("/usage")
    terminal.press(TAB + ENTER)
    terminal.wait_for("No requests yet")
    terminal.press("look at @pars")
    terminal.wait_for("src/parser.py")
    terminal.press(TAB)
    terminal.wait_for("@src/parser.py")
    terminal.press(ENTER + ENTER)
    terminal.wait_idle("Seen.")
    assert "MARKER" in model.requests[0].text


def test_help_new_and_a_mistyped_command(user, model):
    model.play([say("First."), say("Second.")])
    terminal = user.repl("old topic")
    terminal.wait_idle("First.")
    terminal.enter("/hlep")
    terminal.wait_for("› /hlep\n\n✗ There is no command /hlep. Did you mean /help?")
    terminal.enter("/help")
    terminal.wait_for("Ctrl-Q")
    terminal.enter("/new")
    terminal.wait_until(lambda: terminal.text.count("omp 0.") == 2)
    terminal.enter("/etc/hosts is no command")
    terminal.wait_idle("Second.")
    assert prompts(model.requests[1]) == ["/etc/hosts is no command"] and len(user.sessions()) == 2


def test_settings_can_be_browsed_and_changed(user):
    terminal = user.repl()
    for line, shown in (
        ("/settings", "type to filter"),
        ("tools", "Settings: tools"),
        ("mode", "always-ask"),
    ):
        terminal.enter(line)
        terminal.wait_for(shown)
    terminal.enter("yolo")
    terminal.wait_for("tools.approvalMode is now yolo")
    assert user.run("config", "get", "tools.approvalMode").stdout == "yolo\n"


def test_closing_a_picker_leaves_the_model_at_work(user):
    terminal, release = working(user)
    terminal.enter("/settings")
    terminal.wait_for("type to filter")
    terminal.press("zzz")
    terminal.wait_for("Nothing matches.")
    terminal.press(ESC)
    terminal.wait_gone("type to filter")
    release.set()
    terminal.wait_idle("Working on it.")


def test_a_question_fits_a_small_screen_and_shows_the_selected_option_whole(user, model):
    options = ["日本語" * 8 + "終", "4", "2", "1", *"abcdef"]
    model.play([call("ask", question="Which?", options=options), say("Noted.")])
    terminal = user.repl("go", rows=7, columns=40)
    terminal.wait_for("終\n  2  4\n     … 8 more")
    assert "Which?\n❯ 1  日本語" in terminal.text
    terminal.enter("1")
    terminal.wait_for("Noted.")
    assert model.requests[1].results == ["1"]


def test_no_color_means_no_colour(user, model):
    model.play([call("write", path="a", content="x\n"), say("# Done `now`")])
    terminal = user.repl("go", env={"NO_COLOR": "1"})
    terminal.wait_idle("Done now")
    assert not re.search(COLOUR, terminal.raw)


def test_a_dumb_terminal_gets_no_control_sequences(user, model):
    model.play([call("write", path="a", content="x\n"), say("**Done.**")])
    terminal = user.repl("--approval-mode", "always-ask", env={"TERM": "dumb"})
    terminal.enter("go")
    terminal.wait_for("give a letter")
    terminal.enter("y")
    terminal.wait_for("Done.")
    terminal.press(CTRL_D)
    assert terminal.wait_exit() == 0
    assert b"\x1b" not in terminal.raw and (user.project / "a").exists()


def test_lines_name_paths_from_the_project_and_an_approved_call_shows_once(user, model):
    path = str(user.write("a.py", "x = 1\n"))
    model.play(
        [
            call("read", path=path),
            call("grep", pattern="x", path=str(user.project)),
            call("edit", path=path, old_string="1", new_string="2"),
            call("bash", command=f"cd {user.project} && touch b"),
            say("Done."),
        ]
    )
    terminal = user.repl("--approval-mode", "always-ask", "go")
    for question in ("Allow this? It would change 1 file.", "bash touch b\nAllow this?"):
        terminal.wait_for(question)
        terminal.enter("y")
    terminal.wait_idle("Done.")
    assert str(user.project) not in terminal.text.partition("› go")[2]
    assert "● read a.py · 1 line\n● grep x · 1 match" in terminal.text
    assert terminal.text.count("+x = 2") == terminal.text.count("touch b") == 1


def test_a_command_is_echoed_once_and_closing_its_picker_interrupts_nothing(user, model):
    model.play([say("Hm.")])
    terminal = user.repl()
    terminal.enter("/redo")
    terminal.wait_idle("› /redo\n\n✗ There is nothing to redo.")
    terminal.enter("/plan a cache")
    terminal.wait_idle("Hm.")
    terminal.enter("/tree")
    terminal.wait_for("Go on after")
    terminal.press(ESC)
    terminal.wait_idle("› /tree")
    assert terminal.text.count("/plan a cache") == 1 and "Interrupted" not in terminal.text
    terminal.enter("/quit")
    assert terminal.wait_exit() == 0


def test_listings_wrap_under_their_last_column(user):
    terminal = user.repl(columns=50)
    terminal.enter("/help")
    terminal.wait_for("Ctrl-Q       send as a follow-up, once the work\n             ends")


def test_resume_completes_with_titles(user):
    user.chat(say("Hi."), prompt="Tidy the parser")
    terminal = user.repl()
    terminal.press("/resume ")
    terminal.wait_for(f"{user.entries()[0]['id']}  Tidy the parser")


def test_the_models_name_gives_way_in_a_narrow_status_line(user, model):
    model.play([Reply(["Working", "."], hold_at=2)])
    terminal = user.repl("--approval-mode", "always-ask", "go", columns=50)
    terminal.wait_for("s · 0% of 128k · always-ask · Esc stops")
    terminal.resize(30, 60)
    terminal.wait_for("scripted · 0% of 128k · always-ask · Esc stops")
