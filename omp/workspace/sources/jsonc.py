"""JSON as people write it by hand."""

from pathlib import Path
from typing import Any

import msgspec

from omp.base import jsonio
from omp.base.errors import OmpError


def parse(text: str, path: Path) -> Any:
    """With the comments and trailing commas that editors allow. An empty file is an empty object."""
    try:
        return jsonio.loads(text.strip() or "{}")
    except msgspec.DecodeError:
        import json5

    try:
        return json5.loads(text)
    except RecursionError:
        raise OmpError(f"{path} is nested too deeply.") from None
    except ValueError as error:
        where = str(error).removeprefix("<string>:").replace(" ", ": ", 1)
        raise OmpError(f"{path}:{where}. Correct the JSON.") from None
