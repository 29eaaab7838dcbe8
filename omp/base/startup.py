"""Putting the process in order before anything else is imported.

Until `shield_imports` has run, only modules that the interpreter has already loaded are safe to use.
"""

import os
import sys
from io import TextIOWrapper


def shield_imports() -> None:
    """Take the project off Python's path, where a clone's `yaml.py` would pass for the library.

    An empty or relative entry in PYTHONPATH puts it there, and so does `python -m omp`.
    """
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    try:
        cwd = os.getcwd()
    except OSError:
        return
    root = _repository_above(cwd) or cwd
    own_packages = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    unsafe = {"", cwd}
    for entry in entries:
        folder = os.path.abspath(entry)
        in_project = _is_within(folder, root) and not _is_within(os.path.expanduser("~"), root)
        if in_project or not os.path.isabs(entry):
            unsafe.add(folder)
    if os.path.isdir(os.path.join(own_packages, "click")):  # omp's libraries are installed beside it
        unsafe.discard(own_packages)
    sys.path[:] = [folder for folder in sys.path if folder not in unsafe]


def restart_in_utf8() -> None:
    """Models write paths and commands in any script, which the locale's encoding may be unable to hold."""
    if sys.getfilesystemencoding() != "utf-8":
        arguments = [_as_utf8(argument) for argument in sys.orig_argv[1:]]
        os.execl(sys.executable, sys.executable, "-X", "utf8", *arguments)


def speak_as_the_terminal_does() -> None:
    """After that restart, files and pipes carry UTF-8, but a terminal still wants its locale's encoding."""
    if "utf8" in sys._xoptions:
        import locale

        for stream in (sys.stdin, sys.stdout, sys.stderr):
            if isinstance(stream, TextIOWrapper) and stream.isatty() and "ANSI" not in locale.getencoding():
                stream.reconfigure(encoding=locale.getencoding(), errors="replace")


def leave_deleted_folder() -> str:
    """Go to the top of the repository, if the working folder is gone. Returns what to tell the user."""
    try:
        os.getcwd()
    except FileNotFoundError:
        gone = os.environ.get("PWD", "")
        problem = f"The working folder {gone} has been deleted".replace("  ", " ")
        if not (os.path.isabs(gone) and (root := _repository_above(os.path.dirname(gone)))):
            raise FileNotFoundError(f"{problem}. Change to one that exists.") from None
        os.chdir(root)
        return f"{problem}, so omp starts in {root}."
    return ""


def _as_utf8(argument: str) -> bytes:
    """A file's name, or a script's prompt, may be UTF-8 whatever the locale says."""
    given = os.fsencode(argument)
    is_utf8 = given.decode(errors="ignore").encode() == given
    return given if is_utf8 or os.path.exists(given) else argument.encode(errors="surrogateescape")


def _repository_above(folder: str) -> str:
    while not os.path.exists(os.path.join(folder, ".git")):
        if folder == os.path.dirname(folder):
            return ""
        folder = os.path.dirname(folder)
    return folder


def _is_within(path: str, folder: str) -> bool:
    return os.path.join(os.path.realpath(path), "").startswith(os.path.join(folder, ""))
