"""Turning an image file into a block that every provider accepts.

One that a provider rejects would stay in the history and fail each later request, so each is decoded first.
"""

import base64
import io
import warnings
import zlib

from PIL import Image as Pillow
from PIL import ImageOps

from omp.base.errors import OmpError
from omp.llm.messages import Image

MAX_SIDE = 2000
MAX_BYTES = 3_700_000  # under 5 MB once it is base64
MAX_PIXELS = 120_000_000
READABLE = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
PORTABLE = ("PNG", "JPEG")  # Gemini takes no GIF, and llama.cpp no WebP


def load(data: bytes, name: str) -> tuple[Image, str]:
    """The block, and a line that describes it."""
    if data.startswith(b"\x89PNG"):
        data = _sound_chunks(data)
    try:
        with warnings.catch_warnings(action="ignore"):
            picture = Pillow.open(io.BytesIO(data), formats=READABLE)
            size = f"{picture.width}×{picture.height}"
            if picture.width * picture.height > MAX_PIXELS:
                raise Pillow.DecompressionBombError
            picture.load()
            kind = picture.format or ""
            if not _fits_as_it_is(picture, data):
                data, kind, sent = _encoded(picture)
                if sent != size:
                    size += f", shown at {sent}"
    except Pillow.DecompressionBombError:
        raise OmpError(
            f"{name} has over {MAX_PIXELS // 10**6} million pixels. Scale it down first."
        ) from None
    except (OSError, SyntaxError, ValueError, EOFError):
        raise OmpError(f"{name} is a damaged image. Save or export it again.") from None
    return Image(base64.b64encode(data).decode(), Pillow.MIME[kind]), f"Image, {size}"


def _sound_chunks(png: bytes) -> bytes:
    """Viewers skip an optional chunk with a wrong checksum, and stop at any other damaged one."""
    kept = [png[:8]]
    start = 8
    while (kind := png[start + 4 : start + 8]).isalpha():
        end = start + 12 + int.from_bytes(png[start : start + 4])
        chunk = png[start:end]
        start = end
        if zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept.append(chunk)
        elif kind[:1].isupper():
            break
    return b"".join(kept)


def _fits_as_it_is(picture: Pillow.Image, data: bytes) -> bool:
    return (
        picture.format in PORTABLE
        and picture.mode in ("RGB", "RGBA", "L", "LA", "P")
        and (picture.format != "PNG" or data[-8:-4] == b"IEND")
        and len(data) <= MAX_BYTES
        and max(picture.size) <= MAX_SIDE
        and not getattr(picture, "is_animated", False)
        and not picture.getexif()  # it may turn the picture, and tell where it was taken
    )


def _encoded(picture: Pillow.Image) -> tuple[bytes, str, str]:
    """PNG keeps small print sharp; photographs, and what is too large as PNG, become JPEG."""
    photograph = picture.format in ("JPEG", "MPO")
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode.startswith("I;16"):  # converting would clip to white rather than scale
        picture = picture.convert("I").point(lambda value: value / 256)
    picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    picture.thumbnail((MAX_SIDE, MAX_SIDE))
    picture.info.clear()
    size = f"{picture.width}×{picture.height}"
    if not photograph and len(data := _saved(picture, "PNG")) <= MAX_BYTES:
        return data, "PNG", size
    opaque = Pillow.alpha_composite(Pillow.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    attempts = (_saved(opaque.convert("RGB"), "JPEG", quality=quality) for quality in (85, 60, 30))
    return next(data for data in attempts if len(data) <= MAX_BYTES), "JPEG", size


def _saved(picture: Pillow.Image, kind: str, **options: int) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, kind, **options)
    return buffer.getvalue()
