import json
import resource
import signal
import stat

import pytest

from tests.support.scripted_model import Reply, call, say
from tests.support.terminal import ENTER
from tests.support.user import eventually
from tests.support.windows import assert_paired


def go_on(user, prompt="Next.", flags=("-c",), **options):
    """Resume, and return the texts that the model gets, with what the user was told."""
    done = user.chat(say("Fine."), prompt=prompt, flags=flags, **options)
    messages = user.model.requests[0].json["messages"]
    assert_paired(messages)
    texts = [message["content"] for message in messages[1:]]
    return [text for text in texts if not str(text).startswith(("<git>", "<environment>"))], done.stderr


def rewrite(path, change):
    path.write_bytes(b"".join(change(line) for line in path.read_bytes().splitlines(keepends=True)))


def listed(user, *flags, **options):
    return json.loads(user.run("sessions", "list", "--json", *flags, **options).stdout)


def test_a_call_without_a_result_is_answered_and_never_run_again(user):
    calls = [("write", {"path": name, "content": "x"}) for name in ("a.txt", "b.txt")]
    user.chat(Reply(calls=calls), say("Both."))
    go_on(user, "More.")
    (user.project / "b.txt").unlink()
    entries = user.entries()
    [result] = [e for e in entries if "Created b.txt" in json.dumps(e)]
    result["message"]["toolCallId"] = "of no call"
    user.sessions()[0].write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    sent, _ = go_on(user)
    assert sent[2].startswith("Created a.txt") and sent[3].startswith("Interrupted") and sent[4] == "Both."
    assert not (user.project / "b.txt").exists()


@pytest.mark.parametrize("tail", [b'{"type":"mess', '{"type":"message","text":"€'.encode()[:-1]])
def test_a_torn_last_line_loses_nothing_else(user, tail):
    user.chat(say("One."))
    [path] = user.sessions()
    path.write_bytes(torn := path.read_bytes() + tail)
    line = torn.count(b"\n") + 1
    assert f"(line {line})" in user.run("sessions", "show").stderr and path.read_bytes() == torn
    assert f"(line {line})" in go_on(user, "Two.")[1] and path.read_bytes().startswith(torn + b"\n")
    assert go_on(user)[0] == ["Go.", "One.", "Two.", "Fine.", "Next."]


def test_nul_bytes_lose_only_the_record_that_they_replace(user):
    user.chat(say("One."))
    go_on(user, "Two.")
    rewrite(user.sessions()[0], lambda line: line[:40] + bytes(300) if b"One." in line else line)
    sent, remarks = go_on(user)
    assert sent == ["Go.", "Two.", "Fine.", "Next."] and "damaged record" in remarks


def test_a_write_error_is_shown_and_the_session_survives(user):
    user.chat(say("One."))
    room = user.sessions()[0].stat().st_size + 50

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    done = user.chat(
        say("Never."), flags=["-c"], code=1, preexec_fn=fill_the_disk, env={"PYTHONDONTWRITEBYTECODE": "1"}
    )
    assert "Cannot save the session" in done.stderr and not user.model.requests
    assert go_on(user)[0] == ["Go.", "One.", "Next."]


def test_a_second_writer_is_refused_and_leaving_moves_nothing(user):
    user.chat(say("One."))
    [path] = user.sessions()
    first, before = user.repl("-c"), path.read_bytes()
    assert "open in another omp" in user.chat(flags=["-c"], code=1).stderr
    assert "open in another omp" in user.run("sessions", "delete", "-y", path, code=1).stderr
    first.child.kill(signal.SIGTERM)
    first.wait_exit()
    assert path.read_bytes() == before and go_on(user)[0] == ["Go.", "One.", "Next."]


def test_unicode_line_separators_split_no_record(user):
    text = "a\u2028b\u0085c\u2029d"
    user.chat(say(text), prompt=text)
    assert text.encode() in user.sessions()[0].read_bytes()
    assert go_on(user) == ([text, text, "Next."], "")


