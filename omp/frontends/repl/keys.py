"""What each key does."""

from typing import TYPE_CHECKING

from prompt_toolkit.application import Application
from prompt_toolkit.filters import Condition, has_completions, is_searching
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from omp.agent.inbox import Timing
from omp.base.text import clean

if TYPE_CHECKING:
    from omp.frontends.repl.screen import Screen

LEAVING = "Ctrl-C again leaves omp"
MEANINGS = {
    "Enter": "send; while the model works, steer it",
    "Ctrl-Q": "send as a follow-up, once the work ends",
    "Alt-Up": "take the newest queued message back",
    "Alt-Enter": "new line (or end a line with \\)",
    "Esc, Ctrl-C": "stop the reply or the tool",
    "Tab": "complete a /command or an @file",
    "Up, Ctrl-R": "browse or search earlier input",
    "Ctrl-G": "write in $EDITOR",
    "Ctrl-D": "leave",
}


def bindings(screen: "Screen") -> KeyBindings:
    keys = KeyBindings()
    buffer = screen.buffer
    owner = screen.owner
    editing = ~is_searching
    choosing = Condition(lambda: screen.choice is not None)

    pasted_block = ""

    def send(timing: Timing) -> None:
        if text := clean(buffer.text).strip():
            buffer.reset(append_to_history=True)
            # A pasted block that happens to start with `/` or `!` is text.
            owner.submit(text, timing, literal=bool(pasted_block) and text.startswith(pasted_block))

    @keys.add("enter", filter=editing)
    def _enter(event: KeyPressEvent) -> None:
        completing = buffer.complete_state and buffer.complete_state.current_completion
        if screen.choice:
            screen.choice.accept(clean(buffer.text))
        elif completing and not buffer.text.startswith("/"):
            buffer.insert_text(" ")
        elif buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            send(Timing.STEER)

    @keys.add("c-q", filter=editing & ~choosing, eager=True)
    def _follow_up(event: KeyPressEvent) -> None:
        send(Timing.FOLLOW_UP)

    @keys.add("escape", "enter", filter=editing)
    def _new_line(event: KeyPressEvent) -> None:
        buffer.insert_text("\n")

    @keys.add("escape", "up", filter=editing)
    @keys.add("s-up", filter=editing)
    def _take_back(event: KeyPressEvent) -> None:
        owner.take_back()

    @keys.add("up", filter=choosing)
    @keys.add("down", filter=choosing)
    def _select(event: KeyPressEvent) -> None:
        if screen.choice:
            screen.choice.move(-1 if event.key_sequence[0].key == Keys.Up else 1)

    def stop() -> bool:
        """Dismiss a question and stop the work; say whether there was either."""
        occupied = owner.busy or screen.choice is not None
        owner.abort()  # first, or the run would take the dismissal for an answer and go on
        if screen.choice:
            screen.choice.settle(None)
        return occupied

    @keys.add("escape", filter=editing)
    def _escape(event: KeyPressEvent) -> None:
        if has_completions():
            buffer.cancel_completion()
        else:
            stop()

    @keys.add("c-c", filter=editing)
    def _interrupt(event: KeyPressEvent) -> None:
        if stop():
            return
        if buffer.text:
            buffer.reset(append_to_history=True)
        elif screen.hint == LEAVING:
            screen.exit()
        else:
            screen.hint = LEAVING

    @keys.add("c-d", filter=editing & Condition(lambda: not buffer.text))
    def _leave(event: KeyPressEvent) -> None:
        screen.exit()

    @keys.add("c-g", filter=editing)
    @keys.add("c-x", "c-e", filter=editing)
    def _editor(event: KeyPressEvent) -> None:
        buffer.open_in_editor()

    @keys.add("c-z")
    def _suspend(event: KeyPressEvent) -> None:
        event.app.suspend_to_background()

    @keys.add(Keys.BracketedPaste, filter=editing)
    def _paste(event: KeyPressEvent) -> None:
        nonlocal pasted_block
        text = clean(event.data).replace("\r\n", "\n").replace("\r", "\n")
        if "\n" in text.strip() and not buffer.text.strip():
            pasted_block = text.strip().partition("\n")[0] + "\n"
        buffer.insert_text(text)

    def forget_hint(_: object) -> None:
        screen.hint = ""

    buffer.on_text_changed += forget_hint
    return keys


def make_escape_prompt(app: Application[None]) -> None:
    """Esc also begins Alt chords, whose keys arrive together; only typed chords deserve a long wait."""

    def adjust(_: object) -> None:
        waiting = app.key_processor.key_buffer
        app.timeoutlen = 0.001 if waiting and waiting[-1].key == Keys.Escape else 1.0

    app.ttimeoutlen = 0.02
    app.key_processor.after_key_press += adjust
