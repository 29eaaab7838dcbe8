"""The broker's HTTP routes. TLS is left to a proxy."""

import hmac
import re
import socket
import socketserver
import time
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any, TypeVar
from urllib.parse import parse_qs

import msgspec
from msgspec.json import encode as to_json

from omp.base import scope
from omp.base.errors import OmpError
from omp.base.version import VERSION
from omp.llm.auth.broker import vault, wire
from omp.llm.auth.broker.vault import Rejected

T = TypeVar("T")
MAX_BODY_BYTES = 64 << 10
LONGEST_WAIT_SECONDS = 30
KEEP_ALIVE_SECONDS = 20
POLL_SECONDS = 0.25  # the file is the truth, and `omp models login` changes it too
OK = {"ok": True}


class BrokerServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, host: str, port: int, origins: dict[str, str], report: Callable[[str], None]) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.origins = origins
        self.report = report
        super().__init__((host, port), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: BrokerServer
    timeout = 60

    def handle(self) -> None:
        with scope.Scope().entered(), suppress(ConnectionError, TimeoutError):
            super().handle()

    def do_GET(self) -> None:
        try:
            self._route()
        except Rejected as rejection:
            self._answer({"error": str(rejection)}, rejection.status)
        except (ConnectionError, TimeoutError):
            raise
        except (OmpError, OSError) as error:
            self.server.report(str(error))
            self._answer({"error": "the broker cannot use its store"}, 500)

    do_POST = do_DELETE = do_GET

    def log_message(self, format: str, *arguments: Any) -> None:
        """Only changes and failures are reported."""

    def _route(self) -> None:
        path, _, query = self.path.partition("?")
        route = f"{self.command} {path}"
        if route == "GET /v1/healthz":
            self._answer({**OK, "version": VERSION})
            return
        body = self._body()  # closing with it unread would reset the connection ahead of the answer
        if not self._is_authorised():
            raise Rejected(401, "unauthorized")
        if route == "GET /v1/snapshot":
            self._snapshot(parse_qs(query).get("wait", ["0"])[0])
        elif route == "GET /v1/snapshot/stream":
            self._stream()
        else:
            answer = self._change(route, body)
            self.server.report(f"{self.client_address[0]}: {route}")
            self._answer(answer)

    def _change(self, route: str, body: bytes) -> object:
        numbered = re.fullmatch(r"(\w+) /v1/credential/([0-9]{1,18})/(\w+)", route)
        action = (numbered[1], numbered[3]) if numbered else None
        id = int(numbered[2]) if numbered else 0
        if route == "POST /v1/credential":
            return {"entries": vault.add(_parsed(body, wire.Upload), self.server.origins)}
        if action == ("POST", "block"):
            vault.block(id, _parsed(body, wire.Block))
        elif action == ("DELETE", "blocks"):
            vault.unblock(id)
        elif action == ("POST", "disable"):
            vault.disable(id, _parsed(body or b"{}", wire.Disabling).cause)
        elif action == ("POST", "refresh"):
            raise Rejected(400, "An API key cannot be refreshed.")
        else:
            raise Rejected(404, "No such route.")
        return OK

    def _is_authorised(self) -> bool:
        """The token is read each time, so that a new one shuts out the old at once."""
        scheme, _, given = self.headers.get("Authorization", "").partition(" ")
        token = vault.saved_token()
        is_right = hmac.compare_digest(given.strip().encode(), token.encode())
        return scheme.lower() == "bearer" and bool(token) and is_right

    def _body(self) -> bytes:
        length = self.headers.get("Content-Length", "0")
        if not re.fullmatch("[0-9]{1,9}", length) or int(length) > MAX_BODY_BYTES:
            raise Rejected(413, f"A body may have up to {MAX_BODY_BYTES} bytes.")
        return self.rfile.read(int(length))

    def _snapshot(self, wait_ms: str) -> None:
        known = self.headers.get("If-None-Match", "").removeprefix("W/").strip('" ')
        seconds = int(wait_ms) / 1000 if re.fullmatch("[0-9]{1,12}", wait_ms) else 0
        snapshot = self._next_snapshot(known, min(seconds, LONGEST_WAIT_SECONDS))
        tag = {"ETag": f'"{snapshot.generation}"'}
        if str(snapshot.generation) == known:
            self._begin(304, tag)
        else:
            self._answer(snapshot, headers=tag)

    def _next_snapshot(self, known: str, seconds: float) -> wire.Snapshot:
        """The first of another generation or, when the time is up, the present one."""
        deadline = time.monotonic() + seconds
        while str((snapshot := vault.snapshot()).generation) == known and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        if not self._is_authorised():
            raise Rejected(401, "unauthorized")
        return snapshot

    def _stream(self) -> None:
        last = vault.snapshot()
        self._begin(200, {"Content-Type": "text/event-stream; charset=utf-8", "X-Accel-Buffering": "no"})
        self._event("snapshot", msgspec.to_builtins(last))
        with suppress(Rejected):
            while True:
                new = self._next_snapshot(str(last.generation), KEEP_ALIVE_SECONDS)
                stamp = {
                    "generation": new.generation,
                    "serverNowMs": new.server_now_ms,
                    "refresher": new.refresher,
                }
                for entry in new.credentials:
                    if entry not in last.credentials:
                        self._event("entry", {**stamp, "entry": entry})
                for id in {entry.id for entry in last.credentials} - {entry.id for entry in new.credentials}:
                    self._event("removed", {**stamp, "id": id})
                self.wfile.write(b": keepalive\n\n")
                last = new

    def _event(self, kind: str, data: dict[str, Any]) -> None:
        self.wfile.write(b"event: %s\ndata: %s\n\n" % (kind.encode(), to_json({"kind": kind, **data})))

    def _answer(self, value: object, status: int = 200, headers: dict[str, str] | None = None) -> None:
        body = to_json(value)
        self._begin(
            status, {"Content-Type": "application/json", "Content-Length": str(len(body)), **(headers or {})}
        )
        self.wfile.write(body)

    def _begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {"Cache-Control": "no-store", **headers}.items():
            self.send_header(name, value)
        self.end_headers()


def _parsed(body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise Rejected(400, f"The body is not understood: {error}") from None
