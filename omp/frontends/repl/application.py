"""A prompt-toolkit application that can print above itself without flicker, and survives a resize."""

import os
import sys
from typing import Any

from prompt_toolkit.application import Application
from prompt_toolkit.output.vt100 import Vt100_Output

# Terminals that are known to wrap their lines anew when they get narrower. No query tells.
_REFLOW_VARIABLES = ("TMUX", "TERM_PROGRAM", "VTE_VERSION", "KONSOLE_VERSION", "WT_SESSION")
_REFLOW_TERMS = ("tmux", "screen", "foot", "alacritty", "wezterm", "xterm-kitty", "xterm-ghostty")


class _Output(Vt100_Output):
    """Can hold a flush back, so that erasing, new lines and the redraw reach the terminal as one write."""

    holding = False

    def flush(self) -> None:
        if not self.holding:
            super().flush()

    def erase_down(self) -> None:
        """One column in: tmux saves the screen to scrollback when it is erased from its top left corner."""
        self.write_raw("\x1b[K\x1b[C\x1b[J\x1b[D")


class InlineApplication(Application[None]):
    def __init__(self, **options: Any) -> None:
        output = _Output.from_pty(sys.stdout, enable_bell=False)
        assert isinstance(output, _Output)
        self._held = output
        output.enable_cpr = False
        self._finished: list[str] = []
        self._size = output.get_size()
        super().__init__(
            output=output,
            erase_when_done=True,
            min_redraw_interval=0.012,
            max_render_postpone_time=0,
            terminal_size_polling_interval=None,
            before_render=lambda _: self._make_room(),
            after_render=lambda _: self.release(),
            **options,
        )

    def print_above(self, text: str) -> None:
        self._finished.append(text)
        self.invalidate()

    def release(self) -> None:
        self._held.holding = False
        self._held.flush()

    def write_finished(self) -> None:
        self.output.write_raw("".join(f"{text}\n" for text in self._finished).replace("\n", "\r\n"))
        self._finished.clear()
        self.output.flush()

    def _on_resize(self) -> None:
        self.invalidate()

    def _make_room(self) -> None:
        size = self.output.get_size()
        if self._finished or size != self._size:
            self._held.holding = True
            if size.columns < self._size.columns and _reflows():
                self.output.cursor_up(self._rows_gained(size.columns))
            self._size = size
            self.renderer.erase()
            self.write_finished()

    def _rows_gained(self, columns: int) -> int:
        """How much further the cursor is from the top of the live area, now that its lines wrap."""
        screen = self.renderer.last_rendered_screen
        if screen is None:
            return 0
        cursor = screen.get_cursor_position(self.layout.current_window)
        rows = (screen.data_buffer[y] for y in range(cursor.y))
        ends = (max((x for x, cell in row.items() if cell.char != " "), default=0) for row in rows)
        return sum(end // columns for end in (*ends, cursor.x))


def _reflows() -> bool:
    return any(map(os.environ.get, _REFLOW_VARIABLES)) or os.environ.get("TERM", "").startswith(_REFLOW_TERMS)
