"""What MCP servers cost: the prompt, key echo, the first request, and calls."""

import statistics
import time

from tests.bench._timing import until
from tests.support import mcp_server as server
from tests.support.mcp_server import declare, definition
from tests.support.scripted_model import call, say
from tests.support.terminal import Terminal
from tests.support.user import OMP

RUNS = 5


def open_repl(user):
    """The terminal, and the milliseconds until its prompt was ready."""
    start = time.perf_counter()
    terminal = Terminal([OMP, "chat"], user.project, user.env)
    until(terminal, b"% of")
    return terminal, (time.perf_counter() - start) * 1e3


def start_up(user):
    terminal, ready = open_repl(user)
    terminal.close()
    start = time.perf_counter()
    user.chat(say("Hello."))
    [request] = user.model.requests
    return ready, (request.at - start) * 1e3, len(request.body)


def echo_while_connecting(user):
    terminal, _ = open_repl(user)
    started, echoes = len(server.journal(user.root)), []
    while not any(entry.get("method") == "prompts/list" for entry in server.journal(user.root)[started:]):
        key = "ЖЯ"[len(echoes) % 2]
        echoes.append(until(terminal, key.encode(), "\x15" + key))
        time.sleep(0.013)
    terminal.close()
    return echoes


def measure(user, scale):
    file, tools = user.state / "mcp.json", 200 * scale
    declare(
        user,
        **{f"kit{n}": definition(user.root, "--only=echo", f"--tools={tools // 10 - 1}") for n in range(10)},
    )
    ten = file.read_text()
    start = time.perf_counter()
    user.chat(say("Hello."))
    figures = {"first request with 10 unknown servers, ms": (user.model.requests[0].at - start) * 1e3}
    user.run("mcp", "check")

    without, loaded = [], []
    for _ in range(RUNS):
        file.unlink()
        without.append(start_up(user))
        file.write_text(ten)
        loaded.append(start_up(user))
    (ready, request, size), (ready_10, request_10, size_10) = (
        map(min, zip(*r, strict=True)) for r in (without, loaded)
    )
    echoes = echo_while_connecting(user)
    figures |= {
        "prompt ready with no server, ms": ready,
        "prompt ready with 10 servers, ms": ready_10,
        "first request with no server, ms": request,
        "first request with 10 cached servers, ms": request_10,
        f"added to the first request by {tools} tools, bytes": size_10 - size,
        "key echo while servers connect, median ms": statistics.median(echoes),
        "key echo while servers connect, worst ms": max(echoes),
    }

    declare(user, kit=definition(user.root))
    user.use_tools(
        call("mcp__kit_echo"), *(call("mcp__kit_huge", megabytes=size) for size in (3 * scale, 100))
    )
    _, before, between, after = (request.at for request in user.model.requests)
    figures[f"a result of {3 * scale} MB, ms"] = (between - before) * 1e3
    figures["refusing a result of 100 MB, ms"] = (after - between) * 1e3
    return figures
