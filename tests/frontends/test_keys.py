"""Modified keys, the title and the bell, and getting things in and out of the terminal."""

import base64
import io
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from omp.agent.events import RunEnded, RunStarted
from omp.frontends.repl import attention, dropped
from omp.frontends.repl.keyboard import REPORT_MODIFIERS, STOP_REPORTING, classic_keys
from tests.frontends.test_repl import prompts
from tests.support.scripted_model import call, say
from tests.support.terminal import CTRL_D, CTRL_G, CTRL_O, CTRL_V, ENTER, ESC, SHIFT_TAB

SHIFT_ENTERS = (
    "\x1b[13;2u",
    "\x1b[13;130u",
    "\x1b[27;2;13~",
    "\x1bOM",
    "\x1b[13;2~",
    "\n",
    "\x1b\r",
    "\\\r\n",
)


def png():
    data = io.BytesIO()
    Image.new("RGB", (3, 2), "red").save(data, "PNG")
    return data.getvalue()


def desktop_with(user, script):
    """The environment of a desktop whose `xclip` is this script."""
    user.write(user.root / "bin" / "xclip", f"#!/bin/sh\n{script}\n").chmod(0o755)
    return {"DISPLAY": "none", "PATH": f"{user.root / 'bin'}:{user.env['PATH']}"}


def test_shift_enter_starts_a_line_in_every_encoding_and_the_terminal_is_put_back(user, model):
    model.play([say("Got it.")])
    terminal = user.repl(env={"EDITOR": "sh -c 'echo EDITING; printf ! >> $0'"})
    terminal.press("".join(f"line{key}" for key in SHIFT_ENTERS) + "x\x1b[13")
    terminal.wait_for("  x")
    terminal.press(";2uend" + CTRL_G)
    terminal.wait_for("end!")
    terminal.press(ENTER)
    terminal.wait_idle("Got it.")
    assert prompts(model.requests[0]) == ["line\n" * len(SHIFT_ENTERS) + "x\nend!"]
    terminal.press("\x1b[100;5u")  # Ctrl-D
    assert terminal.wait_exit() == 0
    for span in terminal.raw.decode().split("EDITING"):
        assert span.count(REPORT_MODIFIERS) == span.count(STOP_REPORTING) == 1


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ("\x1b[27u", ESC),
        ("\x1b[9;2u", SHIFT_TAB),
        ("\x1b[27;2;9~", SHIFT_TAB),
        ("\x1b[98;3u", "\x1bb"),
        ("\x1b[127;3u", "\x1b\x7f"),
        ("\x1b[1089::99;5u", "\x03"),
        ("\x1b[57414u", ENTER),
        ("\x1b[57400;129u", "1"),
        ("\x1b[1;129A", "\x1b[A"),
        ("\x1b[1;131A", "\x1b[1;3A"),
        ("\x1b[3;129~", "\x1b[3~"),
        ("\x1b[13;2:3u", ""),
        ("\x1b[99;9u", ""),
        ("\x1b[57441;2u", ""),
    ],
)
def test_reported_keys_mean_what_they_always_did(sent, meant):
    assert classic_keys(f"a{sent}b") == f"a{meant}b"


@given(st.sampled_from(string.ascii_lowercase), st.sampled_from([0, 64, 128, 192]))
def test_control_letters_in_either_protocol_and_under_any_lock(letter, locks):
    for sent in (f"\x1b[{ord(letter)};{5 + locks}u", f"\x1b[27;5;{ord(letter)}~"):
        assert classic_keys(sent) == chr(ord(letter) - 96)


@given(st.integers(0, 999_999), st.integers(0, 999))
def test_no_reported_key_is_typed_as_its_code(code, held):
    assert ";" not in classic_keys(f"\x1b[{code};{held}u") or code == ord(";")


def test_a_waiting_question_rings_and_the_title_follows_the_state(user, model):
    model.play([call("write", path="a", content="x"), say("Done.")])
    terminal = user.repl("--approval-mode", "always-ask")
    terminal.wait_until(lambda: terminal.emulator.title == "omp: ready · app")
    terminal.enter("/settings")
    terminal.wait_for("type to filter")
    terminal.press(ESC)
    terminal.wait_gone("type to filter")
    assert b"\a" not in terminal.raw
    terminal.enter("go")
    terminal.wait_for("Allow this?")
    assert terminal.emulator.title == "omp: needs you · app" and b"omp: working" in terminal.raw
    terminal.enter("y")
    terminal.wait_idle("Done.")
    terminal.press(CTRL_D)
    terminal.wait_exit()
    assert terminal.raw.count(b"\a") == 1 and terminal.emulator.title == ""


