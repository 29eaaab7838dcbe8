"""Images that are dropped on the terminal. It types their paths, and they become `@` mentions."""

import os
import re
import shlex
from pathlib import Path
from urllib.parse import unquote

MAX_DROP_CHARS = 20_000
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")
_QUOTED = r"""(?<!\S)(?:'[^'\n]{1,1000}'(?:\\''[^'\n]{0,1000}')*|"[^"\n]{1,1000}")(?![^\s.,;:!?])"""
_LEADING = r"\A(?:/|file://)(?:\\.|[^\s\\]){1,1000}"


def mention(path: Path | str) -> str:
    return f'@"{path}"' if re.search(r"\s", str(path)) else f"@{path}"


def as_mentions(pasted: str) -> str | None:
    """The mentions for a paste that is nothing but paths of images."""
    if len(pasted) > MAX_DROP_CHARS:
        return None
    for names in ([pasted.strip()], _shell_words(pasted)):
        images = [image for name in names if (image := _image_at(name))]
        if images and len(images) == len(names):
            return " ".join(map(mention, images)) + " "
    return None


def with_mentions(line: str) -> str:
    """For a terminal that types a drop key by key: a path in quotes, or one that begins the line."""

    def replaced(match: re.Match[str]) -> str:
        return (as_mentions(match[0]) or match[0]).rstrip()

    if "\n" in line or re.match(r"!|/[\w:.-]+(\s|$)", line):  # a pasted log, or a command
        return line
    return re.sub(f"{_QUOTED}|{_LEADING}", replaced, line)


def _shell_words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return []


def _image_at(name: str) -> str | None:
    if address := re.fullmatch(r"file://(?:localhost)?(/.*)", name):
        name = unquote(address[1])
    if not name.startswith(("/", "~/")) or not name.lower().endswith(IMAGE_SUFFIXES) or '"' in name:
        return None
    return name if os.path.isfile(os.path.expanduser(name)) else None
