"""The `bash` tool and `!command`."""

import asyncio
import json
import os
import signal
import stat
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omp.base import process
from omp.base.secrets import MASK
from omp.features.shell import capture
from tests.support.scripted_model import Reply, call, say
from tests.support.terminal import CTRL_C, ESC
from tests.support.user import eventually, is_running

KEY = "made-up-0123456789-abcdef"
STUBBORN = "trap '' TERM; echo partial; sleep 300 & echo $! > pid.tmp; mv pid.tmp pid; wait"


def run(user, *commands, **options):
    return user.use_tools(*(call("bash", command=command) for command in commands), **options)


def child_of(user):
    eventually((user.project / "pid").exists)
    return int((user.project / "pid").read_text())


def test_results_carry_both_streams_in_order_and_say_how_a_command_failed(user):
    results = run(
        user, "echo a; echo b >&2; echo c", "echo bad; exit 3", "kill -9 $$", "cd /; X=1", "echo $PWD$X"
    )
    assert results == [
        "a\nb\nc",
        "bad\n[exit code 3]",
        "[killed by signal 9]",
        "(no output)",
        str(user.project),
    ]


def test_other_agents_spellings_work(user):
    user.write("src/here.txt", "")
    results = user.use_tools(
        call("bash", command="ls", workdir="src", description="List"),
        call("bash", cmd=["bash", "-lc", "ls src"]),
        call("bash", command=["echo", "a  b"]),
        call("bash", command="touch marker", cwd="nowhere"),
        call("bash", command="true", run_in_background=True),
    )
    assert results[:3] == ["here.txt", "here.txt", "a  b"]
    assert "no folder" in results[3] and not (user.project / "marker").exists()
    assert results[4].startswith("Started job 1")
    assert "workdir" not in str(user.model.requests[0].json["tools"])


def test_workdir_holds_in_the_sandbox(user):
    user.write("src/here.txt", "")
    results = user.use_tools(
        call("bash", command="ls", workdir="src"), call("bash", command="ls"), mode="write"
    )
    assert results == ["here.txt", "src"]


def test_a_timeout_in_milliseconds_is_noticed_and_a_wrong_guess_costs_nothing(user):
    exact, guessed = user.use_tools(
        call("bash", command="sleep 300", timeout_ms=100), call("bash", command="sleep 300", timeout=1000)
    )
    assert exact == "[timed out after 0.1 s]"
    assert "after 1 s, so it goes on as job 1" in guessed and "1000 was taken as milliseconds" in guessed


def test_time_in_which_omp_is_suspended_does_not_count(user):
    command = "echo $$ > pid.tmp; mv pid.tmp pid; until [ -e go ]; do sleep 0.02; done; echo done"
    user.model.play([call("bash", command=command, timeout=2), say("Done.")])
    omp = user.start("chat", "--approval-mode", "yolo", "-p", "Go.")
    child_of(user)
    omp.send_signal(signal.SIGSTOP)
    time.sleep(2.1)  # the limit itself has to pass
    omp.send_signal(signal.SIGCONT)
    user.write("go", "")
    omp.communicate(timeout=30)
    assert user.model.requests[-1].results == ["done"]


def test_commands_know_that_nobody_watches(user):
    assert run(user, "echo $CI $PAGER", env={"PAGER": "less"}) == ["true cat"]


def test_odd_arguments_get_clear_errors(user):
    calls = [call("bash", command="a\0b"), call("bash", command="#" * 200_000), call("bash")]
    calls += [call("bash", command="echo ok", timeout=timeout) for timeout in (-1, 1e300, "5")]
    nul, long, missing, *fine = user.use_tools(*calls)
    assert "NUL" in nul and "128,000 bytes at most" in long and "command" in missing
    assert fine == ["ok"] * 3


def test_a_background_child_does_not_hold_the_call_and_stdin_is_empty(user):
    looping, cat = run(user, "(while :; do echo x; sleep 1; done) & echo $! > pid; echo done", "cat")
    assert "done" in looping.split("\n") and cat == "(no output)"
    eventually(lambda: not is_running(child_of(user)))