@pytest.mark.parametrize(
    ("outcome", "program", "expected"),
    [
        ("done", "", ["\a"]),
        ("failed", "iTerm.app", ["\x1b]9;omp · a␛b: The work failed.\x1b\\"]),
        ("aborted", "", []),
    ],
)
def test_the_end_of_long_work_is_announced(monkeypatch, outcome, program, expected):
    monkeypatch.setattr(attention, "LONG_WORK_SECONDS", 0)
    monkeypatch.delenv("TMUX", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("TERM_PROGRAM", program)
    sent = []
    watcher = attention.Attention(sent.append, "a\x1bb")
    watcher.sets_title = False
    watcher.on_event(RunStarted("", ""))
    watcher.on_event(RunEnded(outcome))
    assert sent == expected


def test_ctrl_o_prints_whole_outputs_from_the_newest_back(user, model):
    user.declare_model(contextWindow=10_000)
    user.write("a.txt", "first call\n")
    wide = call("bash", command="seq -f 'row %g of the log of a long run' 400")
    model.play([call("read", path="a.txt"), wide, call("bash", command="seq 11 19; sleep 100")])
    terminal = user.repl("--approval-mode", "yolo", "go")
    terminal.wait_for("  18\n  19")
    terminal.press(CTRL_O)
    terminal.wait_for("(still running)\n11\n12")
    assert "row 200 " not in model.requests[-1].text
    terminal.press(CTRL_O + CTRL_O)
    terminal.wait_for("first call")
    assert "row 200 " in terminal.text
    terminal.press(CTRL_O)
    terminal.wait_for("There is no earlier call")


def test_shift_tab_switches_plan_mode_and_esc_esc_rewinds(user, model):
    model.play([say("Hi.")])
    terminal = user.repl("the only prompt")
    terminal.wait_idle("Hi.")
    terminal.press("kept" + SHIFT_TAB)
    terminal.wait_for(" · plan")
    terminal.press(SHIFT_TAB)
    terminal.wait_for("Plan mode is off.\n\n› kept")
    terminal.press("\x15" + ESC + ESC)
    terminal.wait_for("type to filter")
    assert "› /rewind" in terminal.text


def test_images_are_dropped_and_pasted(user, model):
    user.declare_model(input=["text", "image"])
    shot = user.write(user.root / "it's a shot.png", png())
    other = user.write(user.root / "b c.PNG", png())
    model.play([say("Seen.")])
    terminal = user.repl(env=desktop_with(user, f"cat '{other}'"), columns=200)
    terminal.press("see")
    terminal.paste(str(shot).replace(" ", "\\ ").replace("'", "\\'"))
    terminal.press(CTRL_V)
    terminal.wait_until(lambda: "/pasted-" in "".join(terminal.text.split()))  # the path may wrap
    terminal.enter(f"and '{other}'")
    terminal.wait_idle("Seen.")
    assert model.requests[0].text.count("data:image/png") == 3


def test_only_paths_of_images_count_as_dropped(tmp_path):
    image = tmp_path / "a b.png"
    image.write_bytes(png())
    for spelling in (f"'{image}' ", f'"{image}"', str(image), image.as_uri() + "\n"):
        assert dropped.as_mentions(spelling) == f'@"{image}" '
    assert dropped.with_mentions(str(image).replace(" ", "\\ ") + " why?") == f'@"{image}" why?'
    for text in (f"!cp '{image}' .", f"log:\n'{image}'", f"'{tmp_path}/none.png'", f'@"{image}"', "it's"):
        assert dropped.with_mentions(text) == text and dropped.as_mentions(text) is None


def test_copy_uses_the_desktop_or_else_the_terminal(user, model):
    reply = "Run **this**:\n```sh\nmake é\n```"
    model.play([say(reply)])
    terminal = user.repl(env=desktop_with(user, f"cat > {user.root}/copied"))
    terminal.enter("/copy")
    terminal.wait_for("There is no reply to copy yet.")
    terminal.enter("go")
    terminal.wait_idle("make é")
    terminal.enter("/copy")
    terminal.wait_for("Copied 4 lines.")
    assert (user.root / "copied").read_text() == reply
    desktop_with(user, "exit 1")
    terminal.enter("/copy code")
    terminal.wait_for("Asked the terminal to copy 1 line.")
    assert b"\x1b]52;c;" + base64.b64encode("make é".encode()) in terminal.raw
