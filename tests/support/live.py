"""Real model servers for `make test-live`. They are installed once, under the user's cache."""

import fcntl
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

SERVERS = Path(__file__).parent.parent / "servers"
SCRIPT = SERVERS / "model-server"
# Left to choose, so small a model spells out an absolute path, and may get it wrong.
ASK_FOR_CODE = 'Call read with {"path": "notes.txt"} to find the door code.'


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def one_at_a_time():
    """A model takes every core, so model servers wait for each other."""
    with open(Path(tempfile.gettempdir(), "omp-model-server.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def installed(*options):
    """Install an engine and a model, and return their folder."""
    return Path(subprocess.check_output([SCRIPT, "install", *options], text=True).strip())


@contextmanager
def model_server(*options):
    """Yield the base URL of a server whose model is called `smollm2`."""
    with one_at_a_time():
        try:
            yield subprocess.check_output(
                [SCRIPT, "start", "--port", str(free_port()), *options], text=True
            ).strip()
        finally:
            subprocess.run([SCRIPT, "stop"], check=True)
