"""What each key does."""

import re
import time

from prompt_toolkit.application import Application
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_completions, is_searching
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from omp.agent.inbox import Timing
from omp.base.text import clean
from omp.frontends.repl import dropped
from omp.frontends.repl.screen import Screen

LEAVING = "Ctrl-C again leaves omp"
REWINDING = "Esc again opens /rewind"
DOUBLE_PRESS_SECONDS = 1.0
MEANINGS = {
    "Enter": "send; while the model works, steer it",
    "Ctrl-Q": "send as a follow-up, once the work ends",
    "Alt-Up": "take the newest queued message back",
    "Shift-Enter": "new line (also Alt-Enter, Ctrl-J, or \\ and Enter)",
    "Esc, Ctrl-C": "stop the reply or the tool",
    "Esc Esc": "go back to an earlier prompt",
    "Shift-Tab": "switch plan mode",
    "Ctrl-O": "print the last call's whole output; again, the one before",
    "Ctrl-B": "let the running command go on as a job",
    "Ctrl-V": "paste an image",
    "Ctrl-S": "set the draft aside to answer a question",
    "Tab": "complete a /command or an @file",
    "Up, Ctrl-R": "browse or search earlier input",
    "Ctrl-G": "write in $EDITOR",
    "Ctrl-D": "leave",
}
_editing = ~is_searching


def bind(screen: Screen) -> None:
    keys = KeyBindings()
    _bind_writing(keys, screen)
    _bind_stopping(keys, screen)
    _bind_session(keys, screen)
    screen.app.key_bindings = keys
    _make_escape_prompt(screen.app)


def _bind_writing(keys: KeyBindings, screen: Screen) -> None:
    buffer = screen.buffer
    answering = Condition(lambda: screen.answering is not None)
    pasted_block = ""

    def send(timing: Timing) -> None:
        if text := clean(buffer.text).strip():
            buffer.reset(append_to_history=True)
            # A pasted block that happens to start with `/` or `!` is text.
            literal = bool(pasted_block) and text.startswith(pasted_block)
            screen.owner.submit(dropped.with_mentions(text), timing, literal=literal)

    @keys.add("enter", filter=_editing)
    def _enter(event: KeyPressEvent) -> None:
        completing = buffer.complete_state and buffer.complete_state.current_completion
        if screen.choice and screen.keyboard.in_burst:
            buffer.insert_text("\n")
        elif screen.answering:
            screen.answer(clean(buffer.text))
        elif screen.choice and screen.choice.is_handle(buffer.text):
            screen.hold_early_answer()
        elif completing and not buffer.text.startswith("/"):
            buffer.insert_text(" ")
        elif buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            send(Timing.STEER)

    @keys.add("c-q", filter=_editing & ~answering, eager=True)
    def _follow_up(event: KeyPressEvent) -> None:
        send(Timing.FOLLOW_UP)

    @keys.add("c-j", filter=_editing)
    @keys.add("escape", "enter", filter=_editing)
    def _new_line(event: KeyPressEvent) -> None:
        buffer.insert_text("\n")

    @keys.add("/", filter=_editing)
    def _slash(event: KeyPressEvent) -> None:
        screen.make_way_for_command()
        buffer.insert_text("/")

    @keys.add("c-s", filter=_editing)
    def _turn_to_question(event: KeyPressEvent) -> None:
        screen.turn_to_question()

    @keys.add("up", filter=answering)
    @keys.add("down", filter=answering)
    def _select(event: KeyPressEvent) -> None:
        if screen.answering:
            screen.answering.move(-1 if event.key_sequence[0].key == Keys.Up else 1)

    @keys.add("c-g", filter=_editing)
    @keys.add("c-x", "c-e", filter=_editing)
    async def _editor(event: KeyPressEvent) -> None:
        before = buffer.text
        text = await screen.edit(before)
        if text is None:
            return
        if buffer.text == before:
            buffer.document = Document(text.removesuffix("\n"))
        else:  # something came back to the editor meanwhile
            screen.restore(text.removesuffix("\n"))

    @keys.add("c-v", filter=_editing & ~answering)
    def _paste_image(event: KeyPressEvent) -> None:
        screen.owner.paste_image()

    @keys.add(Keys.BracketedPaste, filter=_editing)
    def _paste(event: KeyPressEvent) -> None:
        nonlocal pasted_block
        text = clean(event.data).replace("\r\n", "\n").replace("\r", "\n")
        is_prompt = not (screen.answering or buffer.text.startswith(("/", "!")))
        if is_prompt and not text:  # what some terminals make of an image
            screen.owner.paste_image()
        elif is_prompt and (mentions := dropped.as_mentions(text)):
            screen.insert_word(mentions)
        else:
            if re.fullmatch(r"/[\w:.-]+( .*)?", text):
                screen.make_way_for_command()
            if "\n" in text.strip() and not buffer.text.strip():
                pasted_block = text.strip().partition("\n")[0] + "\n"
            buffer.insert_text(text)


