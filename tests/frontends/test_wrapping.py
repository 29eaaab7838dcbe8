"""Narrow terminals cut no word, and show nothing twice."""

from hypothesis import given
from hypothesis import strategies as st

from omp.base.text import strip_colours
from omp.frontends.render.style import CONTINUED, diff_rows, width_of
from tests.support.scripted_model import call, say

WORDS = "alpha bravo charlie delta echo foxtrot golf hotel india juliett kilo lima mike november oscar"


@given(st.sampled_from("+- "), st.text("ab \t日", max_size=90), st.integers(20, 50))
def test_a_wrapped_diff_line_fits_and_keeps_its_characters(mark, text, width):
    text = text.lstrip()
    first, *rest = map(strip_colours, diff_rows([mark + text], width))
    assert all(width_of(row) <= width for row in (first, *rest))
    assert first.startswith(mark) and all(row.lstrip().startswith(CONTINUED) for row in rest)
    assert "".join("".join([first[1:], *rest]).replace(CONTINUED, "").split()) == "".join(text.split())


def test_the_draft_a_command_a_diff_and_an_answer_keep_their_words(user, model):
    command = f"touch a && : {WORDS.upper()}"
    model.play(
        [
            call("bash", command=command),
            call("write", path="b.txt", content=WORDS.title()),
            call("ask", question="Which?", options=["The first one, which is too long for a line's end"]),
            say("Done."),
        ]
    )
    terminal = user.repl("--approval-mode", "always-ask", columns=40)
    terminal.press(WORDS)
    terminal.wait_for("oscar")
    assert set(WORDS.split()) <= set(terminal.text.split())
    terminal.enter("\x1b[D" * 5 + "x")
    for cue in ("OSCAR", "Oscar", "Which?"):
        terminal.wait_for(cue)
        terminal.wait_for("❯")
        terminal.enter("")
    terminal.wait_idle("Done.")
    shown = terminal.text
    assert all(shown.count(word) == 1 for word in f"{WORDS.upper()} {WORDS.title()}".split())
    assert "bash (as above)" in terminal.text and "line's end" in terminal.text
    assert "november xoscar" in model.requests[0].text
