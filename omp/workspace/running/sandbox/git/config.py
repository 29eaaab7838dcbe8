"""The user's own git configuration, for when its file cannot be shown as it is."""

import os
import re
from contextlib import suppress
from pathlib import Path

from omp.base import process
from omp.workspace.git import GIT
from omp.workspace.running.sandbox import preferences

FILES = (".gitconfig", ".config/git/config")


def needs_rewriting(found: preferences.Preferences) -> bool:
    """A file holds a credential, or includes others, which commands cannot see."""
    for path in (f"{Path.home()}/{name}" for name in FILES):
        if path in found.withheld or (path in found.shown and b"[include" in Path(path).read_bytes().lower()):
            return True
    return False


async def rewrite(root: Path, target: Path) -> None:
    """Write all that applies in this project to one file, without the credentials."""
    listing = b""
    with suppress(FileNotFoundError):
        listing = (await process.run([*GIT, "config", "--list", "--show-scope", "-z"], root)).stdout
    fields = os.fsdecode(listing).split("\0")[:-1]
    lines = []
    for scope, entry in zip(fields[::2], fields[1::2], strict=True):
        key, has_value, value = entry.partition("\n")
        is_private = re.match(r"include|credential\.", key) or preferences.holds_credential(
            f"{key} = {value}"
        )
        if scope == "global" and not is_private:
            section, _, rest = key.partition(".")
            subsection, _, name = rest.rpartition(".")
            lines.append(f"[{section} {_quoted(subsection)}]" if subsection else f"[{section}]")
            lines.append(f"{name} = {_quoted(value)}" if has_value else name)
    target.write_bytes(os.fsencode("\n".join(lines)))


def _quoted(text: str) -> str:
    return '"' + re.sub(r'[\\"]', r"\\\g<0>", text).replace("\n", r"\n") + '"'
