"""What a tool's result tells the user and other features. The model never sees it."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from omp.llm.messages import Record, ToolResult

_MARKS = {"pending": "[ ]", "in_progress": "[>]", "completed": "[x]"}


class Touched(msgspec.Struct, frozen=True):
    """Files, with links resolved."""

    read: tuple[Path, ...] = ()
    changed: tuple[Path, ...] = ()


class Step(Record, frozen=True):
    content: str
    status: Literal["pending", "in_progress", "completed"] = "pending"

    @property
    def line(self) -> str:
        return f"{_MARKS[self.status]} {self.content}"


class Report(Record, frozen=True):
    """These keys of a result's `details` are shared. Any other belongs to the tool alone."""

    title: str = ""
    outcome: str = ""
    diff: str = ""
    preview: str = ""
    todos: tuple[Step, ...] | None = None
    read_files: tuple[str, ...] = ()
    modified_files: tuple[str, ...] = ()

    def as_details(self) -> dict[str, Any]:
        details: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return details


def report_of(result: ToolResult) -> Report:
    try:
        report = msgspec.convert(result.details, Report)
    except msgspec.ValidationError:  # an imported result may use the same keys in its own way
        report = Report()
    changes: dict[str, Any] = {"title": report.title or result.tool_name}
    path = result.details.get("path")
    if isinstance(path, str) and not (report.read_files or report.modified_files):
        # A result that was stored without the lists names its one file here.
        changes["modified_files" if "diff" in result.details else "read_files"] = (path,)
    return msgspec.structs.replace(report, **changes)
