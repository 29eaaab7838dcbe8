"""Long runs, large sessions, and snapshots of a large repository."""

import json
import statistics
import subprocess
import time
from itertools import pairwise

from tests.bench._timing import median_ms
from tests.support.scripted_model import Reply, call, say
from tests.support.user import eventually

YOLO = ["--approval-mode", "yolo"]
TEXT = "def area(radius):\n    return 3.14159 * radius * radius\n" * 40


def resident_mb(process):
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)])) / 1024


def long_run(user, rounds):
    user.declare_model(contextWindow=16_000)
    user.write("shapes.py", TEXT)
    times, memory, tenth = [], [], rounds // 10

    def respond(request):
        user.model.requests.clear()
        if not request.tool_names:
            return None
        times.append(request.at)
        if len(times) in (tenth, rounds):
            memory.append(resident_mb(process))
        read = call("read", path="shapes.py", limit=100 + len(times))  # a run that repeats itself is stopped
        reply = read if len(times) <= rounds else say("Done.")
        reply.prompt_tokens = len(request.body) // 4
        return reply

    user.model.play([])
    user.model.respond = respond
    process = user.start("chat", "-p", "Read on.", stderr=subprocess.DEVNULL)
    assert process.wait() == 0
    user.model.respond = None
    gaps = [(later - earlier) * 1e3 for earlier, later in pairwise(times)]
    return {
        f"{rounds} rounds in 16k: compactions": len(user.model.asides),
        f"{rounds} rounds in 16k: median round in the first tenth, ms": statistics.median(gaps[:tenth]),
        f"{rounds} rounds in 16k: median round in the last tenth, ms": statistics.median(gaps[-tenth:]),
        f"{rounds} rounds in 16k: memory after the first tenth, MB": memory[0],
        f"{rounds} rounds in 16k: memory at the end, MB": memory[1],
    }


def large_session(user, megabytes):
    """The long run's file, with its entries over and over."""
    large = user.sessions()[-1]
    _, _, body = large.read_bytes().partition(b"\n")
    first, _, rest = body.partition(b"\n")
    linked = json.dumps(json.loads(first) | {"parentId": user.entries(large)[-1]["id"]}).encode()
    with large.open("ab") as file:
        while file.tell() < megabytes * 1e6:
            file.write(linked + b"\n" + rest)
    user.chat(say("Hello."))
    small = user.sessions()[-1]
    figures = {
        f"resume {name}, ms": median_ms(lambda path=path: user.chat(say("Ok."), flags=["-r", path]))
        for name, path in (("an empty session", small), (f"a compacted {megabytes} MB session", large))
    }
    large.unlink()
    return figures


def large_repository(user, files):
    for serial in range(files):
        user.write(f"src/{serial // 100}/{serial}.py", f"value = {serial}\n")

    def run(enabled):
        """Milliseconds to the first request, and for the whole run."""
        user.model.play([Reply(calls=[("bash", {"command": "date +%s%N >> notes"})]), say("Done.")])
        start = time.perf_counter()
        process = user.start("chat", *YOLO, "-p", "Go.", env={"OMP_UNDO_ENABLED": enabled})
        first_request = eventually(lambda: user.model.requests)[0].at
        assert process.wait() == 0
        return (first_request - start) * 1e3, (time.perf_counter() - start) * 1e3

    figures = {f"{files} files: a changing run with the project's first snapshot, ms": run("true")[1]}
    for name, enabled in (("with undo", "true"), ("without undo", "false")):
        first, whole = map(statistics.median, zip(*(run(enabled) for _ in range(3)), strict=True))
        figures[f"{files} files: first request {name}, ms"] = first
        figures[f"{files} files: a changing run {name}, ms"] = whole
    return figures


def measure(user, scale):
    figures = long_run(user, 100 * scale) | large_session(user, 10 * scale)
    for path in user.sessions():
        path.unlink()
    return figures | large_repository(user, 5000 * scale)
