"""What a sandboxed command gets from outside its project: programs and libraries, but no credentials."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from omp.base import executables, paths, secrets, storage
from omp.base.errors import OmpError
from omp.workspace.running.sandbox import mounts
from omp.workspace.running.sandbox.mounts import Mount

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/sys/devices/system/cpu"),
    *("/nix/store", "/gnu/store", "/run/current-system", "/home/linuxbrew/.linuxbrew"),
)
SYSTEM_CREDENTIALS = (
    *("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private"),
    *("/etc/pki/tls/private", "/etc/letsencrypt", "/etc/wireguard", "/etc/NetworkManager/system-connections"),
    *("/etc/kubernetes", "/etc/rancher", "/etc/apt/auth.conf", "/etc/apt/auth.conf.d", "/etc/krb5.keytab"),
)
# The next four are relative to the home folder.
CREDENTIALS = (*paths.SECRET_FOLDERS, ".docker", ".netrc", ".npmrc", ".pypirc", ".git-credentials")
TOOLCHAINS = (
    *(".pyenv", ".local/lib", ".local/pipx/venvs", ".local/share/pipx/venvs", ".local/share/virtualenvs"),
    *(".local/share/uv/python", ".local/share/uv/tools", ".local/share/pypoetry", ".virtualenvs"),
    *(".cache/pypoetry/virtualenvs", "miniconda3", "miniforge3", "anaconda3", ".conda/envs"),
    *(
        ".nvm",
        ".volta",
        ".local/share/fnm",
        ".local/share/pnpm",
        ".cache/node/corepack",
        ".cache/ms-playwright",
    ),
    *(".rustup", "go/pkg/mod", "sdk", ".sdkman/candidates", ".jdks", ".dotnet", ".nuget/packages"),
    *(
        ".rbenv",
        ".rvm",
        ".gem/ruby",
        ".local/share/gem/ruby",
        ".ghcup",
        ".opam",
        ".asdf",
        ".local/share/mise",
    ),
)
CACHES = (".cargo/registry", ".cargo/git", ".m2/repository", ".gradle/caches", ".gradle/wrapper", ".cache/uv")
PREFERENCES = (
    *(".gitconfig", ".config/git/config", ".config/git/ignore", ".gitignore", ".gitignore_global"),
    *(".cargo/config.toml", ".m2/settings.xml", ".gradle/gradle.properties", ".config/go/env"),
    *(".tool-versions", ".config/mise/config.toml", ".python-version"),
)
TOOLCHAIN_VARIABLES = (
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "NVM_DIR", "RUSTUP_HOME", "GOROOT", "GOMODCACHE"),
    *("JAVA_HOME", "ANDROID_HOME", "DOTNET_ROOT"),
)
PASSWORD_IN_URL = r"://[^/\s@]*:[^/\s@]+@|https?://[^/\s@]+@"
CREDENTIAL_IN_FILE = (
    rf"(?i){PASSWORD_IN_URL}|token|pass(w|phrase|\s*=)|secret|api.?key|extraheader|authorization"
)
# Keys, and the addresses of what cannot be reached anyway.
WITHHELD_VARIABLE = (
    r"(?i)(^|_)(\w*(token|secret|password|passwd|apikey)|key|pass|passphrase|credentials?|auth|pat|dsn|cookie)(_|$)"
    r"|_proxy$|_pwd$|^(dbus_\w+|xdg_runtime_dir|(wayland_)?display|docker_host|tmux|tmpdir|tmp|temp)$"
)


def layout(root: Path, *, overlays: bool) -> list[Mount]:
    """The system, the user's toolchains, and the package caches that builds expect to write to."""
    home = Path.home()
    system = [folder for folder in SYSTEM if os.path.isdir(folder)]
    found = [_system_mount(folder) for folder in system]
    wanted = {
        *(str(home / name) for name in TOOLCHAINS),
        *(os.environ.get(name, "") for name in TOOLCHAIN_VARIABLES),
        *map(_installation, executables.search_path()),
    }
    covered = system.copy()
    for folder in sorted(os.path.normpath(folder) for folder in wanted if os.path.isabs(folder)):
        if os.path.isdir(folder) and not any(mounts.is_within(folder, outer) for outer in covered):
            source = os.path.realpath(folder)
            too_wide = home.resolve().is_relative_to(source) or source == "/tmp"
            if not too_wide and not executables.leads_through(Path(folder), root):
                covered.append(folder)
                found.append(mounts.read_only(source, folder))
    cache_mount = mounts.throwaway if overlays else mounts.read_only
    caches = (home / name for name in CACHES)
    return found + [cache_mount(os.path.realpath(path), str(path)) for path in caches if path.is_dir()]


def _system_mount(folder: str) -> Mount:
    merged_into_usr = os.path.islink(folder) and os.path.realpath(folder).startswith("/usr/")
    return mounts.link(folder) if merged_into_usr else mounts.read_only(os.path.realpath(folder), folder)


def _installation(folder: str) -> str:
    """A folder on PATH, or its parent if that holds the rest of the programs and nothing personal."""
    prefix, name = os.path.split(os.path.normpath(folder))

    def has(*names: str) -> bool:
        return any(os.path.exists(f"{prefix}/{name}") for name in names)

    personal = Path.home().is_relative_to(prefix) or os.path.basename(prefix) == ".local"
    installed = has("libexec", "pyvenv.cfg") or (has("lib") and not has(".git", ".env"))
    return prefix if name in ("bin", "shims") and installed and not personal else folder


def furnish_home(private: Path) -> None:
    """Start a private home with copies of the preferences that builds heed, unless they hold a credential."""
    private.mkdir()
    for name in PREFERENCES:
        with suppress(OSError, OmpError):
            text = storage.read_text(Path.home() / name)
            if not re.search(CREDENTIAL_IN_FILE, text) and secrets.mask(text) == text:
                (private / name).parent.mkdir(parents=True, exist_ok=True)
                (private / name).write_text(text, "utf-8")


def credentials() -> list[str]:
    """The system's own, which matter when omp runs as root, and the user's in case a parent is mounted."""
    cargo = os.environ.get("CARGO_HOME", Path.home() / ".cargo")
    every = (
        *SYSTEM_CREDENTIALS,
        *(f"{Path.home()}/{name}" for name in CREDENTIALS),
        f"{cargo}/credentials.toml",
    )
    return [os.path.realpath(path) for path in every if os.access(path, os.R_OK)]


def sockets() -> Iterator[str]:
    """The paths that this machine's programs listen on. A read-only mount does not stop a connection."""
    with suppress(FileNotFoundError), open("/proc/net/unix", "rb") as table:
        for address in set(re.findall(rb" (/.*)", table.read())):
            yield os.fsdecode(address)


def environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if not re.search(WITHHELD_VARIABLE, name)
        and not re.search(PASSWORD_IN_URL, value)
        and secrets.mask(value) == value
    }
