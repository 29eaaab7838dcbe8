"""Content in the protocol's shapes and in omp's."""

import base64
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from urllib.parse import unquote, urlsplit

from omp.agent.log.markdown import fenced
from omp.base import paths
from omp.base.errors import OmpError
from omp.base.jsonrpc import Json
from omp.base.text import clean, printable
from omp.frontends.acp import requests
from omp.llm.messages import Content, Image, Text, View

HUNK_HEADER = r"@@ -(\d+),(\d+) \+(\d+),(\d+) @@"
GAP = "⋯\n"
DELETED = " (deleted)"
MOVES_TO = " → "
MARKS = (" ", "+", "-")


def read_prompt(blocks: Sequence[requests.Block], cwd: Path) -> tuple[str, Content]:
    """What the user typed, and what came with it. A link to a file becomes a mention, as in the terminal."""
    typed = ""
    attached: list[Text | Image] = []
    for block in blocks:
        match block:
            case requests.TextBlock(text):
                piece = text
            case requests.LinkBlock(uri):
                piece = f'@"{_name(uri, cwd)}"' if uri.startswith("file:") else uri
            case requests.ResourceBlock(resource):
                piece = _name(resource.uri, cwd)
                attached.append(_embedded(resource, piece))
            case requests.ImageBlock(data):
                piece = ""
                attached.append(_image(data, "The attachment"))
            case requests.AudioBlock():
                raise OmpError("A prompt can hold text, files and images, but no audio.")
        words_would_touch = typed[-1:].strip() and piece[:1].strip()
        typed += f" {piece}" if words_would_touch else piece
    if not typed.strip() and not attached:
        raise OmpError("The prompt is empty.")
    return typed if typed.strip() else "See the attachment.", tuple(attached)


def _name(uri: str, cwd: Path) -> str:
    """A file by its path, with the lines of a selection, and anything else by its address."""
    if not uri.startswith("file:"):
        return uri
    parts = urlsplit(uri)
    lines = "-".join(re.findall(r"\d+", parts.fragment)[:2])
    name = paths.display(Path(unquote(parts.path)), cwd)
    return f"{name}:{lines}" if lines else name


def _embedded(resource: requests.Resource, name: str) -> Text | Image:
    if resource.text is not None:
        return Text(f"{name}, as it is in the editor:\n{fenced(resource.text)}")
    if (resource.mime_type or "").startswith("image/"):
        return _image(resource.blob, name)
    return Text(f"{name} is a binary file, so it is not attached.")


def _image(data: str, name: str) -> Image:
    from omp.agent import images

    try:
        return images.load(base64.b64decode(data), name)[0]
    except ValueError:
        raise OmpError(f"{name} is not base64.") from None


def absolute(name: str, cwd: Path) -> str:
    """A path as the editor needs it; empty if the name is none."""
    return clean(str(paths.resolve(name, cwd))) if name and "\0" not in name else ""


def block(part: Text | Image | str) -> Json:
    if isinstance(part, Image):
        return {"type": "image", "data": part.data, "mimeType": part.mime_type}
    return {"type": "text", "text": part if isinstance(part, str) else part.text}


def call_content(part: Image | str) -> Json:
    return {"type": "content", "content": block(part)}


def quoted(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.split("\n"))


def markdown(view: View) -> str:
    title = printable(view.title)
    body = printable(view.body)
    if view.style in ("plain", "diff") and body:
        body = fenced(body, "diff" if view.style == "diff" else "")
    if view.style != "line" and title:
        title = f"**{title}**"
    text = "\n\n".join(filter(None, (title, body)))
    return quoted(text) if view.style in ("card", "line", "divider") else text


def changes(diff: str, path: str, cwd: Path) -> Iterator[tuple[Json, int]]:
    """Each hunk as the protocol's diff, with its first changed line. A line between hunks names a file."""
    rows = iter(diff.split("\n"))
    for row in rows:
        header = re.fullmatch(HUNK_HEADER, row)
        if header is None:
            if row and not row.startswith("\\"):  # not the remark on a missing line end
                path = absolute(row.removesuffix(DELETED).rpartition(MOVES_TO)[2], cwd)
            continue
        old_start, old_count, start, new_count = map(int, header.groups())
        old: list[str] = []
        new: list[str] = []
        line = 0
        while (len(old) < old_count or len(new) < new_count) and (row := next(rows, ""))[:1] in MARKS:
            mark = row[0]
            text = f"{row[1:]}\n"
            if mark != " " and not line:
                line = max(1, start + len(new))
            if mark != "+":
                old.append(text)
            if mark != "-":
                new.append(text)
        before = "".join(old) if old_start else None
        yield {"type": "diff", "path": path, "oldText": before, "newText": "".join(new)}, line


def moves_and_deletions(diff: str) -> list[str]:
    """The headings that say what the protocol's diffs cannot."""
    headings = (row for row in diff.split("\n") if row[:1] not in MARKS)
    return [row for row in headings if MOVES_TO in row or row.endswith(DELETED)]


def by_file(hunks: list[Json]) -> list[Json]:
    """One diff for each file, with a mark where lines are skipped."""
    files = (list(own) for _, own in groupby(hunks, itemgetter("path")))
    return [_joined(own, ["", *[GAP] * (len(own) - 1)]) for own in files]


def as_one(files: list[Json]) -> Json:
    """Several files' diffs as one, each under its name."""
    return files[0] if len(files) == 1 else _joined(files, [f"── {each['path']}\n" for each in files])


def _joined(diffs: list[Json], headings: list[str]) -> Json:
    if headings == [""]:
        return diffs[0]
    return diffs[0] | {
        side: "".join(heading + (diff[side] or "") for heading, diff in zip(headings, diffs, strict=True))
        for side in ("oldText", "newText")
    }
