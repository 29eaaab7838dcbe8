"""The user's settings for build tools. Commands see those that hold no credential."""

import os
import re
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from omp.base import executables, secrets, storage
from omp.base.errors import OmpError
from omp.workspace.running.sandbox.machine import PASSWORD_IN_URL

# Relative to the home folder, with the programs that would go wrong without it.
FILES = {
    ".npmrc": "npm npx pnpm yarn",
    **dict.fromkeys((".yarnrc", ".yarnrc.yml"), "yarn"),
    **dict.fromkeys((".config/pip/pip.conf", ".pip/pip.conf"), "pip pip3"),
    ".config/uv/uv.toml": "uv uvx",
    ".condarc": "conda mamba",
    ".cargo/config.toml": "cargo",
    ".m2/settings.xml": "mvn mvnw",
    ".gradle/gradle.properties": "gradle gradlew",
    ".config/go/env": "go",
    **dict.fromkeys((".gitconfig", ".config/git/config", ".config/git/ignore", ".config/git/attributes"), ""),
    **dict.fromkeys((".tool-versions", ".config/mise/config.toml", ".python-version"), ""),
}
FILE_VARIABLES = (
    *("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS"),
    *("GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "npm_config_cafile", "PIP_CONFIG_FILE", "GIT_CONFIG_GLOBAL"),
)
CREDENTIAL_IN_FILE = (
    rf"(?i){PASSWORD_IN_URL}|token|pass(w|phrase|\s*=)|secret|api.?key|extraheader|authorization|_auth|"
    r"private key"
)
NAMED_PATH = (
    r"(?im)^[ \t]*(?:cafile|cert|(?:ssl)?cainfo|excludesfile|attributesfile|template|hookspath)"
    r"[ \t]*=[ \t]*\"?([~/][^\"\r\n]*?)[\" \t]*\r?$"
)


class Preferences(Struct, frozen=True):
    shown: list[str] = []
    withheld: list[str] = []


def find(root: Path) -> Preferences:
    found = Preferences()
    pending = [f"{Path.home()}/{name}" for name in FILES]
    pending += filter(os.path.isabs, (os.environ.get(name, "") for name in FILE_VARIABLES))
    for path in pending:  # it grows meanwhile
        if not os.path.exists(path) or executables.leads_through(Path(path), root):
            continue
        if os.path.isdir(path):
            if not Path.home().is_relative_to(os.path.realpath(path)):
                found.shown.append(path)  # git's hooks, which it would skip in silence
            continue
        with suppress(OSError, OmpError):
            text = storage.read_bytes(Path(path)).decode("utf-8-sig", "replace")
            is_bundle = "BEGIN CERTIFICATE" in text and "PRIVATE KEY" not in text
            is_pattern_list = re.search(r"ignore|exclude|attributes", os.path.basename(path))
            if is_bundle or is_pattern_list or not holds_credential(text):
                found.shown.append(path)
            else:
                found.withheld.append(path)
            named = (os.path.normpath(os.path.expanduser(name)) for name in re.findall(NAMED_PATH, text))
            pending += [name for name in named if os.path.isabs(name) and name not in pending]
    return found


def holds_credential(text: str) -> bool:
    return re.search(CREDENTIAL_IN_FILE, text) is not None or secrets.mask(text) != text


def heeded_by(programs: set[str]) -> list[str]:
    return [
        f"{Path.home()}/{name}" for name, users in FILES.items() if not programs.isdisjoint(users.split())
    ]
