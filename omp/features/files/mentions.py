"""Attaching the files that a prompt names: `@app.py`, `@app.py:10-40`, `@"two words.png"`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from omp.agent.overflow import fit, result_budget
from omp.base import paths
from omp.base.errors import OmpError
from omp.base.reporting import explain
from omp.features.files.reading import Reading
from omp.features.files.session_files import SessionFiles
from omp.llm.messages import Image, Text

MENTION = r'(?<![^\s(\[])@(?:"([^"\n\0]{1,1000})"|((?:\\ |[^\s\0]){1,1000}))'
MAX_FILES = 50
MAX_IMAGES = 10


def attachments(files: SessionFiles, typed: str) -> Iterator[Text | Image]:
    host = files.host
    room = 4 * result_budget(host)
    images = 0
    for number, (name, first, last) in enumerate(dict.fromkeys(_mentions(files, typed))):
        if number == MAX_FILES or room < 0 or images == MAX_IMAGES:
            host.warn(
                f"@{name} and later mentions are not attached: the prompt is full. The model can read them."
            )
            return
        path = files.resolve(name)
        try:
            _refuse_disguise(files, name, path)
            if not (host.options.prompts_approve or _is_open_to_the_model(files, path)):
                raise OmpError("reading it takes approval, which a program's prompt does not give.")
            reading = Reading(files, path, first, max(1, last - first + 1) if first else 0)
            output = reading.output()
        except (OmpError, OSError) as error:
            host.warn(f"@{name} is not attached: {explain(error)}")
            continue
        reading.note_seen()
        text = fit(output.text, host)
        room -= len(text)
        images += len(output.images)
        yield Text(f'<file path="{name}">\n{text}\n</file>')
        yield from output.images


def _mentions(files: SessionFiles, typed: str) -> Iterator[tuple[str, int, int]]:
    """Those that name something which exists, each with its first and last line or with zeros."""
    for quoted, bare in dict.fromkeys(re.findall(MENTION, typed)):
        bare = bare.replace("\\ ", " ")
        trimmed = quoted or bare.rstrip(".,;:!?)]").removesuffix("'s")
        spellings = [(quoted or bare, 0, 0), (trimmed, 0, 0)]
        if ranged := re.fullmatch(r"(.+):(\d{1,12})(?:-(\d{1,12}))?", trimmed):
            spellings.append((ranged[1], int(ranged[2]), int(ranged[3] or ranged[2])))
        existing = (
            each for each in spellings if each[0].strip("./") and os.path.exists(files.resolve(each[0]))
        )
        if found := next(existing, None):
            yield found


def _refuse_disguise(files: SessionFiles, name: str, path: Path) -> None:
    """Naming a file approves reading it, but a repository's link may lead where the user does not expect."""
    project = files.host.project
    spelled = Path(os.path.abspath(files.resolve(".") / os.path.expanduser(name)))
    linked = path != spelled and spelled.is_relative_to(project.root)
    if linked and (not project.contains(path) or paths.is_secret(path)):
        raise OmpError(f"it is a link to {path}.")


def _is_open_to_the_model(files: SessionFiles, path: Path) -> bool:
    host = files.host
    # A readable folder within the project may be a link that leads out.
    readable = [
        folder.resolve() for folder in host.readable() if not folder.is_relative_to(host.project.root)
    ]
    folders = (host.project.root, *host.options.added_folders, *readable)
    is_open = any(path.is_relative_to(folder) and not files.is_off_limits(path, folder) for folder in folders)
    return is_open and host.options.allows("read") and not paths.is_secret(path)
