"""Running commands in the sandbox, and servers for them to reach."""

import os
import shutil
import socket
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

HINT = "unconfined: true"
PYTHON = os.path.realpath(sys.executable)
needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


def bash(command, **more):
    return ("bash", {"command": command, **more})


def confined(user, *commands, **options):
    calls = (bash(command) if isinstance(command, str) else command for command in commands)
    return user.use_tools(*calls, mode="write", **options)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class Quiet(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, body, status=200):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Echo(Quiet):
    """Says what it was asked. It also plays the user's own proxy, and tunnels to `server.behind`."""

    def do_GET(self):
        self.server.seen.append((self.path, self.headers))
        self.answer(f"got {self.path}".encode())

    def do_POST(self):
        self.answer(self.rfile.read(int(self.headers["Content-Length"])))

    def do_CONNECT(self):
        self.server.seen.append((self.path, self.headers))
        self.close_connection = True
        with socket.create_connection(("127.0.0.1", self.server.behind)) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=_pass_on, args=(self.connection, far), daemon=True).start()
            _pass_on(far, self.connection)


def _pass_on(source, target):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


RESOLVER = """
import socket

real = socket.getaddrinfo


def look_up(host, *arguments, **options):
    host = host.decode() if isinstance(host, bytes) else host
    if host not in ("127.0.0.1", "localhost", *NAMES):
        raise socket.gaierror(socket.EAI_NONAME, "unknown")
    return real(NAMES.get(host, host), *arguments, **options)


socket.getaddrinfo = look_up
"""


def stub_resolver(user, names=None):
    """omp then resolves these names and no others, without asking any server."""
    folder = user.write(
        user.root / "resolver/sitecustomize.py", f"NAMES = {names or {}!r}\n{RESOLVER}"
    ).parent
    user.env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), user.env.get("PYTHONPATH")]))
