"""An editor that drives `omp acp`. It checks each message from omp against the protocol's schema."""

import json
import queue
import subprocess
import threading
from itertools import count

from tests.support.user import PATIENCE

SHAPES = {
    "session/update": "SessionNotification",
    "session/request_permission": "RequestPermissionRequest",
    "fs/read_text_file": "ReadTextFileRequest",
    "elicitation/create": "CreateFormSessionElicitationRequest",
    "$/cancel_request": "CancelRequestNotification",
}
RESULTS = {
    "initialize": "InitializeResponse",
    "session/new": "NewSessionResponse",
    "session/load": "LoadSessionResponse",
    "session/resume": "ResumeSessionResponse",
    "session/list": "ListSessionsResponse",
    "session/close": "CloseSessionResponse",
    "authenticate": "AuthenticateResponse",
    "session/delete": "DeleteSessionResponse",
    "session/set_title": "SetSessionTitleResponse",
    "session/prompt": "PromptResponse",
    "session/set_mode": "SetSessionModeResponse",
    "session/set_config_option": "SetSessionConfigOptionResponse",
}


class Refused(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.code = error["code"]


class AcpClient:
    """Use it in a `with` block. Messages are taken in only while a method waits for something."""

    def __init__(self, user, *flags, capabilities=None, checked=True, **options):
        self.user, self._checked = user, checked
        self._responses, self._methods = {}, {}
        pipes = {"stdin": subprocess.PIPE, "encoding": None}
        self.process = user.start("acp", *flags, **pipes, **options)
        self.messages = []
        self.choices = []
        """The option ids to pick, one for each permission request. Without one, it stays open."""
        self.buffers = {}
        """The text of open files, by absolute path."""
        self.session = None
        self._ids, self._lines = count(1), queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()
        self.greeting = self.initialize(capabilities)

    def initialize(self, capabilities=None, name="zed"):
        info = {"name": name, "version": "1"}
        return self.request(
            "initialize", protocolVersion=1, clientCapabilities=capabilities or {}, clientInfo=info
        )

    def close(self):
        self.request("session/close", sessionId=self.session)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.disconnect()

    def disconnect(self):
        """Hang up as an editor does, and return what omp wrote to stderr."""
        self.process.stdin.close()
        self.process.wait(PATIENCE)
        log = self.process.stderr.read().decode()
        assert "Traceback" not in log and "Internal error" not in log + json.dumps(self.messages), log
        return log

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False).encode() + b"\n")

    def begin(self, method, **params):
        """Send a request, and return its id for `result`."""
        self.send(id=(number := next(self._ids)), method=method, params=params)
        self._methods[number] = method
        return number

    def result(self, number):
        if "error" in (found := self.wait_until(lambda: self._responses.get(number))):
            raise Refused(found["error"])
        return found["result"]

    def request(self, method, **params):
        return self.result(self.begin(method, **params))

    def new(self, cwd=None, servers=(), **more):
        """Open a session, which becomes the one that the other methods mean."""
        opened = self.request(
            "session/new", cwd=str(cwd or self.user.project), mcpServers=list(servers), **more
        )
        self.session = opened["sessionId"]
        return opened

    def load(self, session, method="session/load"):
        self.session = session
        return self.request(method, sessionId=session, cwd=str(self.user.project), mcpServers=[])

    def begin_prompt(self, *blocks):
        blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
        return self.begin("session/prompt", sessionId=self.session, prompt=blocks)

    def prompt(self, *blocks):
        """Run a turn, and return its stop reason."""
        return self.result(self.begin_prompt(*blocks))["stopReason"]

    def cancel(self):
        self.send(method="session/cancel", params={"sessionId": self.session})

    def asked(self, method="session/request_permission"):
        return [message for message in self.messages if message.get("method") == method]

    def updates(self, *kinds):
        sent = (message["params"] for message in self.asked("session/update"))
        own = (params["update"] for params in sent if params["sessionId"] == self.session)
        return [update for update in own if not kinds or update["sessionUpdate"] in kinds]

    def text(self, kind="agent_message_chunk"):
        """What the editor shows as the agent's words: replies, notices and cards."""
        return "".join(update["content"].get("text", "") for update in self.updates(kind))

    def calls(self):
        """Each tool call as it now stands."""
        merged = {}
        for update in self.updates("tool_call", "tool_call_update"):
            assert (update["toolCallId"] in merged) == (update["sessionUpdate"] == "tool_call_update"), update
            merged.setdefault(update["toolCallId"], {}).update(update)
        return list(merged.values())

    def wait_for(self, text):
        self.wait_until(lambda: text in self.text())

    def wait_until(self, check):
        while not (value := check()):
            try:
                line = self._lines.get(timeout=PATIENCE / 2)
            except queue.Empty:
                raise AssertionError(f"gave up waiting; the last messages: {self.messages[-8:]}") from None
            assert line, f"omp ended: {self.process.stderr.read().decode()}"
            self._take(json.loads(line))
        return value

    def _take(self, message):
        assert message["jsonrpc"] == "2.0"
        self.messages.append(message)
        method = message.get("method")
        if method is None:
            self._responses[message["id"]] = message
        if self._checked:
            self._check(message)
        if method == "session/request_permission" and self.choices:
            self.send(
                id=message["id"], result={"outcome": {"outcome": "selected", "optionId": self.choices.pop(0)}}
            )
        elif method == "fs/read_text_file" and (path := message["params"]["path"]) in self.buffers:
            self.send(id=message["id"], result={"content": self.buffers[path]})
        elif method == "fs/read_text_file":
            self.send(id=message["id"], error={"code": -32002, "message": "Not open"})

    def _check(self, message):
        from acp import schema

        if "method" in message:
            getattr(schema, SHAPES[message["method"]]).model_validate(message["params"])
        elif "error" in message:
            schema.Error.model_validate(message["error"])
        elif method := self._methods.get(message["id"]):
            getattr(schema, RESULTS[method]).model_validate(message["result"])

    def _read(self):
        try:
            for line in self.process.stdout:
                self._lines.put(line)
        except ValueError:
            pass  # the test closed the pipe
        self._lines.put(b"")
