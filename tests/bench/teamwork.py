"""Subagents: how well they overlap on a slow model, and what isolation costs."""

import time

from tests.support.scripted_model import call, say
from tests.support.team import speaker, tasks

REPLY_SECONDS = 1.0


def fan_out(user, number, *, seconds, **options):
    """From the `task` call to the request that brings its result. Each subagent takes two replies."""

    def respond(request):
        if speaker(request) == "main":
            return None
        time.sleep(seconds)
        return say("Found.") if request.results else call("write", path=speaker(request), content=str(number))

    user.model.respond = respond
    user.chat(tasks(*[{"task": "Work", **options}] * number), say("Done."))
    first, *_, last = user.model.requests
    assert last.results[0].count('status="done"') == number, last.results
    return last.at - first.at


def measure(user, scale):
    user.declare_model(contextWindow=100_000_000)
    files = 1000 * scale
    for number in range(files):
        user.write(f"file_{number}.txt", f"{number}\n" * 200)
    user.git("add", ".")
    user.git("commit", "-qm", "Files")
    one, eight = (fan_out(user, number, seconds=REPLY_SECONDS) for number in (1, 8))
    return {
        "one subagent, two replies of 1 s, s": one,
        "eight subagents, s": eight,
        "eight against one, ratio": eight / one,
        f"an isolated subagent among {files} files, ms": fan_out(user, 1, seconds=0, isolated=True) * 1e3,
    }
