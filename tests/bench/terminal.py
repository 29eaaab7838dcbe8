"""Highlighting an open string, printing a long output, and the wait of a session's first MCP call."""

import time

from omp.frontends.render.markdown import MarkdownStream
from tests.bench._timing import until
from tests.support.mcp_server import declare, definition
from tests.support.scripted_model import call, say
from tests.support.terminal import CTRL_O

THINKING_SECONDS = (0, 1)


def highlighting_ms(opening, lines):
    stream = MarkdownStream(lambda: 80)
    stream.feed(f"```python\n{opening}\n")
    start = time.process_time()
    for number in range(lines):
        stream.feed(f"value = compute({number}, 'text') + 1\n")
    return (time.process_time() - start) * 1e3


def first_call_ms(user, thinking):
    """From the model's reply to the request that carries the call's result."""
    reply = call("mcp__kit_echo", text="hello")
    replied = []

    def respond(request):
        if not replied:
            time.sleep(thinking)
            replied.append(time.perf_counter())

    user.model.respond = respond
    user.use_tools(reply)
    user.model.respond = None
    return (user.model.requests[1].at - replied[0]) * 1e3


def measure(user, scale):
    lines = 1250 * scale
    figures = {
        f"highlighting {lines} lines of code, ms": highlighting_ms("x = 1", lines),
        f"highlighting {lines} lines in an open string, ms": highlighting_ms('x = """', lines),
    }
    user.model.play([call("bash", command=f"seq {8 * lines}; echo en''d"), say("Done.")])
    terminal = user.repl("--approval-mode", "yolo", "go")
    terminal.wait_idle("Done.")
    figures[f"Ctrl-O on {8 * lines} lines, ms"] = until(terminal, rb"\nend", CTRL_O)
    terminal.close()

    declare(user, kit=definition(user.root))
    user.run("mcp", "check")
    for seconds in THINKING_SECONDS:
        figures[f"first MCP call when the model takes {seconds} s, ms"] = first_call_ms(user, seconds)
    return figures
