#!/usr/bin/env python3
"""A chat-completions server whose model is whoever runs `relay next` and `relay reply`.

    relay serve DIR PORT     serve on 127.0.0.1:PORT; requests and replies are files in DIR
    relay next DIR [SECONDS] wait for a request and print what is new in it
    relay reply DIR [N]      answer request N (default: the oldest) from stdin, then do `next`
    relay totals DIR         requests, tool calls and bytes so far

A reply is JSON: {"text": "...", "calls": [["read", {"path": "a.py"}], ...]}. Either key may be left out.
"""

from __future__ import annotations

import itertools
import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

BYTES_PER_TOKEN = 4


def put(path: Path, content: bytes) -> None:
    path.with_suffix(".part").write_bytes(content)
    path.with_suffix(".part").rename(path)


def frames(number: int, reply: dict[str, Any], request_bytes: int) -> bytes:
    text, calls = reply.get("text", ""), reply.get("calls", [])
    deltas: list[dict[str, Any]] = [{"content": text[at : at + 24]} for at in range(0, len(text), 24)]
    for index, (name, arguments) in enumerate(calls):
        function = {
            "name": name,
            "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments),
        }
        deltas.append(
            {
                "tool_calls": [
                    {"index": index, "id": f"call_{number}_{index}", "type": "function", "function": function}
                ]
            }
        )
    chunks: list[dict[str, Any]] = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    usage = {
        "prompt_tokens": request_bytes // BYTES_PER_TOKEN,
        "completion_tokens": len(json.dumps(reply)) // BYTES_PER_TOKEN,
    }
    chunks.append(
        {
            "choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"}],
            "usage": usage,
        }
    )
    return "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"]).encode()


def serve(folder: Path, port: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    numbers = itertools.count(len(list(folder.glob("*.request"))) + 1)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send(b'{"object": "list", "data": [{"id": "relay", "object": "model"}]}', "application/json")

        def do_POST(self) -> None:
            body, number = self.rfile.read(int(self.headers["Content-Length"])), next(numbers)
            put(folder / f"{number:04}.request", body)
            while not (reply := folder / f"{number:04}.reply").exists():
                time.sleep(0.05)
            self.send(frames(number, json.loads(reply.read_bytes()), len(body)), "text/event-stream")

        def send(self, body: bytes, content_type: str) -> None:
            self.send_response(200)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()


def waiting(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("*.request")) if not path.with_suffix(".reply").exists()]


def shared_start(one: list[Any], other: list[Any]) -> int:
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def show_next(folder: Path, seconds: float) -> None:
    deadline = time.time() + seconds
    while not waiting(folder):
        if time.time() > deadline:
            print("No request is waiting: the agent has finished, is busy, or is asking its user.")
            return
        time.sleep(0.05)
    path, *others = waiting(folder)
    request = json.loads(path.read_bytes())
    earlier = [json.loads(p.read_bytes()) for p in sorted(folder.glob("*.request")) if p < path]
    messages = request["messages"]
    known = max((shared_start(messages, each["messages"]) for each in earlier), default=0)
    seen = f"{known} of {len(messages)} messages seen before"
    print(f"=== request {int(path.stem)}: {path.stat().st_size} bytes, {seen}; {len(others)} more waiting")
    seen_tools = [tool for e in earlier for tool in e.get("tools", [])]
    for tool in request.get("tools", []):
        if tool not in seen_tools:
            print("--- tool", json.dumps(tool["function"], ensure_ascii=False))
    print(
        "--- tools offered:",
        ", ".join(tool["function"]["name"] for tool in request.get("tools", [])) or "none",
    )
    for message in messages[known:]:
        content = message.get("content") or ""
        if not isinstance(content, str):
            content = "\n".join(part.get("text", f"<{part['type']}>") for part in content)
        if message["role"] != "assistant" or not known:
            print(
                f"--- {message['role']}\n{content}",
                *[json.dumps(c["function"]) for c in message.get("tool_calls") or []],
            )


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    verb, folder, *rest = sys.argv[1], Path(sys.argv[2]), *sys.argv[3:]
    if verb == "serve":
        serve(folder, int(rest[0]))
    elif verb == "next":
        show_next(folder, float(rest[0]) if rest else 15)
    elif verb == "reply":
        if not waiting(folder):
            sys.exit("No request is waiting.")
        reply = json.load(sys.stdin)
        request = folder / f"{int(rest[0]):04}.request" if rest else waiting(folder)[0]
        put(request.with_suffix(".reply"), json.dumps(reply).encode())
        show_next(folder, 15 if reply.get("calls") else 2)
    elif verb == "totals":
        requests = list(folder.glob("*.request"))
        calls = sum(len(json.loads(path.read_bytes()).get("calls", [])) for path in folder.glob("*.reply"))
        size = sum(path.stat().st_size for path in requests)
        print(f"{len(requests)} requests, {calls} tool calls, {size} bytes sent")
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main()
