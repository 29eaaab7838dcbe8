"""What a sandboxed command gets from outside its project: programs and libraries, but no credentials."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from glob import escape, glob
from pathlib import Path

from omp.base import executables, paths, secrets
from omp.workspace.running.sandbox.policy import is_within, is_within_any

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/sys/devices/system/cpu"),
    *("/nix/store", "/gnu/store", "/run/current-system", "/home/linuxbrew/.linuxbrew"),
)
SYSTEM_CREDENTIALS = (
    *("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private"),
    *("/etc/pki/tls/private", "/etc/letsencrypt", "/etc/wireguard", "/etc/NetworkManager/system-connections"),
    *("/etc/kubernetes", "/etc/rancher", "/etc/apt/auth.conf", "/etc/apt/auth.conf.d", "/etc/krb5.keytab"),
)
# The next two are relative to the home folder.
CREDENTIALS = (*paths.SECRET_FOLDERS, ".docker", ".netrc", ".pypirc", ".git-credentials", ".config/gh")
TOOLCHAINS = (
    *(".pyenv", ".local/lib", ".local/pipx/venvs", ".local/share/pipx/venvs", ".local/share/virtualenvs"),
    *(".local/share/uv/python", ".local/share/uv/tools", ".local/share/pypoetry", ".virtualenvs"),
    *(".cache/pypoetry/virtualenvs", "miniconda3", "miniforge3", "anaconda3", ".conda/envs"),
    *(".nvm", ".volta", ".local/share/fnm", ".local/share/pnpm", ".cache/ms-playwright"),
    *(".rustup", "sdk", ".sdkman/candidates", ".jdks", ".dotnet", ".ghcup", ".opam"),
    *(".rbenv", ".rvm", ".gem/ruby", ".local/share/gem/ruby", ".asdf", ".local/share/mise"),
)
TOOLCHAIN_VARIABLES = (
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "NVM_DIR", "RUSTUP_HOME", "GOROOT"),
    *("JAVA_HOME", "ANDROID_HOME", "DOTNET_ROOT", "SSL_CERT_DIR"),
)
PASSWORD_IN_URL = r"://[^/\s@]*:[^/\s@]+@|https?://[^/\s@]+@"
SECRET_VARIABLE = (
    r"(?i)(^|_)(\w*(token|secret|password|passwd|apikey)|key|pass|passphrase|credentials?|auth|pat|dsn|cookie)(_|$)"
    r"|_pwd$"
)
# They point to what cannot be reached from inside.
OUTSIDE_VARIABLE = (
    r"(?i)_proxy$|^(dbus_\w+|xdg_runtime_dir|(wayland_)?display|docker_host|ssh_auth_sock|tmux|"
    r"tmpdir|tmp|temp)$"
)
MAX_LINK_HOPS = 10


def programs(root: Path) -> list[str]:
    """The system, and the user's toolchains."""
    home = Path.home()
    on_path = executables.search_path()
    wanted = {
        *(str(home / name) for name in TOOLCHAINS),
        *(os.environ.get(name, "") for name in TOOLCHAIN_VARIABLES),
        *map(_installation, on_path),
        *(place for folder in on_path for place in _behind_links(folder, root)),
        *interpreter_of(sys.executable),  # omp's own, which hides secret files when there are many
    }
    covered = [folder for folder in SYSTEM if os.path.isdir(folder)]
    for path in sorted(os.path.normpath(path) for path in wanted if os.path.isabs(path)):
        if os.path.exists(path) and not is_within_any(path, covered):
            source = os.path.realpath(path)
            too_wide = home.resolve().is_relative_to(source) or source in ("/tmp", "/var/tmp")
            if not too_wide and not executables.leads_through(Path(path), root):
                covered.append(path)
    return covered


def interpreter_of(python: str) -> list[str]:
    """The Python installations behind a virtual environment's link. A planted link uncovers nothing else."""
    prefixes = (os.path.dirname(os.path.dirname(hop)) for hop in (*_hops(python), os.path.realpath(python)))
    found = {prefix for prefix in prefixes if glob(f"{escape(prefix)}/lib/python*/os.py")}
    return sorted(
        prefix for prefix in found if not _is_personal(prefix) and not is_within_any(prefix, SYSTEM)
    )


