"""Background jobs."""

import pytest

from tests.support.scripted_model import Reply, call, say
from tests.support.team import Cast, tasks
from tests.support.terminal import ESC
from tests.support.user import eventually, is_running

AWAIT_GO = "until [ -e go ]; do sleep 0.02; done"
SLEEPER = "trap '' TERM; sleep 300 & echo $! > pid.tmp; mv pid.tmp pid; wait"


def start(command, **more):
    return call("bash", command=command, background=True, **more)


def job(action, number=1, **more):
    return call("job", action=action, id=number, **more)


def until(name):
    return call("bash", command=f"until [ -e {name} ]; do sleep 0.02; done")


def completions(user):
    return [
        entry["content"][0]["text"] for entry in user.entries() if entry.get("customType") == "async-result"
    ]


def test_list_read_wait_and_each_line_comes_once(user):
    started, _, listed, first, again, timed_out, _, waited, after = user.use_tools(
        start(f"echo one; touch said; {AWAIT_GO}; echo two; exit 3"),
        until("said"),
        call("job", action="list"),
        job("read"),
        job("read"),
        job("wait", timeout=0.01),
        Reply(calls=[("write", {"path": "go", "content": ""}), ("job", {"action": "wait", "id": 1})]),
        job("read"),
    )
    assert started.startswith("Started job 1.") and listed.startswith("1  running") and "echo one" in listed
    assert first.endswith("s.\none") and "running" in again and "\n" not in again + timed_out
    assert waited.endswith("exit code 3.\ntwo") and after.endswith("exit code 3.")
    assert completions(user) == []


def test_a_completion_joins_the_running_turn_once(user):
    reply = say("Meanwhile.", hold_at=0)
    user.model.play([start(f"{AWAIT_GO}; echo $((6 * 7))"), reply, say("Got it.")])
    omp = user.start("chat", "--approval-mode", "yolo", "-p", "Go.")
    eventually(lambda: len(user.model.requests) == 2)
    user.write("go", "")
    assert any("finished" in line for line in omp.stderr)
    reply.release.set()
    assert omp.communicate(timeout=30)[0].endswith("Got it.\n")
    assert user.model.requests[-1].text.count("finished.\\n42") == len(completions(user)) == 1


def test_a_completion_wakes_an_idle_repl_and_has_no_chip(user):
    user.model.play([start(f"echo $((6 * 7)); {AWAIT_GO}"), say("Started."), say("It ended.")])
    terminal = user.repl("--approval-mode", "yolo", "Go.")
    terminal.wait_idle("Started.")
    terminal.wait_for("· 1 job")
    terminal.enter("/jobs 1")
    terminal.wait_for("\n42\n")
    user.write("go", "")
    terminal.wait_idle("It ended.")
    assert b"Steer:" not in terminal.raw and "· 1 job" not in terminal.text
    assert len(completions(user)) == 1 and len(user.model.requests) == 3


def test_after_an_interrupt_a_completion_is_shown_and_waits_for_the_user(user):
    user.model.play([start(AWAIT_GO), job("wait"), say("Noted.")])
    terminal = user.repl("--approval-mode", "yolo", "Go.", ready="job wait 1")
    terminal.press(ESC)
    terminal.wait_idle("Interrupted.")
    user.write("go", "")
    terminal.wait_idle("finished.")
    assert len(user.model.requests) == 2
    terminal.enter("And?")
    terminal.wait_idle("Noted.")
    assert user.model.requests[2].text.count("): finished.") == 1


def test_a_steer_ends_a_wait_and_the_user_can_stop_a_job(user):
    user.model.play([start(SLEEPER), job("wait"), say("Steered.")])
    terminal = user.repl("--approval-mode", "yolo", "Go.", ready="job wait 1")
    terminal.enter("Never mind.")
    terminal.wait_idle("Steered.")
    eventually((user.project / "pid").exists)
    for line, shown in [
        ("/jobs", "1  running"),
        ("/jobs 7", "one of the jobs 1"),
        ("/jobs stop", "Use /jobs"),
    ]:
        terminal.enter(line)
        terminal.wait_for(shown)
    terminal.enter("/jobs stop 1")
    terminal.wait_for("stopped by the user")
    eventually(lambda: not is_running(int((user.project / "pid").read_text())))
    assert len(user.model.requests) == 3


def test_stop_timeout_and_mistakes(user):
    results = user.use_tools(
        job("read"),
        start(f"echo last words; {SLEEPER}"),
        until("pid"),
        job("stop"),
        job("stop"),
        job("stop", 9),
        start("sleep 300", timeout=0.05),
        job("wait", 2),
    )
    assert results[0] == "There are no jobs." and results[3].endswith("stopped.\nlast words")
    assert results[4].endswith("stopped.") and "one of the jobs 1" in results[5]
    assert not any("Job 1" in text for text in completions(user))
    assert "timed out after 0.05 s" in user.model.requests[-1].text


def test_the_number_of_jobs_and_the_size_of_a_completion_are_bounded(user):
    many = Reply(calls=[("bash", {"command": "sleep 300", "background": True})] * 33)
    *_, last, refused = user.use_tools(start("seq 1000000"), job("wait"), many)
    assert last.startswith("Started job 33") and "limit" in refused
    assert "999999\\n1000000" in user.model.requests[-1].text and len(user.model.requests[-1].text) < 150_000