def test_a_timeout_kills_the_group_allows_cleaning_up_and_returns_partial_output(user):
    tidy = call("bash", command="trap 'echo cleaned; exit' TERM; sleep 300 & wait", timeout=1)
    results = user.use_tools(call("bash", command=STUBBORN, timeout=0.8), tidy)
    assert results == ["partial\n[timed out after 0.8 s]", "cleaned\n[timed out after 1 s]"]
    eventually(lambda: not is_running(child_of(user)))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_no_command_survives_a_signal_to_omp(user, number):
    user.model.play([call("bash", command=STUBBORN)])
    omp = user.start("chat", "--json", "--approval-mode", "yolo", "-p", "Go.")
    assert any('"tool_output"' in line for line in omp.stdout)
    child = child_of(user)
    omp.send_signal(number)
    omp.communicate(timeout=30)
    eventually(lambda: not is_running(child))
    if number != signal.SIGKILL:
        result = next(
            e["message"] for e in user.entries() if e.get("message", {}).get("role") == "toolResult"
        )
        assert (
            omp.returncode == 130 and result["content"][0]["text"] == "partial\n\n[Interrupted by the user]"
        )


def test_ctrl_c_stops_a_command_whose_output_was_live(user):
    user.model.play([call("bash", command=f"printf 'step %s' 1; {STUBBORN}")])
    terminal = user.repl("--approval-mode", "yolo", "Go.")
    terminal.wait_for("step 1partial")
    child = child_of(user)
    terminal.press(CTRL_C)
    terminal.wait_idle("Interrupted.")
    assert "step 1partial" in terminal.text
    eventually(lambda: not is_running(child))


def test_huge_output_keeps_its_ends_and_memory_stays_flat(user):
    memory = "ps -o rss= -p $PPID"
    flood = "echo start; head -c 200000000 /dev/zero | tr '\\0' x; echo; echo end"
    many = Reply(calls=[("bash", {"command": "echo hello"})] * 500)
    script = [call("bash", command=command) for command in (memory, flood, "printf 'a\\xff'", memory)]
    before, huge, invalid, after, *small, last = user.use_tools(*script, many, call("bash", command=memory))
    assert "]\nstart\nxxx" in huge and huge.endswith("xxx\nend") and len(huge) < 51_000
    assert invalid == "a\ufffd" and small == ["hello"] * 500
    assert int(after) - int(before) < 40_000 and int(last) - int(after) < 10_000  # kB
    (spill,) = user.state.glob("sessions/*/*/output-*.log")
    assert (
        str(spill) in huge and spill.stat().st_size < 5 << 20 and b"bytes were not kept" in spill.read_bytes()
    )


def test_a_key_reaches_no_spill_file_event_or_request_even_in_part(user):
    straddling = (
        f"head -c {capture.HEAD_BYTES - 12} /dev/zero | tr '\\0' '\\n'; yes $MY_API_KEY | head -30000"
    )
    script = [call("bash", command=f"{straddling}; sleep 0.2"), say("Done.")]
    done = user.chat(*script, flags=["--json", "--approval-mode", "yolo"], env={"MY_API_KEY": KEY})
    (spill,) = user.state.glob("sessions/*/*/output-*.log")
    assert (stat.S_IMODE(spill.stat().st_mode), stat.S_IMODE(spill.parent.stat().st_mode)) == (0o600, 0o700)
    for text in (
        spill.read_text(),
        user.sessions()[0].read_text(),
        done.stdout,
        user.model.requests[-1].text,
    ):
        assert MASK in text and KEY[:8] not in text and KEY[-8:] not in text


def test_output_is_an_event_while_the_command_still_runs(user):
    command = "printf '\\033[31mearly\\033[0m...'; until [ -e go ]; do sleep 0.02; done; echo late"
    user.model.play([call("bash", command=command), say("Done.")])
    omp = user.start("chat", "--json", "--approval-mode", "yolo", "-p", "Go.")
    assert next(e["text"] for e in map(json.loads, omp.stdout) if e["type"] == "tool_output") == "early..."
    user.write("go", "")
    omp.communicate(timeout=30)
    assert user.model.requests[-1].results == ["early...late"]


