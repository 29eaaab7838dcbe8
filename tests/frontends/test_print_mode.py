import json
import signal

import pytest

from tests.support.scripted_model import Reply, call, say
from tests.support.user import eventually


def test_only_the_answer_goes_to_stdout(user):
    done = user.chat(Reply(["Looking."], [("read", {"path": "."})]), Reply(["The ", "answer."]))
    assert done.stdout == "The answer.\n"
    assert done.stderr == "Looking.\n● read . · 1 entry\n"


def test_piped_input_joins_the_prompt_or_is_the_prompt(user, model):
    user.chat(say("Ok."), prompt="Explain", stdin="\ufeffa log\n")
    assert model.requests[0].json["messages"][-1]["content"] == "Explain\n\na log"
    model.play([say("Ok.")])
    assert user.run("chat", stdin="Just this").stdout == "Ok.\n"
    assert "limit of 16 MB" in user.run("chat", stdin="x" * (17 << 20), code=1).stderr


def test_json_is_one_event_a_line(user):
    done = user.chat(call("bash", command="echo hi; sleep 1"), say("a\u2028b\x9b"), flags=["--json"])
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert (events[0]["type"], events[-1]) == ("run_start", {"type": "run_end", "outcome": "done"})
    assert {"delta", "tool_start", "tool_output"} <= {event["type"] for event in events}
    messages = [event["message"] for event in events if event["type"] == "message"]
    assert [message["role"] for message in messages[-4:]] == ["user", "assistant", "toolResult", "assistant"]
    assert messages[-1]["content"][0]["text"] == "a\u2028b\x9b"


def test_max_turns_stops_with_a_failure(user, model):
    stopped = user.chat(*[call("read", path=".")] * 5, flags=["--max-turns", "2"], code=1)
    assert "--max-turns 2" in stopped.stderr and len(model.requests) == 2


def test_a_closed_pipe_ends_the_run_quietly(user, model):
    reply = Reply(["word"] * 3, hold_at=1)
    model.play([reply])
    process = user.start("chat", "--json", "Go.")
    eventually(lambda: model.requests)
    process.stdout.close()
    reply.release.set()
    assert (process.wait(), process.stderr.read()) == (1, "")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_the_partial_reply_and_exits_130(user, model, number):
    model.play([Reply(["So far", " never"], hold_at=2)])
    process = user.start("chat", "--json", "Go.")
    next(line for line in process.stdout if "So far" in line)
    process.send_signal(number)
    assert process.wait() == 130
    saved = [entry["message"] for entry in user.entries() if entry["type"] == "message"][-1]
    assert (saved["stopReason"], saved["content"][0]["text"]) == ("aborted", "So far")


def test_no_session_leaves_no_transcript(user):
    user.chat(call("bash", command="seq 50000"), say("Hi."), flags=["--no-session"])
    assert not (user.state / "sessions").exists()


def test_lone_surrogates_survive_everywhere(user, model):
    script = Reply(["\ud83d"], [("bash", {"command": "printf '\\xed\\xa0\\xbd' # \ud83d"})]), say("ok \ud83d")
    done = user.chat(*script, prompt="bad \udcff byte", flags=["--approval-mode", "yolo"])
    assert done.stdout == "ok \ufffd\n"
    user.chat(say("Again."), flags=["-c"])
    assert "bad \ufffd byte" in model.requests[0].text


def test_control_sequences_never_reach_the_output(user):
    done = user.chat(call("read", path="\x1b[?1049h"), Reply(["\x1b", "]52;c;aGk=\x07\rover"]))
    assert done.stdout == "␛]52;c;aGk=␇␍over\n" and "\x1b" not in done.stderr


def test_help_lists_the_commands(user):
    assert "/compact [FOCUS]" in user.run("chat", "-p", "/help").stdout
