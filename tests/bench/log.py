"""The session file: what a tool round appends, and resuming a session that was never compacted."""

import os
import subprocess
import time
from unittest.mock import patch

from omp.agent.log.log import Log
from omp.base.scope import Scope
from omp.llm.messages import AssistantMessage, Text, ToolCall, ToolResult, Usage
from tests.bench import _inputs as inputs
from tests.bench._timing import timed
from tests.support.scripted_model import MODEL, say

ROUNDS = 1000


def appending(user, lines):
    call = ToolCall("call_1", "read", {"path": "shapes.py", "limit": lines})
    reply = AssistantMessage((call,), "openai-completions", "local", MODEL, Usage(100, 10), "toolUse")
    details = {"title": "read shapes.py", "outcome": f"{lines} lines", "readFiles": ["/app/shapes.py"]}
    result = ToolResult(call.id, call.name, (Text(inputs.code(lines)),), False, details)
    log = Log.create(user.project, user.root / "appended")

    def append_all():
        for _ in range(ROUNDS):
            log.append(reply)
            log.append(result)

    spent = timed(append_all, time.process_time)
    log.close()
    return {f"appending a call and its result of {lines} lines, CPU ms": spent / ROUNDS}


def usage_of(user, *arguments):
    """CPU milliseconds and peak megabytes of one run."""
    user.model.play([say("Ok.")])
    process = user.start(*arguments, stdout=subprocess.DEVNULL)
    peak = 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        # The kernel's own peak would count this large process, from which that one was forked.
        resident = subprocess.run(["ps", "-o", "rss=", "-p", str(process.pid)], capture_output=True).stdout
        peak = max(peak, int(resident or 0))
    _, status, used = ended
    assert status == 0, process.stderr.read()
    return (used.ru_utime + used.ru_stime) * 1e3, peak / 1024


def resuming(user, prompts):
    path = inputs.write_session(user, prompts)
    size = path.stat().st_size
    figures = {}
    for name, window in (("sent whole", 100_000_000), ("compacted first", 200_000)):
        user.declare_model(contextWindow=window)
        spent, peak = usage_of(user, "chat", "-r", path, "-p", "Go on.")
        os.truncate(path, size)
        label = f"resuming {size / 1e6:.0f} MB, {name}"
        figures |= {f"{label}, CPU ms": spent, f"{label}, peak MB": peak}
    return figures


def measure(user, scale):
    with patch.dict(os.environ, OMP_HOME=str(user.state)), Scope().entered():
        return appending(user, 10 * scale) | resuming(user, 1000 * scale)
