"""A seeded chaos run: bad streams, bad statuses, kill -9, a full disk, a Hindsight outage, and undo.

`make soak` sets OMP_SOAK_TURNS to 10,000. A turn is one finished reply of the model.
"""

import json
import os
import random
import re
import resource
import signal
import statistics
import sys
from collections import Counter
from itertools import count
from pathlib import Path

import pytest

from tests.support.hindsight import FakeHindsight
from tests.support.scripted_model import Reply, call, completion_frames, say
from tests.support.undo import plant, wreck_and_undo
from tests.support.user import eventually

TURNS = int(os.environ.get("OMP_SOAK_TURNS", 100))
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


class Chaos:
    """A model that works for some turns and then answers, and misbehaves on the way."""

    def __init__(self, counts):
        self.counts, self._random, self._serial = counts, random.Random(1), count()

    def __call__(self, request):
        if not request.tool_names:
            return None
        self.counts["unpaired requests"] += not is_paired(request.json["messages"])
        roll, serial = self._random.random(), next(self._serial)
        straggler = "sleep 600 &" if serial % 10 == 0 else ""
        reply = call("bash", command=f"echo {serial} >> ledger; seq 150; {straggler}")
        if roll < 0.025:
            return say(f"Answer {serial}.")
        if roll < 0.2:
            return call("retain", text=f"Fact number {serial} holds.")
        if roll > 0.85:
            fault = self._random.choice(["cut", "stalled", "garbled", "429", "500"])
            self.counts[f"{fault} replies"] += 1
            return self._broken(fault, reply)
        return reply

    def _broken(self, fault, reply):
        frames = list(completion_frames(reply, next(self._serial)))
        if fault == "cut":
            return Reply(body=b"".join(frames[:2])[: self._random.randrange(1, len(frames[0] + frames[1]))])
        if fault == "garbled":
            return Reply(body=frames[0] + b"data: {" + self._random.randbytes(20) + b"\n\n")
        if fault == "stalled":
            return Reply(["Hm", "m"], hold_at=2)
        return Reply(status=int(fault), headers={"Retry-After": "0"}, body=b'{"error": {"message": "Busy"}}')


def is_paired(messages):
    calls = [each["id"] for message in messages for each in message.get("tool_calls", ())]
    return calls == [message["tool_call_id"] for message in messages if message["role"] == "tool"]


def processes_of(user):
    found = []
    for environ in Path("/proc").glob("[0-9]*/environ"):
        try:
            if f"HOME={user.home}\0".encode() in environ.read_bytes():
                found.append(environ.parent.name)
        except OSError:
            continue
    return found


def one_run(user, prompt, errors, kill_after, disk_room):
    """The messages that omp announced as finished, and its peak memory in MB."""
    process = user.start("chat", "-c", "--json", "--approval-mode", "yolo", prompt, stderr=errors)
    if disk_room is not None:
        limit = sum(path.stat().st_size for path in user.sessions()) + disk_room
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (limit, limit))
    finished, peak = [], 0
    for number, line in enumerate(process.stdout):
        if line.endswith("\n") and (event := json.loads(line))["type"] == "message":
            finished.append(event["message"])
        if high := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            peak = int(high[1]) / 1024
        if number == kill_after:
            os.kill(process.pid, signal.SIGKILL)
    process.communicate()
    return [message for message in finished if message["role"] != "custom"], peak


def saved_messages(user):
    for path in user.sessions():
        for line in path.read_bytes().split(b"\n"):
            try:
                yield json.loads(line).get("message")
            except ValueError:
                continue  # torn by the full disk, and so never announced


