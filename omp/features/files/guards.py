"""Refusing changes that would damage a file, because the model saw something other than its bytes."""

from pathlib import Path

from omp.base.errors import OmpError
from omp.features.files.lines import CUT_MARK, MAX_LINE_CHARS
from omp.workspace.editing.changeset import refuse_new_masks
from omp.workspace.editing.document import Document


def editable(data: bytes | None, name: str) -> Document:
    if data is None:
        raise OmpError(f"{name} does not exist. To create it, use write.")
    return Document(data)


def refuse_damage(path: Path, old: bytes, new: bytes) -> None:
    refuse_new_masks(old, new)
    if _adds(CUT_MARK, old, new) and max(map(len, old.split(b"\n"))) > MAX_LINE_CHARS:
        raise OmpError(f"The new text contains{CUT_MARK}, where read left out text. Edit around that part.")
    readable = old.decode(errors="ignore")
    if len(readable.encode()) < len(old):
        if _adds("\ufffd", old, new):
            raise OmpError(
                "The new text contains \ufffd, which stands for bytes that are not UTF-8. Edit around it."
            )
        if readable.isascii() and not new.decode(errors="ignore").isascii() and not _is_utf8(new):
            raise OmpError("This file is not UTF-8, so only ASCII text can be added to it. Convert it first.")
    if path.suffix.lower() == ".ipynb":
        from omp.features.files.notebook import cells

        if cells(new) is None and cells(old) is not None:
            raise OmpError(
                "That would break the notebook. Changes apply to its JSON, not to the cells as shown."
            )


def _adds(text: str, old: bytes, new: bytes) -> bool:
    return new.count(text.encode()) > old.count(text.encode())


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data
