"""A program in a pseudo-terminal, seen through a terminal emulator."""

import time

import pexpect
import pyte

ESC, ENTER, TAB, UP, DOWN, ALT_UP, ALT_ENTER = "\x1b", "\r", "\t", "\x1b[A", "\x1b[B", "\x1b[1;3A", "\x1b\r"
CTRL_C, CTRL_D, CTRL_G, CTRL_Q, CTRL_R = "\x03", "\x04", "\x07", "\x11", "\x12"
CTRL_B, CTRL_O, CTRL_S, CTRL_V, SHIFT_TAB = "\x02", "\x0f", "\x13", "\x16", "\x1b[Z"
PAUSING = "one moment…"
"""A question is shown, and does not take keys yet."""


class _Screen(pyte.Screen):
    """Keeps the lines that scroll off the top."""

    def __init__(self, columns, rows):
        super().__init__(columns, rows)
        self.scrollback = []

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.scrollback.append("".join(self.buffer[0][x].data for x in range(self.columns)))
        super().index()


class Terminal:
    def __init__(self, argv, cwd, env, rows=30, columns=100):
        self.child = pexpect.spawn(argv[0], argv[1:], cwd=cwd, env=env, dimensions=(rows, columns))
        self.child.delaybeforesend = None
        self.raw = b""
        self.emulator = _Screen(columns, rows)
        self._stream = pyte.ByteStream(self.emulator)

    @property
    def text(self):
        """Scrollback and screen."""
        lines = (*self.emulator.scrollback, *self.emulator.display)
        return "\n".join(line.rstrip() for line in lines).rstrip()

    def press(self, keys):
        """Type as a user who has seen the screen. To spare the pause before a question, turn to it."""
        self.pump(0)
        if self.emulator.cursor.hidden:  # in the middle of a redraw
            self.pump(0.1)
        if PAUSING in self.text:
            self.type_blindly(CTRL_S)
            self.wait_gone(PAUSING)
        self.type_blindly(keys)

    def type_blindly(self, keys):
        data = keys.encode(errors="surrogateescape")
        for start in range(0, len(data), 1024):
            self.child.send(data[start : start + 1024])
            self.pump(0)

    def enter(self, line):
        self.press(line + ENTER)

    def paste(self, text):
        self.press(f"\x1b[200~{text}\x1b[201~")

    def resize(self, rows, columns):
        self.emulator.resize(rows, columns)
        self.child.setwinsize(rows, columns)

    def pump(self, wait=0.02):
        """Read what is there; say whether there was anything."""
        try:
            data = self.child.read_nonblocking(1 << 16, wait)
        except pexpect.TIMEOUT:
            return False
        except pexpect.EOF:
            time.sleep(wait)
            return False
        self.raw += data
        self._stream.feed(data)
        return True

    def wait_until(self, check):
        deadline = time.monotonic() + 30
        while not check():
            assert time.monotonic() < deadline, f"gave up waiting; the terminal shows:\n{self.text}"
            self.pump()

    def wait_for(self, text):
        self.wait_until(lambda: text in self.text)

    def wait_gone(self, text):
        self.wait_until(lambda: text not in self.text)

    def wait_idle(self, after):
        """Wait for some text, and then for the run to end."""
        self.wait_until(lambda: after in self.text and "% of" in self.text and "Esc stops" not in self.text)

    def wait_exit(self):
        self.wait_until(lambda: not self.pump() and not self.child.isalive())
        while self.pump(0):
            pass
        return self.child.exitstatus

    def close(self):
        self.child.ptyproc.delayafterclose = 0
        if self.child.isalive():
            self.child.kill(15)
            self.wait_exit()
        self.child.close(force=True)
        assert b"Traceback" not in self.raw and b"Internal error" not in self.raw, self.text
