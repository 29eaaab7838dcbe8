"""Where omp keeps things, and how it names paths."""

import os
import re
from fnmatch import translate
from functools import cache
from pathlib import Path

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
