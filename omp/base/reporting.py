"""Wording any failure for the user."""

from omp.base import paths, secrets, storage
from omp.base.errors import OmpError


def explain(error: BaseException) -> str:
    """Word any exception for a user. A bug's traceback goes to a file instead of the screen."""
    if isinstance(error, OmpError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"Internal error ({type(error).__name__}: {error}).{_save_traceback(error)}"


def _save_traceback(error: BaseException) -> str:
    import traceback

    report = paths.cache_dir() / "last-error.txt"
    try:
        text = secrets.mask("".join(traceback.format_exception(error)))
        storage.write_private(report, text.encode(errors="replace"))
    except OSError:
        return ""
    return f" Please report it with {report}."
