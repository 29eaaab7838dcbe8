"""The terminal's input: modified keys in every common encoding, and how lately something was typed."""

import re
import select
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyPress

# Terminals send the same byte for Enter and Shift-Enter until they are asked, in kitty's way or in xterm's.
# One that knows neither may take the requests for "restore the cursor" or a style, or print a letter of them.
REPORT_MODIFIERS = "\x1b[s\x1b[>5u\x1b[>4;1m\x1b[0m"
STOP_REPORTING = "\x1b[s\x1b[<u\x1b[>4m\x1b[0m\r\x1b[K"
NEW_LINE = "\n"
BURST_SECONDS = 0.1

_SHIFT = 1
_ALT = 2
_CONTROL = 4
_LOCKS = 64 | 128
_RELEASE = "3"
_KITTY_KEY = r"(?P<code>\d{1,6})(?::\d*(?::(?P<base>\d{1,6}))?)?(?:;(?P<held>\d{1,3})(?::(?P<event>\d))?)?u"
_XTERM_KEY = r"27;(?P<xterm_held>\d{1,3});(?P<xterm_code>\d{1,6})~"
_OTHER_KEY = r"(?P<number>\d{1,3});(?P<locked>\d{2,3})(?P<final>[A-H~])"
_ENCODED_KEY = rf"\x1b\[(?:{_KITTY_KEY}|{_XTERM_KEY}|{_OTHER_KEY})"
_SHIFT_ENTERS = ("\x1bOM", "\x1b[13;2~")  # Konsole's, and one that terminals are often set up to send
_FIRST_KEYPAD_CODE = 57399
_KEYPAD = (
    *"0123456789./*-+\r=,",
    *(f"\x1b[{name}" for name in ("D", "C", "A", "B", "5~", "6~", "H", "F", "2~", "3~")),
)


class Keyboard(Vt100Input):
    def __init__(self) -> None:
        super().__init__(sys.stdin)
        self._last_heard = 0.0
        self._last_burst = 0.0
        self._unfinished = ""
        self._in_paste = False
        self._lent = False
        self._typed_ahead = False

    @property
    def quiet_seconds(self) -> float:
        """Since the last key. Zero in the middle of a paste, and while an editor has the terminal."""
        if self._in_paste or self._lent:
            return 0
        return time.monotonic() - self._last_heard

    @property
    def in_burst(self) -> bool:
        """Several lines came at once, as a paste does in a terminal that does not mark it."""
        return time.monotonic() - self._last_burst < BURST_SECONDS

    def read_keys(self) -> list[KeyPress]:
        text = self._unfinished + self.stdin_reader.read()
        if self._typed_ahead:  # the terminal was still turning Enter into a line feed
            text = text.replace("\n", "\r")
            self._typed_ahead = False
        self._last_heard = time.monotonic()
        if self.in_burst or re.search(r"[\r\n][^\r\n]", text):
            self._last_burst = self._last_heard
        tail = re.search(r"\x1b(O|\[[\d;:]{0,30})?\Z", text)
        self._unfinished = tail[0] if tail else ""
        self._feed(text.removesuffix(self._unfinished))
        keys = self._buffer
        self._buffer = []
        return keys

    def flush_keys(self) -> list[KeyPress]:
        if len(self._unfinished) <= 2 and not self._in_paste:  # Esc or an Alt chord; a longer one will go on
            self._feed(self._unfinished)
            self._unfinished = ""
        return super().flush_keys()

    @contextmanager
    def raw_mode(self) -> Iterator[None]:
        with super().raw_mode():
            self._take_over()
            try:
                yield
            finally:
                _tell_terminal(STOP_REPORTING)

    @contextmanager
    def cooked_mode(self) -> Iterator[None]:
        _tell_terminal(STOP_REPORTING)
        self._lent = True
        try:
            with super().cooked_mode():
                yield
        finally:
            self._lent = False
            self._take_over()

    def _take_over(self) -> None:
        self._typed_ahead = bool(select.select([self.stdin], [], [], 0)[0])
        self._last_heard = time.monotonic()
        _tell_terminal(REPORT_MODIFIERS)

    def _feed(self, text: str) -> None:
        for piece in re.split(r"(\x1b\[20[01]~)", text):
            if piece in ("\x1b[200~", "\x1b[201~"):
                self._in_paste = piece == "\x1b[200~"
            self.vt100_parser.feed(piece if self._in_paste else classic_keys(piece))
        if self._in_paste or "\x1b[201~" in text:
            self._last_burst = 0


def classic_keys(text: str) -> str:
    """Input as a VT100 would have sent it, with a line feed for Enter under any modifier."""
    text = text.replace("\r\n", "\r")
    if "\x1b" not in text:
        return text
    for sequence in _SHIFT_ENTERS:
        text = text.replace(sequence, NEW_LINE)
    return re.sub(_ENCODED_KEY, _decoded, text)


def _decoded(key: re.Match[str]) -> str:
    if key["event"] == _RELEASE:
        return ""
    held = max(0, int(key["held"] or key["xterm_held"] or key["locked"] or 1) - 1) & ~_LOCKS
    if final := key["final"]:  # an arrow or the like, under Num Lock or Caps Lock
        if held:
            return f"\x1b[{key['number']};{held + 1}{final}"
        return f"\x1b[{key['number']}~" if final == "~" else f"\x1b[{final}"
    code = int(key["code"] or key["xterm_code"])
    if key["base"] and code > 127 and held & (_CONTROL | _ALT):  # Ctrl-C in a Cyrillic layout, say
        code = int(key["base"])
    return _modified(_unmodified(code), held)


def _unmodified(code: int) -> str:
    if 0 <= code - _FIRST_KEYPAD_CODE < len(_KEYPAD):
        return _KEYPAD[code - _FIRST_KEYPAD_CODE]
    character = chr(code)
    return character if character.isascii() or character.isprintable() else ""


def _modified(key: str, held: int) -> str:
    if len(key) != 1 or not held:
        return key
    if key == "\r":
        return NEW_LINE
    if key == "\t" and held & _SHIFT:
        return "\x1b[Z"
    if held & ~(_SHIFT | _ALT | _CONTROL):  # Cmd and the like are the terminal's own
        return ""
    if held & _CONTROL:
        key = _controlled(key)
    elif held & _SHIFT:
        key = key.upper()
    return f"\x1b{key}" if key and held & _ALT else key


def _controlled(key: str) -> str:
    if key.isascii() and "@" <= key.upper() <= "_":
        return chr(ord(key.upper()) - ord("@"))
    return {" ": "\0", "/": "\x1f", "-": "\x1f", "\x7f": "\x17", "\x1b": "\x1b"}.get(key, "")


def _tell_terminal(sequence: str) -> None:
    with suppress(OSError):  # it may be gone
        sys.stdout.write(sequence)
        sys.stdout.flush()
