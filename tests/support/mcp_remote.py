"""The test MCP server over streamable HTTP and legacy SSE, with a small OAuth server beside it."""

import json
import queue
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.mcp_server import Logic


class Remote(ThreadingHTTPServer):
    """`/mcp` answers in events, `/json` in plain JSON, and `/sse` is the legacy transport."""

    daemon_threads = True

    def __init__(self, tls=None, oauth=False):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.logic, self.oauth = Logic(), oauth
        self.messages, self.requests, self.grants = [], [], []
        self.session, self.token, self.forgotten_status = "first", None, 404
        self.metadata = {}
        self.issuer = self.url
        self.moved_to = "/mcp"
        self.events = queue.Queue()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.events.put(None)
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


def browser(folder):
    """A value for BROWSER: a program that follows redirects, as a user who agrees would."""
    path = folder / "browser"
    fetch = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1]).read()"
    path.write_text(f"#!/bin/sh\nexec '{sys.executable}' -S -c '{fetch}' \"$1\"\n")
    path.chmod(0o755)
    return str(path)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        if url.path == "/sse":
            self._head(200, "text/event-stream")
            self.wfile.write(b"event: endpoint\ndata: /inbox\n\n")
            while message := server.events.get():
                self._event(message)
        elif url.path.startswith("/.well-known/oauth-protected-resource"):
            self._json({"resource": f"{server.url}/mcp", "authorization_servers": [server.issuer]})
        elif url.path == "/.well-known/oauth-authorization-server":
            places = {
                f"{n}_endpoint": f"{server.url}/{n}" for n in ("authorization", "token", "registration")
            }
            methods = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            self._json({"issuer": server.url, **places, **methods, **server.metadata})
        elif url.path == "/authorization":
            back = urlencode({"code": "the-code", "state": query["state"]})
            self._head(302, "text/plain", Location=f"{query['redirect_uri']}?{back}")
        else:
            self._head(405, "text/plain")

    def do_POST(self):
        server, path = self.server, urlsplit(self.path).path
        body = self.rfile.read(int(self.headers["Content-Length"]))
        server.requests.append((self.path, self.headers))
        if path == "/registration":
            self._json({**json.loads(body), "client_id": "client-1"}, 201)
        elif path == "/token":
            server.grants.append(dict(parse_qsl(body.decode()))["grant_type"])
            server.token = f"access-token-{len(server.grants)}"
            self._json({"access_token": server.token, "token_type": "Bearer", "refresh_token": "refresh-1"})
        elif server.oauth and self.headers["Authorization"] != f"Bearer {server.token}":
            self._head(401, "text/plain", **{"WWW-Authenticate": "Bearer"})
        elif path == "/moved":
            self._head(307, "text/plain", Location=server.moved_to)
        elif path not in ("/mcp", "/json", "/inbox"):
            self._head(404, "text/plain")
        elif self.headers.get("Mcp-Session-Id", server.session) != server.session:
            self._json({"error": "No valid session ID"}, server.forgotten_status)
        else:
            self._message(path, json.loads(body))

    def _message(self, path, message):
        server = self.server
        server.messages.append(message)
        if message.get("params", {}).get("name") == "die":
            return  # hangs up without an answer
        if path == "/inbox" or not {"id", "method"} <= message.keys():
            self._head(202, "text/plain", **{"Content-Length": "0"})
            server.logic.handle(message, server.events.put)
        elif path == "/json":
            server.logic.handle(message, self._json)
        else:
            self._head(200, "text/event-stream", **{"Mcp-Session-Id": server.session})
            server.logic.handle(message, self._event)

    def _head(self, status, kind, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def _json(self, value, status=200):
        self._head(status, "application/json")
        self.wfile.write(json.dumps(value, ensure_ascii=False).encode())

    def _event(self, message):
        self.wfile.write(f"data: {json.dumps(message, ensure_ascii=False)}\n\n".encode())

    def log_message(self, *_):
        pass
