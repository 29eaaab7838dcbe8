"""Typing never answers a question by accident."""

import pytest

from tests.frontends.test_repl import prompts
from tests.support.scripted_model import Reply, call, say
from tests.support.terminal import CTRL_S, ENTER, ESC

LISTENING = "a reason to refuse"
ASKER = """
import asyncio
from omp.agent.events import ToolStarted
from omp.agent.extension import Extension
from omp.agent.frontend import Question

class Asker(Extension):
    def on_event(self, event):
        if isinstance(event, ToolStarted):
            self.host.background(self.ask_for_a_while())

    async def ask_for_a_while(self):
        asking = asyncio.create_task(self.host.ask(Question("Which host?", free_text="a name")))
        while not (self.host.cwd / "withdraw").exists():
            await asyncio.sleep(0.02)
        asking.cancel()
"""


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


def test_a_long_question_is_printed_whole_above_its_options(user, model):
    question = "\n".join(f"Point {number}." for number in range(40))
    model.play([call("ask", question=question, options=["this", "that"])])
    terminal = user.repl("go", rows=20, columns=60)
    terminal.wait_for("Point 0.\n❯ 1  this\n  2  that")
    assert question in terminal.text


def test_what_was_typed_for_a_question_that_is_withdrawn_is_kept(user, model):
    user.configure({"extensions": [str(user.write(user.root / "asker.py", ASKER))]})
    model.play([call("bash", command="sleep 100")])
    terminal = user.repl("--approval-mode", "yolo", "go")
    terminal.wait_for("Which host?")
    terminal.press("half an ans")
    terminal.wait_for("› half an ans")
    user.write("withdraw", "")
    terminal.wait_gone("Which host?")
    terminal.enter("wer")
    terminal.wait_for("Steer: half an answer")