@linux_only
@pytest.mark.timeout(120 + TURNS)
def test_chaos_loses_nothing_and_repeats_nothing(user, model):
    counts, dice, finished, peaks = Counter(), random.Random(2), [], []
    model.respond = Chaos(counts)
    user.declare_model(contextWindow=16_000)
    user.env["OMP_STREAM_IDLE_TIMEOUT_SECONDS"] = "0.1"
    user.env["PYTHONDONTWRITEBYTECODE"] = "1"  # the full disk would leave cut .pyc files behind
    with FakeHindsight() as hindsight, (user.root / "stderr").open("w") as errors:
        user.configure({"memory": {"backend": "hindsight"}, "hindsight": {"apiUrl": hindsight.url}})
        for run in count():
            if counts["turns"] >= TURNS and run >= 8:
                break
            kill_after = dice.randrange(150) if run % 3 == 1 else None
            disk_room = dice.randrange(8000) if run % 7 == 5 else None
            hindsight.status = 503 if run % 8 in (2, 3, 4) else None
            messages, peak = one_run(user, f"Prompt {run}.", errors, kill_after, disk_room)
            finished += messages
            peaks.append(peak)
            model.play([])  # forget the requests
            counts.update(
                {
                    "runs": 1,
                    "turns": sum(m.get("stopReason") in ("stop", "toolUse") for m in messages),
                    "runs due for kill -9": kill_after is not None,
                    "runs with a full disk": disk_room is not None,
                    "runs in an outage": hindsight.status is not None,
                }
            )
        hindsight.status = None
        user.run("memory", "sync")
        remembered = " ".join(document["content"] for document in hindsight.documents())

    stored = Counter(json.dumps(message, sort_keys=True) for message in saved_messages(user))
    assert all(stored[json.dumps(message, sort_keys=True)] == 1 for message in finished)
    assert counts["unpaired requests"] == 0
    assert max(Counter((user.project / "ledger").read_text().split()).values()) == 1
    calls = {b["id"]: b["arguments"] for m in finished for b in m["content"] if b["type"] == "toolCall"}
    retained = [m for m in finished if m.get("toolName") == "retain" and not m["isError"]]
    assert retained and all(calls[m["toolCallId"]]["text"] in remembered for m in retained)
    assert not re.search("Internal error.*|Traceback.*", (user.root / "stderr").read_text())
    eventually(lambda: not processes_of(user))
    early, late = statistics.median(peaks[: len(peaks) // 3]), statistics.median(peaks[-len(peaks) // 3 :])
    assert late < early * 1.25
    counts.update({"messages": len(finished), "memories": len(retained)})
    print(f"\n{dict(counts)}; peak MB early {early:.0f}, late {late:.0f}")


@pytest.mark.timeout(120 + TURNS)
def test_havoc_in_one_project_is_undone_prompt_after_prompt(user):
    """Some prompts are redone, so each starts from what the last ones left, and the store fills up."""
    dice = random.Random(3)
    user.configure({"undo": {"maxStoreMb": 12}})
    plant(user, dice, crowded=True)
    prompts = TURNS // 50
    changing = sum(wreck_and_undo(user, dice, dice.choice(["yolo", "write"])) for _ in range(prompts))
    assert changing
    print(f"\n{prompts} prompts of random commands undone, of which {changing} had changed files")


def test_twenty_processes_share_one_home(user, model):
    user.configure({"memory": {"backend": "local"}})

    def respond(request):
        if not request.tool_names:
            return None
        prompt = next(m["content"] for m in request.json["messages"] if m["content"].startswith("Note "))
        steps = [call("retain", text=prompt), call("write", path=prompt, content="x"), say("Done.")]
        return steps[len(request.results)]

    model.respond = respond
    notes = [f"Note {number}" for number in range(20)]
    processes = [user.start("chat", "-p", note) for note in notes]
    assert [process.communicate()[0] for process in processes] == ["Done.\n"] * 20
    listed = json.loads(user.run("sessions", "list", "--json").stdout)
    assert sorted(session["title"] for session in listed) == sorted(notes)
    assert set(notes) <= {
        json.loads(line)["text"] for line in user.run("memory", "export").stdout.splitlines()
    }
    assert {path.name for path in user.project.glob("Note *")} == set(notes)
