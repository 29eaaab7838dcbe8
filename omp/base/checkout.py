"""What git's files say about a checkout. Running git would cost start-up time."""

import os
import re
from pathlib import Path

from omp.base.paths import resolve

COMMIT = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"
FIRST_COMMITS = 8
REFLOG_BYTES = 4096


def common_dir(main_checkout: Path, git_dir: Path) -> Path:
    """The folder that all work trees of a repository share. The second choice is a bare repository."""
    folders = (main_checkout / ".git", main_checkout)
    return next((folder for folder in folders if (folder / "HEAD").is_file()), git_dir)


def remote(common: Path, root: Path) -> str:
    """The address of `origin`, or else of the first remote: `host/path`, or a folder's absolute path."""
    urls: dict[str, str] = {}
    name = ""
    for line in map(str.strip, _read(common / "config").split("\n")):
        if line.startswith("["):
            name = line.split('"')[1] if line.lower().startswith('[remote "') else ""
        elif name and line.partition("=")[0].strip().lower() == "url":
            urls[name] = re.split(r"\s[#;]", line.partition("=")[2])[0].strip().strip('"')
    url = urls.get("origin") or next(iter(urls.values()), "")
    return address(url, root) if url else ""


def address(url: str, root: Path) -> str:
    """One spelling for a repository's SSH and HTTPS URLs, without credentials or port."""
    url = url.removeprefix("file://")
    found = re.fullmatch(r"[\w+]+://(?:[^/]*@)?([^/]+?)(?::\d+)?/(.*)", url)
    found = found or re.fullmatch(r"(?:[^/:]*@)?([^/:]+):(.*)", url)
    if found is None:
        return str(resolve(url, root)).removesuffix("/.git")
    return f"{found[1]}/{found[2].strip('/').removesuffix('.git')}".lower()


def head(git_dir: Path, common: Path) -> str:
    """The commit that a work tree is on; nothing before the first one."""
    target = _read(git_dir / "HEAD").strip()
    if target.startswith("ref: refs/"):
        name = target.removeprefix("ref: ")
        target = _read(common / name).strip()
        if not target:
            target = _read(common / "packed-refs").partition(f" {name}\n")[0].rpartition("\n")[2]
    return target if re.fullmatch(COMMIT, target) else ""


def first_commits(common: Path) -> tuple[list[str], bool]:
    """The first few commits that the checkout was on, and whether its history began here."""
    lines = _read(common / "logs" / "HEAD", REFLOG_BYTES).split("\n")[:-1]
    commits = dict.fromkeys(line.split(" ")[1] for line in lines if " " in line)
    began_here = bool(lines) and "\tcommit (initial)" in lines[0]
    real = [commit for commit in commits if commit.isalnum() and commit.strip("0")]
    return real[:FIRST_COMMITS], began_here


def stamp(common: Path) -> tuple[int, int]:
    """The folder's inode, and when git made it. A move keeps both; a new repository may reuse the inode."""
    try:
        made = (common / "description").stat().st_mtime_ns
    except OSError:
        made = 0
    return common.stat().st_ino, made


def was_unpacked(common: Path) -> bool:
    """Whether it came out of an archive, whose author chose the remote. Unpacking backdates files."""
    for name in ("description", "config"):
        if (common / name).is_file():
            status = (common / name).stat()
            return abs(status.st_ctime - status.st_mtime) > 2
    return True


def _read(path: Path, size: int = -1) -> str:
    try:
        if not path.is_file():  # a pipe would never end
            return ""
        with path.open("rb") as file:
            return os.fsdecode(file.read(size))
    except (OSError, ValueError):
        return ""
