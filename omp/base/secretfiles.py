"""Which files hold credentials, by name and, where the name leaves doubt, by content."""

import os
import re
from pathlib import Path

from omp.base import scope, secretvalues, storage
from omp.base.errors import OmpError

SECRET_FOLDERS = frozenset({".ssh", ".aws", ".gnupg", ".kube"})
MOUNTED_SECRETS = frozenset({"secrets", ".secrets"})
"""Folders with a file for each value, as Docker Compose has them."""
MAX_BYTES = 16 << 20

_TRANSLATIONS = {"locales", "locale", "i18n", "translations", "lang"}
_DATA = r"\.(json|ya?ml|toml|ini|cfg|conf|properties|xml|txt)"
_ALWAYS = (
    r"\.env([._-].*)?|.*\.env(\..*)?|\.flaskenv|\.dev\.vars(\..*)?|[._]netrc|\.pgpass|\.htpasswd|\.git-credentials|"
    r"\.vault[_-](token|pass.*)|\.dockercfg|(.*\.)?kubeconfig|id_(rsa|dsa|ecdsa|ed25519)([._-].*)?|"
    rf".*\.(p12|pfx|jks|keystore|ppk|kdbx|secrets?|tfstate(\..*)?)|\.?(secrets|credentials)({_DATA})?"
)
_SHARED_ENV = r"\.env\.(test|testing|development|defaults|ci)|\.flaskenv"  # by custom these are committed
_KEY_FILE = r".*\.(pem|key|p8)"
_SETTINGS_FILE = (
    r"\.envrc(\..*)?|\.(npmrc|yarnrc(\.yml)?|pypirc|s3cfg|boto|my\.cnf|terraformrc)|pip\.conf|"
    r"(.*[._-])?(password|token|secret|api[_-]?key)(\.txt)?|token\.json|config\.json|"
    r".*\.tfvars(\.json)?|local\.settings\.json|env\.(local|dev|prod|production|staging)|"
    rf"(.*[._-])?(secrets?|credentials|creds|passwords|api[_-]?keys|service[_-]?account(key)?)([._-].*)?{_DATA}"
)
_NEVER = (
    r".*[._-](example|sample|template|tmpl|tpl|dist|schema)(\..*)?|(example|sample|template)\.env|"
    r".*\.(pub|md|rst|html|[cm]?[jt]sx?|py[ci]?|rb|go|rs|java|swift)"
)
# Every secret name has one of these, after a slash. They turn nearly all others away cheaply.
_HINTS = (
    *("/id_", "/pip.", "/local.", "env", "secret", "cred", "passw", "key", "account", "netrc", "kube"),
    *(".pem", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".kdbx", ".tf", ".cnf", ".dev.vars", ".boto"),
    *(".pgpass", ".vault", ".dockercfg", "token", "/config.json"),
    *(".npmrc", ".yarnrc", ".pypirc", ".s3cfg", ".terraformrc"),
)
_PUBLIC_BLOCK = r"-----BEGIN [A-Z0-9 ]*(CERTIFICATE|PUBLIC KEY|PARAMETERS|CRL|PKCS7)|\A(ssh|ecdsa)-\S+ AAAA"


def secret_names(names: list[str]) -> list[str]:
    """`has_secret_name` for all the files of a folder, at a fraction of the cost."""
    hints = _hints_in("/".join(["", *names]).lower())
    hinted = {name for hint in hints for name in names if hint in f"/{name.lower()}"}
    return sorted(filter(has_secret_name, hinted))


def has_secret_name(name: str) -> bool:
    """Whether a file of this name may be secret."""
    lowered = name.lower().rstrip("~")  # an editor's backup
    if not _hints_in(f"/{lowered}") or re.fullmatch(_NEVER, lowered):
        return False
    return any(re.fullmatch(kind, lowered) for kind in (_ALWAYS, _KEY_FILE, _SETTINGS_FILE))


def is_always_secret(path: str) -> bool:
    """Whether the name leaves no doubt."""
    *folders, name = path.lower().split("/")
    if not SECRET_FOLDERS.isdisjoint([*folders, name]):
        return True
    if not has_secret_name(name) or re.fullmatch(_SHARED_ENV, name) or _is_translation(folders, name):
        return False
    return re.fullmatch(_ALWAYS, name.rstrip("~")) is not None


def is_secret(path: str | Path) -> bool:
    """Whether a file holds credentials. Only an absolute path is opened; any other is judged by its name."""
    path = str(path)
    here = scope.current_or_new()
    if path in here.linked_secrets or is_always_secret(path):
        return True
    *folders, name = path.lower().split("/")
    if not _is_doubtful(folders, name):
        return False
    if not os.path.isabs(path):
        return True
    try:
        status = os.stat(path)
        state = (status.st_ino, status.st_ctime_ns, status.st_size)
        if here.secret_contents.get(path, (None,))[0] != state:
            here.secret_contents[path] = (state, _holds_secret(name, text_of(path)))
    except FileNotFoundError:
        return re.fullmatch(_KEY_FILE, name) is not None  # git may still have it
    except (OSError, OmpError):
        return not os.path.isdir(path)
    return here.secret_contents[path][1]


def _hints_in(text: str) -> list[str]:
    return [hint for hint in _HINTS if hint in text]


def _is_doubtful(folders: list[str], name: str) -> bool:
    """Whether its content decides."""
    parent = folders[-1] if folders else ""
    if name == "config.json":
        return parent == ".docker"
    if parent in MOUNTED_SECRETS and re.fullmatch(rf"[^.]+({_DATA})?", name):
        return True
    return has_secret_name(name) and not _is_translation(folders, name)


def _is_translation(folders: list[str], name: str) -> bool:
    return name[:1] != "." and not _TRANSLATIONS.isdisjoint(folders[-2:])


def _holds_secret(name: str, text: str) -> bool:
    if "PRIVATE KEY" in text:
        return True
    if re.fullmatch(_KEY_FILE, name.lower()):
        return not re.search(_PUBLIC_BLOCK, text)
    return "\0" not in text and bool(secretvalues.in_text(text, name))


def text_of(path: str) -> str:
    return storage.read_bytes(Path(path), MAX_BYTES).decode("utf-8-sig", "replace")