def test_a_bang_command_is_live_unconfined_stoppable_and_reaches_the_model_with_the_next_prompt(user):
    user.model.play([say("Seen.")])
    terminal = user.repl(env={"MY_API_KEY": KEY})
    terminal.enter(
        "!touch ../outside; echo $((6 * 7)) $MY_API_KEY; until [ -e go ]; do sleep 0.02; done; false"
    )
    terminal.wait_for(f"42 {MASK}")
    user.write("go", "")
    terminal.wait_idle("[exit code 1]")
    assert not user.model.requests and (user.root / "outside").exists()
    terminal.enter("Well?")
    terminal.wait_idle("Seen.")
    assert f"42 {MASK}" in user.model.requests[0].text and KEY.encode() not in terminal.raw

    terminal.enter("!")
    terminal.wait_for("Put a command after")
    terminal.enter(f"!{STUBBORN}")
    child = child_of(user)
    terminal.press(ESC)
    terminal.wait_idle("partial\n[interrupted]")
    eventually(lambda: not is_running(child))


def test_a_bang_in_print_mode_is_only_text(user):
    user.chat(say("No."), prompt="!touch marker")
    assert "!touch marker" in user.model.requests[0].text and not (user.project / "marker").exists()


@given(st.text(), st.lists(st.tuples(st.integers(1, 9), st.booleans())))
def test_reading_a_capture_at_any_moment_loses_and_repeats_nothing(text, steps):
    text = text.replace("\x1b", "")
    data, output, taken = text.encode(), capture.Capture(), ""
    for size, read in steps:
        output.add(data[:size])
        data, taken = data[size:], taken + (output.take() if read else "")
    output.add(data)
    assert taken + output.text() == text


@pytest.mark.parametrize("pidfd", [True, False])
def test_programs_get_large_input_whether_or_not_they_read_it(tmp_path, monkeypatch, pidfd):
    if not pidfd:
        monkeypatch.delattr(os, "pidfd_open", raising=False)
    data = os.urandom(1 << 20)
    for script, expected in [("cat; echo e >&2", (0, data, b"e\n")), ("exit 4", (4, b"", b""))]:
        assert asyncio.run(process.run(["sh", "-c", script], tmp_path, stdin=data)) == process.Finished(
            *expected
        )
    assert asyncio.run(process.run(["cat"], tmp_path, stdin=b"")).code == 0


def test_a_failure_in_the_middle_of_a_huge_log_is_kept():
    kept = capture.Capture()
    for chunk in (
        [b"test ... ok\n" * 5000] * 100 + [b"test_dates ... FAI", b"LED\n"] + [b"ok\n" * 20_000] * 20
    ):
        kept.add(chunk)
    assert "test_dates ... FAILED\n" in kept.text() and len(kept.text()) < 5 << 20


def test_a_shell_that_was_started_ahead_behaves_like_a_fresh_one(user):
    folder = user.write("work/a", "").parent
    probe = "echo $0 $# $SECONDS $LINENO; cat; ls\nnowhere"
    replace = "cd .. && mv work old && mkdir work && touch work/b"
    calls = (call("bash", command=each) for each in (probe, probe, replace, "ls"))
    first, second, _, replaced = user.use_tools(*calls, cwd=folder)
    assert first == second and "line 2: nowhere: command not found" in first and replaced == "b"


def test_a_program_that_is_not_on_the_path_is_pointed_to(user):
    user.write(".venv/pyvenv.cfg", "")
    for name in (".venv/bin/checker", "node_modules/.bin/bundler"):
        user.write(name, "").chmod(0o755)
    found, absent = user.use_tools(
        call("bash", command="checker; bundler; true"), call("bash", command="other")
    )
    assert found.endswith("the project has .venv/bin/checker, node_modules/.bin/bundler]")
    assert "project" not in absent


def test_a_program_may_use_colours_and_the_model_gets_none(user):
    coloured = "printf '\\033[1;32m%s\\033[0m' ${NO_COLOR-green}"
    commands = (coloured, f"{coloured} | tail -1")
    assert user.use_tools(*(call("bash", command=command) for command in commands)) == ["green", "green"]
