"""A loopback stand-in for a Hindsight server, with the quirks of the real one, and faults on demand."""

import json
import re
import threading
import time
import uuid
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

LONGEST_PAGE = 3


@dataclass
class Call:
    method: str
    bank: str
    route: str
    headers: dict
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class FakeHindsight(ThreadingHTTPServer):
    """Each document is one fact, which a query finds if they share a word."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.banks, self.operations, self.missions, self.calls = {}, {}, {}, []
        self.directives, self.payloads, self.retain_missions = {}, {}, {}
        self.finds_facts = True
        self.token = None
        self.status = None
        """If set, the HTTP status of every answer."""
        self.outcome = "completed"
        self.delay = 0
        self.awake = threading.Event()
        self.awake.set()
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.awake.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    def documents(self, bank="omp"):
        with self.lock:
            return list(self.banks.get(bank, {}).values())

    def seed(self, text, bank="omp"):
        self.banks.setdefault(bank, {})[text] = {"document_id": text, "content": text, "tags": []}

    def everything(self):
        """All the text that it holds."""
        with self.lock:
            return json.dumps([self.banks, self.payloads, self.directives], ensure_ascii=False)

    def posted(self, route):
        return [call for call in self.calls if call.method == "POST" and call.route == route]

    def answer(self, call, query):
        if self.status:
            return self.status, {"detail": "Something is wrong"}
        if self.token and call.headers.get("Authorization") != f"Bearer {self.token}":
            return 401, {"detail": "Unauthorized"}
        kind, _, name = call.route.partition("/")
        match call.method, kind, name:
            case "POST", "memories", "":
                return 200, self._retain(call.bank, call.json)
            case "GET", "operations", "":
                listed = [{"id": key, "status": self.operations[key]} for key in self.payloads]
                return 200, {"operations": listed, "total": len(listed)}
            case "GET", "operations", _:
                status = self.operations.get(name, "not_found")
                return 200, {
                    "status": status,
                    "error_message": "no model",
                    "task_payload": self.payloads.get(name),
                }
            case "DELETE", "operations", _:
                self.payloads.pop(name.removesuffix("/delete"), None)
                return 200, {}
            case "PUT", "", "":
                self.banks.setdefault(call.bank, {})
                for key, known in (
                    ("reflect_mission", self.missions),
                    ("retain_mission", self.retain_missions),
                ):
                    if call.json.get(key):
                        known[call.bank] = call.json[key]
                return 200, {}
            case "PATCH", "config", "":
                self.missions[call.bank] = call.json["updates"]["reflect_mission"]
                return 200, {}
            case "POST", "reflect", "":
                return 200, {"text": "A reflection.", "based_on": {"memories": self._search(call)}}
        if call.bank not in self.banks:
            return 404, {"detail": f"Bank '{call.bank}' not found"}
        if kind == "directives":
            return self._direct(call, name)
        return self._read(call, kind, name, query)

    def _direct(self, call, name):
        known = self.directives.setdefault(call.bank, {})
        match call.method:
            case "POST":
                name = str(uuid.uuid4())
                known[name] = call.json | {"id": name}
            case "PATCH":
                known[name] |= call.json
            case "DELETE":
                del known[name]
        return 200, {"items": list(known.values()), "total": len(known)}

    def _read(self, call, kind, name, query):
        documents = self.banks[call.bank]
        facts = {fact["id"]: fact for fact in map(_fact, reversed(documents.values()))}
        stored = {
            key: {
                "id": key,
                "tags": document["tags"],
                "memory_unit_count": int(self.finds_facts),
                "original_text": document["content"],
                "document_metadata": document.get("metadata"),
                "created_at": document.get("timestamp"),
            }
            for key, document in documents.items()
        }
        match call.method, kind, name:
            case "POST", "memories", "recall":
                if not re.search(r"\w", call.json["query"]):
                    return 422, {"detail": [{"msg": "no words", "input": call.json["query"]}]}
                return 200, {"results": self._search(call)}
            case ("GET", "memories", "list") | (
                "GET",
                "documents",
                "",
            ):  # filters are ignored, as by old servers
                items, offset = [*(facts if name else stored).values()], int(query["offset"][0])
                return 200, {"items": items[offset : offset + LONGEST_PAGE], "total": len(items)}
            case "GET", "memories", _ if name in facts:
                return 200, facts[name]
            case "GET", "config", "":
                return 200, {"config": {"retain_mission": self.retain_missions.get(call.bank)}}
            case "PATCH", "memories", _ if name in facts:
                documents[facts[name]["document_id"]] |= call.json
                return 200, {}
            case "PATCH", "documents", _ if name in stored:
                documents[name] |= call.json
                return 200, {}
            case "GET", "documents", _ if name in stored:
                return 200, stored[name]
            case "DELETE", "documents", _ if name in stored:
                del documents[name]
                return 200, {}
        return 404, {"detail": "No such thing"}

    def _retain(self, bank, body):
        if body["operation_id"] not in self.operations:
            self.operations[body["operation_id"]] = self.outcome
            self.payloads[body["operation_id"]] = json.loads(json.dumps(body))
            if self.outcome == "completed":
                self.banks.setdefault(bank, {}).update({item["document_id"]: item for item in body["items"]})
        return {"success": True, "operation_id": body["operation_id"]}

    def _search(self, call):
        words, tags = set(re.findall(r"\w{3,}", call.json["query"].lower())), set(call.json["tags"])
        return [
            _fact(document)
            for document in self.banks.get(call.bank, {}).values()
            if words & set(re.findall(r"\w+", _fact(document)["text"].lower()))
            and "state" not in document
            and (not document["tags"] or tags & set(document["tags"]))
        ]


def _fact(document):
    return {
        "id": str(uuid.uuid5(uuid.NAMESPACE_URL, document["document_id"])),
        "text": document.get("text", document["content"]),
        "mentioned_at": document.get("timestamp"),
        **{key: document.get(key) for key in ("document_id", "tags", "context", "metadata", "state")},
    }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        url = urlsplit(self.path)
        bank, _, route = url.path.removeprefix("/v1/default/banks/").partition("/")
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        call = Call(self.command, unquote(bank), unquote(route), dict(self.headers), text)
        self.server.calls.append(call)
        self.server.awake.wait(60)
        time.sleep(self.server.delay)
        with self.server.lock:
            status, answer = self.server.answer(call, parse_qs(url.query))
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def log_message(self, format, *args):
        pass