def test_a_resumed_session_hears_that_its_job_was_stopped(user):
    user.use_tools(start(SLEEPER), until("pid"))
    assert "stopped because the session ended" in user.last.stderr
    eventually(lambda: not is_running(int((user.project / "pid").read_text())))
    user.chat(start("true"), say("Done."), flags=["-c", "--approval-mode", "yolo"])
    assert "stopped because the session ended" in user.model.requests[0].text
    assert user.model.requests[1].results[-1].startswith("Started job 2")


def test_no_job_outlives_an_omp_that_is_killed(user):
    user.model.play([start(SLEEPER), until("pid"), say("Never.", hold_at=0)])
    omp = user.start("chat", "--approval-mode", "yolo", "-p", "Go.")
    eventually(lambda: len(user.model.requests) == 3)  # the watchdog has heard of the job by now
    omp.kill()
    eventually(lambda: not is_running(int((user.project / "pid").read_text())))


def test_plan_mode_stops_the_jobs_that_could_write_also_a_subagents(user, model):
    def sleeper(name):
        return start(f"echo $$ > {name}.tmp; mv {name}.tmp {name}.pid; exec sleep 300")

    Cast(model, main=[sleeper("own"), tasks("Serve")], worker_1=[sleeper("sub"), say("Never.", hold_at=0)])
    terminal = user.repl("--approval-mode", "yolo", "Go.")
    terminal.wait_until(lambda: len(list(user.project.glob("*.pid"))) == 2)
    terminal.enter("/plan on")
    terminal.wait_for("stopped because plan mode")
    eventually(lambda: not any(is_running(int(path.read_text())) for path in user.project.glob("*.pid")))


def test_a_job_needs_the_same_approval_as_any_command(user):
    assert user.use_tools(start("touch marker"), mode="always-ask")[0].startswith("Denied")
    assert not (user.project / "marker").exists()


def test_a_command_that_reaches_the_default_limit_goes_on_as_a_job(user):
    user.configure({"bash": {"timeoutSeconds": 0.5}})
    slow = call("bash", command=f"echo one; {AWAIT_GO}; echo two")
    go = ("write", {"path": "go", "content": ""})
    moved, _, waited = user.use_tools(
        slow, Reply(calls=[go, ("job", {"action": "wait", "id": 1, "timeout": 30})])
    )
    assert "Still running after 0.5 s, so it goes on as job 1." in moved
    assert (moved + waited).count("one\n") == 1 and waited.endswith("two") and "finished" in waited
    assert [request.tool_names.count("job") for request in user.model.requests] == [0, 1, 1]


def test_the_user_sends_a_running_command_to_the_background(user):
    user.model.play([call("bash", command=f"echo $((6 * 7)); {AWAIT_GO}"), say("Meanwhile."), say("Over.")])
    terminal = user.repl("--approval-mode", "yolo", "Go.")
    terminal.wait_for("42\n")
    terminal.enter("/background")
    terminal.wait_idle("Meanwhile.")
    assert user.model.requests[1].results[0].startswith("42\n[The user sent it to the background")
    user.write("go", "")
    terminal.wait_idle("Over.")
    terminal.enter("/background")
    terminal.wait_for("No command is running.")


@pytest.mark.parametrize("mode", ["yolo", "write"])
def test_the_model_drives_a_debugger_on_a_terminal(user, mode):
    user.write("a.py", "import os, time\nx = os.isatty(0) and os.isatty(1)\nbreakpoint()\ntime.sleep(300)\n")
    results = user.use_tools(
        call("bash", command="python3 -I a.py", terminal=True),
        job("write", text="p x, 6 * 7"),
        job("write", text="import time; time.sleep(0.3); print('late' * 2)", timeout=0.01),
        job("wait"),
        job("write", text="c", timeout=0.3),
        job("write", text="\x03"),
        mode=mode,
    )
    transcript = "\n".join(results)
    assert "(True, 42)\n(Pdb)" in transcript and "\r" not in transcript
    assert "latelate" in transcript
    assert "Program interrupted" in transcript or "KeyboardInterrupt" in transcript


def test_a_plain_job_takes_input_until_its_end(user):
    _, _, *ended, late = user.use_tools(
        start("sort"),
        job("write", text="b\na", timeout=0.01),
        job("write", text="\x04"),
        job("write", text="c"),
    )
    assert ended[0].endswith("finished.\na\nb") and "takes no more input" in late


def test_typing_into_a_job_outside_the_sandbox_needs_approval(user):
    user.configure({"bash": {"allow": ["sh"]}})
    started, refused = user.use_tools(start("sh"), job("write", text="touch marker"), mode="always-ask")
    assert started.startswith("Started job 1") and refused.startswith("Denied")
    assert not (user.project / "marker").exists()


def test_a_command_sent_along_with_a_job_lets_it_start_first(user):
    job = ("bash", {"command": "sleep 0.3; echo up > state; sleep 60", "background": True})
    assert user.use_tools(Reply(calls=[job, ("bash", {"command": "cat state"})]))[1] == "up"


def test_an_unknown_action_is_answered_with_those_that_exist(user):
    [result] = user.use_tools(job("murder"))
    assert result.endswith("`action` is one of: list, read, stop, wait, write.")
