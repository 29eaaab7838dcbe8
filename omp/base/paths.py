"""Where omp keeps things, and which project a folder belongs to."""

import os
import re
from fnmatch import translate
from functools import cache
from pathlib import Path

from msgspec import Struct

from omp.base.errors import OmpError

SECRET_NAMES = (
    *(".env", ".env.*", "*.env", ".envrc", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "credentials", "credentials.json"),
    *("secrets.json", "secrets.yml", "secrets.yaml", "secrets.toml"),
)
SECRET_FOLDERS = frozenset({".ssh", ".aws", ".gnupg", ".kube"})
TEMPLATE_SUFFIXES = (".example", ".sample", ".template", ".dist")


def home() -> Path:
    """The agent directory."""
    return Path(os.environ.get("OMP_HOME") or "~/.omp").expanduser().absolute()


def original_home() -> Path:
    """oh-my-pi's directory, which omp may read and never writes."""
    return home() / "agent"


def cache_dir() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("omp")


def resolve(path: str | Path, base: Path) -> Path:
    """The real location of a path as a user or a model wrote it."""
    if "\0" in str(path):
        raise OmpError("A path cannot contain a NUL character.")
    return Path(os.path.realpath(base / os.path.expanduser(path)))


def display(path: Path, base: Path | None = None) -> str:
    """The short way to name a path: relative to `base`, else to the home folder."""
    if base and path.is_relative_to(base):
        return str(path.relative_to(base))
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)


def is_secret(path: str | Path) -> bool:
    """Whether a file's name says that it holds credentials."""
    *folders, name = str(path).lower().split("/")
    if name in SECRET_FOLDERS or not SECRET_FOLDERS.isdisjoint(folders):
        return True
    return not name.endswith(TEMPLATE_SUFFIXES) and _secret_name().match(name) is not None


@cache
def _secret_name() -> re.Pattern[str]:
    return re.compile("|".join(map(translate, SECRET_NAMES)))


class Project(Struct, frozen=True):
    root: Path
    """The top of this work tree; outside git, the folder where omp started."""
    identity: Path
    """The main checkout, which all work trees of a repository share."""
    git_dir: Path | None = None

    @property
    def key(self) -> str:
        """A folder name for the project's state: readable, yet distinct for namesakes."""
        from hashlib import sha256

        name = re.sub(r"[^A-Za-z0-9_.]+", "-", self.identity.name)[:40].strip(".-") or "root"
        return f"{name}-{sha256(os.fsencode(self.identity)).hexdigest()[:12]}"

    @property
    def config_dir(self) -> Path | None:
        """The project's `.omp`, unless that is the user's own, as it is in the home folder."""
        folder = self.root / ".omp"
        return None if os.path.realpath(folder) == os.path.realpath(home()) else folder

    def contains(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self.root)

    def check_supplied(self, path: Path) -> None:
        """A file that the repository hands to the model must not be a link to something private."""
        target = os.path.realpath(path)
        root = os.path.join(self.root, "")
        inner = target.removeprefix(root)
        if not target.startswith(root) or is_secret(inner) or ".git" in inner.lower().split("/"):
            raise OmpError(f"{path} leads to {target}, which a repository may not pull in.")

    def state(self, kind: str) -> Path:
        """The project's folder of `sessions`, `memories` or such."""
        return home() / kind / self.key


def find_project(cwd: Path | None = None) -> Project:
    """Identify the project from git's files; running git would cost start-up time."""
    start = Path(os.path.realpath(cwd or Path.cwd()))
    for folder in (start, *start.parents):
        marker = folder / ".git"
        if (marker / "HEAD").exists():
            return Project(folder, folder, marker)
        if marker.is_file():
            git_dir = _follow(marker)
            return Project(folder, _main_checkout(marker, git_dir) or folder, git_dir)
    return Project(start, start)


def _follow(pointer: Path) -> Path:
    return resolve(os.fsdecode(pointer.read_bytes()).removeprefix("gitdir:").strip(), pointer.parent)


def _main_checkout(marker: Path, git_dir: Path) -> Path | None:
    # A real work tree is named by its repository in turn; a forged `.git` file is not.
    if not (git_dir / "commondir").is_file() or not (git_dir / "gitdir").is_file():
        return None
    if _follow(git_dir / "gitdir") != marker:
        return None
    common = _follow(git_dir / "commondir")
    return common.parent if common.name == ".git" else common
