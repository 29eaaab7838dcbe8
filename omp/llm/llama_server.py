"""Running llama.cpp's server for the user, and letting other omp processes find it."""

import fcntl
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from omp.base import executables, jsonio, locks, paths, process, storage
from omp.base.errors import OmpError
from omp.base.text import one_line
from omp.llm.providers import OWN_SERVER, Provider

PROGRAM = "llama-server"
INSTALL = "Install llama.cpp with `brew install llama.cpp` or `conda install -c conda-forge llama.cpp`."
DEFAULT_WINDOW = 32_768
STOP_SECONDS = 10
RECOMMENDED = {22: ("ggml-org/gpt-oss-20b-GGUF", "12 GB"), 0: ("unsloth/Qwen3.5-4B-GGUF", "3 GB")}
"""Tool-calling models and their sizes, by the gigabytes of memory that they want."""


class _Registration(Struct, rename="camel"):
    base_url: str = ""


def running() -> Provider | None:
    """The provider `served`. Its registration counts only while the process that made it holds a lock."""
    if not locks.is_held(_registration()):
        return None
    url = jsonio.read_state(_registration(), _Registration).base_url
    return Provider(OWN_SERVER, base_url=url, server="llama.cpp", key_variables=("LLAMA_API_KEY",))


def recommended() -> tuple[str, str]:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") >> 30
    return next(choice for needed, choice in RECOMMENDED.items() if memory >= needed)


@contextmanager
def serving(
    source: str,
    say: Callable[[str], None],
    port: int = 0,
    window: int = DEFAULT_WINDOW,
    extra: Sequence[str] = (),
) -> Iterator[tuple[subprocess.Popen[bytes], str]]:
    """Run the server for a GGUF file or a Hugging Face repository; yield it and its address once ready."""
    model = _model_arguments(source)
    program = executables.find(PROGRAM)
    if program is None:
        raise OmpError(f"{PROGRAM} is not on PATH. {INSTALL}")
    if other := running():
        raise OmpError(f"omp already serves a model at {other.base_url}. Stop that first.")
    port = _free_port(port)
    url = f"http://127.0.0.1:{port}/v1"
    options = f"--host 127.0.0.1 --port {port} --ctx-size {window} --parallel 1 --jinja".split()
    storage.write_private(log_file(), b"")
    fetching = ", downloading it first if need be" if model[0] == "--hf-repo" else ""
    say(f"Starting {source}{fetching}. The log is {paths.display(log_file())}.")
    with log_file().open("ab") as log:
        # Its standard output is its download bar. Its own group keeps a chat's Ctrl-C away from it.
        server = subprocess.Popen(
            [program, *model, *options, *extra],
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            stderr=log,
            process_group=0,
        )
    try:
        process.watch_group(server.pid)
        while not _is_ready(port):
            if server.poll() is not None:
                raise failure(server)
            time.sleep(0.1)
        with _registered(url):
            yield server, url
    finally:
        server.terminate()
        try:
            server.wait(STOP_SECONDS)
        except (subprocess.TimeoutExpired, KeyboardInterrupt):
            server.kill()
            server.wait()
        process.forget_group(server.pid)


def failure(server: subprocess.Popen[bytes]) -> OmpError:
    lines = log_file().read_text("utf-8", "replace").strip().split("\n")
    complaints = [line for line in lines if "error" in line.lower() or "failed" in line.lower()]
    cause = one_line((complaints or lines[-1:])[0], 200)
    return OmpError(
        f"{PROGRAM} ended with code {server.returncode}: {cause}\nSee {paths.display(log_file())}."
    )


def log_file() -> Path:
    return paths.cache_dir() / "llama-server.log"


def _registration() -> Path:
    return paths.home() / "served.json"


@contextmanager
def _registered(url: str) -> Iterator[None]:
    jsonio.write_state(_registration(), _Registration(url))
    with _registration().open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            _registration().unlink(missing_ok=True)


def _model_arguments(source: str) -> list[str]:
    path = Path(source).expanduser()
    if path.is_file():
        return ["--model", str(path.absolute()), "--alias", path.stem]
    repository = re.fullmatch(
        r"(?:https://huggingface\.co/|hf\.co/)?(\w[\w.-]*/([\w.-]+)(?::[\w.-]+)?)/?", source
    )
    if not repository or source.endswith(".gguf"):
        raise OmpError(
            f"`{source}` is neither a GGUF file nor a Hugging Face repository, as in owner/name[:quant]."
        )
    return ["--hf-repo", repository[1], "--alias", repository[2].removesuffix("-GGUF")]


def _free_port(wanted: int) -> int:
    try:
        with socket.create_server(("127.0.0.1", wanted)) as listener:
            return int(listener.getsockname()[1])
    except OSError:
        raise OmpError(f"Port {wanted} is not free. Choose another, or leave out --port.") from None


def _is_ready(port: int) -> bool:
    import httpx

    try:
        reply = httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False, verify=False)
    except httpx.HTTPError:
        return False
    return reply.status_code == 200
