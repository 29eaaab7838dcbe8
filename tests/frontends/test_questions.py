"""Typing never answers a question by accident."""

import pytest

from tests.frontends.test_repl import prompts
from tests.support.scripted_model import Reply, say
from tests.support.terminal import CTRL_S, ENTER, ESC

LISTENING = "a reason to refuse"


@pytest.fixture
def asking(user, model):
    """Start a REPL whose model asks to write a file once the returned event is set."""

    def start(**options):
        held = Reply(["Working.\n"], calls=[("write", {"path": "a", "content": "x"})], hold_at=2)
        model.play([held, say("Done."), say("Done again.")])
        terminal = user.repl("--approval-mode", "always-ask", "go", **options)
        terminal.wait_for("Working.")
        return terminal, held.release

    return start


def test_a_half_typed_line_keeps_the_keys_and_goes_out_as_a_steer(user, model, asking):
    terminal, release = asking()
    terminal.press("use the ")
    terminal.wait_for("› use the")
    release.set()
    terminal.wait_for("Ctrl-S answers first")
    assert "Allow this?" in terminal.text
    terminal.type_blindly("other file" + ENTER)
    terminal.wait_for("Steer: use the other file")
    terminal.wait_for(LISTENING)
    terminal.type_blindly("y" + ENTER)
    terminal.wait_idle("Done.")
    assert (user.project / "a").exists() and prompts(model.requests[1]) == ["go", "use the other file"]


def test_a_draft_that_is_set_aside_comes_back_with_its_cursor(user, asking):
    terminal, release = asking()
    terminal.press("use file\x1bb")
    terminal.wait_for("› use file")
    release.set()
    terminal.wait_for("Ctrl-S answers first")
    terminal.type_blindly(CTRL_S + "n" + ENTER)
    terminal.wait_idle("Done.")
    terminal.press("that ")
    terminal.wait_for("› use that file")
    assert not (user.project / "a").exists()


def test_keys_in_flight_answer_nothing(user, asking):
    terminal, release = asking()
    release.set()
    while "Allow this?" not in terminal.text:  # Enter is held down
        terminal.type_blindly(ENTER)
        terminal.pump()
    terminal.type_blindly(ENTER)
    terminal.wait_for(LISTENING)
    assert not (user.project / "a").exists()


def test_an_answer_that_comes_too_soon_needs_enter_again_and_is_no_steer(user, model, asking):
    terminal, release = asking()
    terminal.press("y")
    terminal.wait_for("› y")
    release.set()
    terminal.wait_for("Ctrl-S answers first")
    terminal.type_blindly(ENTER)
    terminal.wait_for("press Enter again")
    assert not (user.project / "a").exists()
    terminal.type_blindly(ENTER)
    terminal.wait_idle("Done.")
    assert (user.project / "a").exists() and prompts(model.requests[1]) == ["go"]


def test_a_paste_that_is_under_way_goes_to_the_draft(user, asking):
    terminal, release = asking()
    terminal.press("\x1b[200~y\r")
    release.set()
    terminal.wait_for("Allow this?")
    terminal.type_blindly("more\r\x1b[201~")
    terminal.wait_for("› y\n  more")
    terminal.type_blindly(ESC)
    terminal.wait_idle("Interrupted.\n\n› y\n  more")
    assert not (user.project / "a").exists()


@pytest.mark.parametrize("pasted", ["\x1b[200~y\rrest\r\x1b[201~", "y\rrest\r"], ids=["marked", "unmarked"])
def test_a_paste_into_a_question_waits_for_enter(user, asking, pasted):
    terminal, release = asking()
    release.set()
    terminal.wait_for("Allow this?")
    terminal.press(pasted)
    terminal.wait_for("› y\n  rest")
    assert LISTENING in terminal.text and not (user.project / "a").exists()


def test_a_dumb_terminal_also_lets_a_begun_line_end(user, model, asking):
    terminal, release = asking(env={"TERM": "dumb"}, ready="Working.")
    terminal.press("use the ")
    terminal.wait_for("use the")
    release.set()
    terminal.wait_for("the question waits")
    terminal.enter("other file")
    terminal.wait_for(LISTENING)
    terminal.enter("y")
    terminal.wait_for("Done.")
    assert (user.project / "a").exists() and prompts(model.requests[1]) == ["go", "use the other file"]
