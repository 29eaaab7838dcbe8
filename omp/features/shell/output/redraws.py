"""Reducing what a program drew on a terminal to the text that would be left there."""

import re

_LINES_UP = re.compile(r"\x1b\[(\d{0,4})[AF]")
_TO_LINE_START = re.compile(r"\x1b\[[01]?G|\x1b\[2K")
_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-~]|[=>78M])|\x07"  # and the bell
)


def final_text(output: str) -> str:
    if not any(control in output for control in "\x1b\r\b\x07"):
        return output
    first, *moves = _LINES_UP.split(output)
    lines = first.split("\n")
    for distance, drawn in zip(moves[::2], moves[1::2], strict=True):
        del lines[-int(distance or 1) - 1 :]  # a program that goes up draws those lines again
        lines += drawn.split("\n")
    return "\n".join(map(_final_line, lines))


def _final_line(line: str) -> str:
    versions = _ESCAPE.sub("", _TO_LINE_START.sub("\r", line)).split("\r")
    last = next((version for version in reversed(versions) if version.strip()), versions[0])
    if "\b" not in last:
        return last
    shown: list[str] = []
    for character in last:
        if character == "\b":
            del shown[-1:]
        else:
            shown.append(character)
    return "".join(shown)