def environments_named(command: str) -> Iterator[str]:
    """The virtual and conda environments whose programs a command runs by their full path."""
    for prefix in re.findall(r"(?<![\w./-])(~?/[\w./@+-]+)/bin/[\w.-]", command):
        folder = os.path.normpath(os.path.expanduser(prefix))
        if _has(folder, "pyvenv.cfg", "conda-meta") and not (
            _is_personal(folder) or _has(folder, ".git", ".env")
        ):
            yield folder
        yield from interpreter_of(f"{folder}/bin/python")


def _hops(link: str) -> Iterator[str]:
    for _ in range(MAX_LINK_HOPS):
        if not os.path.islink(link):
            return
        target = os.readlink(link)
        folder = os.path.dirname(link)
        link = os.path.normpath(os.path.join(os.path.realpath(folder) if ".." in target else folder, target))
        yield link


def _behind_links(folder: str, root: Path) -> Iterator[str]:
    """What the links in a folder on PATH need, as pipx, conda and `npm link` make them."""
    if os.path.realpath(folder) in ("/usr/bin", "/usr/sbin") or executables.leads_through(Path(folder), root):
        return
    try:
        links = [entry.path for entry in os.scandir(folder) if entry.is_symlink()]
    except OSError:
        return
    seen = {folder}
    for link in links:
        for hop in _hops(link):
            if is_within(hop, str(root)):
                break
            if os.path.dirname(hop) not in seen and not is_within_any(hop, SYSTEM) and os.path.isfile(hop):
                place = surroundings(hop)
                if place != hop:
                    seen.add(os.path.dirname(hop))
                yield place
                yield from interpreter_of(f"{place}/bin/python")


def surroundings(program: str) -> str:
    """A program with what it needs beside it. In a folder that is plainly the user's own, the file alone."""
    before, packages, _ = program.partition("/node_modules/")
    if packages:
        return f"{before}/node_modules"
    place = _installation(os.path.dirname(program))
    is_installed = place != os.path.dirname(program)
    in_home = os.path.dirname(place) == str(Path.home()) and not os.path.basename(place).startswith(".")
    if not is_installed and (in_home or _is_personal(place) or _has(place, ".git", ".env")):
        return program
    return place


def _installation(folder: str) -> str:
    """A folder of programs, or its parent if that holds the rest of them and nothing personal."""
    prefix, name = os.path.split(os.path.normpath(folder))
    marked = _has(prefix, "libexec", "pyvenv.cfg", "conda-meta")
    installed = marked or (_has(prefix, "lib") and not _has(prefix, ".git", ".env"))
    return (
        prefix if name in ("bin", "shims", "condabin") and installed and not _is_personal(prefix) else folder
    )


def _is_personal(folder: str) -> bool:
    return Path.home().is_relative_to(folder) or os.path.basename(folder) in (".local", ".config")


def _has(folder: str, *names: str) -> bool:
    return any(os.path.exists(f"{folder}/{name}") for name in names)


def credentials() -> list[str]:
    """The system's own, which matter when omp runs as root, and the user's in case a parent is mounted."""
    cargo = os.environ.get("CARGO_HOME", Path.home() / ".cargo")
    every = (
        *SYSTEM_CREDENTIALS,
        *(f"{Path.home()}/{name}" for name in CREDENTIALS),
        f"{cargo}/credentials.toml",
    )
    return [os.path.realpath(path) for path in every if os.access(path, os.R_OK)]


def closed_folders() -> list[str]:
    """Those at the top, such as `/root`, that the user can neither list nor enter."""
    tops = filter(os.path.isdir, glob("/*"))
    return [path for path in tops if not (os.access(path, os.R_OK) or os.access(path, os.X_OK))]


def sockets() -> Iterator[str]:
    """The paths that this machine's programs listen on. A read-only mount does not stop a connection."""
    with suppress(FileNotFoundError), open("/proc/net/unix", "rb") as table:
        for address in set(re.findall(rb" (/.*)", table.read())):
            yield os.fsdecode(address)


def environment() -> tuple[dict[str, str], dict[str, str]]:
    """The variables that commands get, and those that are withheld because they may hold a credential."""
    plain = {}
    withheld = {}
    for name, value in os.environ.items():
        if re.search(OUTSIDE_VARIABLE, name):
            continue
        holds_key = re.search(PASSWORD_IN_URL, value) or secrets.mask(value) != value
        if name not in ("PATH", "HOME") and (holds_key or re.search(SECRET_VARIABLE, name)):
            withheld[name] = value
        else:
            plain[name] = value
    return plain, withheld
