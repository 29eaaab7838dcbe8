"""Telling an editor's unsaved changes from its way of decoding a file."""

import codecs
import re


def shows_file(buffer: str, data: bytes) -> bool:
    """Whether the buffer is just the file.

    What is not UTF-8, editors drop, replace, or read in a code page that they do not name.
    """
    data = data.removeprefix(codecs.BOM_UTF8)
    buffer = _with_line_feeds(buffer.removeprefix("\ufeff"))
    decoded = _with_line_feeds(data.decode(errors="ignore"))
    if buffer == decoded:
        return True
    if _is_utf8(data):
        return False
    readings = (data.decode(errors="replace"), data.decode(errors="surrogateescape"), data.decode("latin-1"))
    return _outline(buffer) in (_outline(_with_line_feeds(reading)) for reading in readings)


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _outline(text: str) -> str:
    return re.sub(r"[^\0-\x7f]", "\ufffd", text)