def _bind_stopping(keys: KeyBindings, screen: Screen) -> None:
    buffer = screen.buffer
    owner = screen.owner
    escaped_at = 0.0

    def stop() -> bool:
        """Dismiss a question and stop the work; say whether there was either."""
        occupied = owner.busy or screen.choice is not None
        owner.abort()  # first, or the run would take the dismissal for an answer and go on
        screen.dismiss()
        return occupied

    @keys.add("escape", filter=_editing)
    def _escape(event: KeyPressEvent) -> None:
        nonlocal escaped_at
        if has_completions():
            buffer.cancel_completion()
        elif stop() or buffer.text:
            escaped_at = 0
        elif screen.hint == REWINDING and time.monotonic() - escaped_at < DOUBLE_PRESS_SECONDS:
            screen.hint = ""
            owner.submit("/rewind", Timing.STEER)
        else:
            escaped_at = time.monotonic()
            screen.flash(REWINDING, DOUBLE_PRESS_SECONDS)

    @keys.add("c-c", filter=_editing)
    def _interrupt(event: KeyPressEvent) -> None:
        if stop():
            return
        if buffer.text:
            buffer.reset(append_to_history=True)
        elif screen.hint == LEAVING:
            screen.exit()
        else:
            screen.hint = LEAVING

    @keys.add("c-d", filter=_editing & Condition(lambda: not buffer.text))
    def _leave(event: KeyPressEvent) -> None:
        screen.exit()

    @keys.add("c-z")
    def _suspend(event: KeyPressEvent) -> None:
        event.app.suspend_to_background()


def _bind_session(keys: KeyBindings, screen: Screen) -> None:
    owner = screen.owner

    @keys.add("escape", "up", filter=_editing)
    @keys.add("s-up", filter=_editing)
    def _take_back(event: KeyPressEvent) -> None:
        owner.take_back()

    @keys.add("s-tab", filter=_editing & ~has_completions & Condition(lambda: screen.choice is None))
    def _switch_mode(event: KeyPressEvent) -> None:
        owner.switch_mode()

    @keys.add("c-o", filter=_editing)
    def _print_call(event: KeyPressEvent) -> None:
        owner.print_call(again=event.is_repeat)

    # At other times it moves the cursor, as in a shell.
    @keys.add("c-b", filter=_editing & Condition(lambda: owner.runs_command))
    def _background(event: KeyPressEvent) -> None:
        owner.submit("/background", Timing.STEER)


def _make_escape_prompt(app: Application[None]) -> None:
    """Esc also begins Alt chords, whose keys arrive together; only typed chords deserve a long wait."""

    def adjust(_: object) -> None:
        waiting = app.key_processor.key_buffer
        app.timeoutlen = 0.001 if waiting and waiting[-1].key == Keys.Escape else 1.0

    app.ttimeoutlen = 0.02
    app.key_processor.after_key_press += adjust
