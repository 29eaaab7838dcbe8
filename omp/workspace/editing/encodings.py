"""Files that are not UTF-8. Tools work on their text as UTF-8, and store it as it was."""

import codecs
from typing import Self

from msgspec import Struct

from omp.base.errors import OmpError

SNIFFED_BYTES = 8192
_UNIVERSAL = ("utf-16", "utf-32")  # as codecs, they would write this machine's byte order


class Stored(Struct, frozen=True):
    data: bytes
    encoding: str
    """Empty for UTF-8, and for what is no text."""
    utf8: bytes

    @classmethod
    def of(cls, data: bytes) -> Self:
        encoding = "" if _is_mostly_utf8(data) else _detected(data)
        return cls(data, encoding, data.decode(encoding, "replace").encode() if encoding else data)

    def encoded(self, utf8: bytes) -> bytes:
        """New content, in the file's own encoding."""
        if not self.encoding:
            return utf8
        if self.utf8.decode().encode(self.encoding, "replace") != self.data:
            raise OmpError(
                f"This file seems to be {self.encoding}, but saving it so would change other bytes too. "
                "Convert it first, as with iconv."
            )
        try:
            return utf8.decode().encode(self.encoding)
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            raise OmpError(
                f"This file is {self.encoding}, which has no {character} (U+{ord(character):04X}). "
                "Write that in another way, or convert the file first."
            ) from None


def _is_mostly_utf8(data: bytes) -> bool:
    """A stray byte does not turn the rest of a file into another encoding."""
    if b"\0" in data[:SNIFFED_BYTES]:
        return False
    if data.isascii():
        return True
    text = data.decode(errors="ignore")
    stray = len(data) - len(text.encode())
    return stray == 0 or stray <= len(text) - len(text.encode("ascii", "ignore"))


def _detected(data: bytes) -> str:
    import chardet

    found = chardet.detect(
        data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(data), prefer_superset=True
    )
    name = codecs.lookup(found["encoding"] or "utf-8").name
    if name in _UNIVERSAL:
        return name + ("-le" if data.startswith(codecs.BOM_UTF16_LE) else "-be")
    return "" if name.startswith("utf-8") else name