@pytest.mark.parametrize("events_seen", [5, 10, 23])
def test_after_kill_9_every_finished_message_is_resumed(user, events_seen):
    user.write("a.txt", "content")
    user.model.play(
        [*(Reply([f"Step {n}."], [("read", {"path": "a.txt"})]) for n in range(50)), say("", hold_at=-1)]
    )
    process = user.start("chat", "--json", "Go.")
    lines = [process.stdout.readline() for _ in range(events_seen)]
    process.kill()
    lines += process.stdout.read().split("\n")[:-1]
    process.wait()
    announced = [event["message"] for event in map(json.loads, lines) if event["type"] == "message"]
    texts = [message["content"][0]["text"] for message in announced if message["role"] != "custom"]
    assert texts and go_on(user)[0][: len(texts)] == texts


def test_a_prompt_is_saved_before_it_is_answered(user):
    user.model.play([say("Never.", hold_at=-1)])
    process = user.start("chat", "-p", "Precious.")
    eventually(lambda: user.model.requests)
    process.kill()
    process.wait()
    assert go_on(user)[0] == ["Precious.", "Next."]
    assert stat.S_IMODE(user.sessions()[0].stat().st_mode) == 0o600


def test_continue_takes_the_latest_and_resume_takes_an_id_or_a_path(user):
    assert "no session yet" in user.chat(say("A."), prompt="First", flags=["-c"]).stderr
    user.chat(say("B."), prompt="Second")
    second, first = listed(user)
    assert go_on(user)[0][0] == "Second"
    for reference in (first["id"][-8:].upper(), first["path"]):
        assert go_on(user, flags=["-r", reference])[0][0] == "First"
    assert [each["id"] for each in listed(user)] == [first["id"], second["id"]]
    assert "matches 2 sessions" in user.chat(flags=["-r", first["id"][:2]], code=1).stderr
    assert "No session matches" in user.chat(flags=["-r", "zzz"], code=1).stderr


def test_the_picker_filters_and_replays_the_last_turns(user):
    user.chat(say("About apples."), prompt="Apples")
    user.chat(say("About pears."), prompt="Pears")
    terminal = user.repl("-r", ready="Resume which session?")
    terminal.press("appl")
    terminal.wait_gone("Pears")
    terminal.press(ENTER)
    terminal.wait_idle("About apples.")
    assert len(user.sessions()) == 2


def test_no_session_writes_nothing_even_when_it_resumes(user):
    user.chat(say("One."), flags=["--no-session"])
    assert not user.sessions()
    user.chat(say("One."))
    before = user.sessions()[0].read_bytes()
    assert go_on(user, flags=["-c", "--no-session"])[0] == ["Go.", "One.", "Next."]
    assert user.sessions()[0].read_bytes() == before


def test_list_show_and_delete(user):
    assert "No sessions yet" in user.run("sessions", "list").stderr
    user.chat(
        call("bash", command="seq 30000"),
        say("Counted."),
        prompt="Count\x1b[2J",
        flags=["--approval-mode", "yolo"],
    )
    assert listed(user, cwd=user.home) == [] and len(listed(user, "--all", cwd=user.home)) == 1
    session, _, _, title = user.run("sessions", "list").stdout.split()
    shown = user.run("sessions", "show", session).stdout
    assert title == "Count␛[2J" and "bash seq 30000" in shown and "Counted." in shown and "\x1b" not in shown
    assert "--yes" in user.run("sessions", "delete", session, code=1).stderr and user.sessions()
    user.run("sessions", "delete", "--yes", session)
    assert not list(user.state.glob("sessions/*/*")) and not list(user.home.glob("**/titles-v1/*"))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("notes\n", "not an omp session"),
        ('{"type":"session","version":9,"id":"","timestamp":"","cwd":""}', "Upgrade"),
    ],
)
def test_a_file_that_is_no_session_is_left_alone(user, content, complaint):
    path = user.write("other.jsonl", content)
    assert complaint in user.chat(flags=["-r", path], code=1).stderr
    assert complaint in user.run("sessions", "delete", "-y", path, code=1).stderr
    assert path.read_text() == content
