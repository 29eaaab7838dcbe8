import os
import stat

import pytest

from tests.features.test_web import Site
from tests.support.sandbox import needs_bubblewrap
from tests.support.scripted_model import Reply, call, say
from tests.support.team import After, Cast, tasks
from tests.support.terminal import ESC


@pytest.fixture(autouse=True)
def _without_sandbox(user):
    user.env["OMP_SANDBOX_ENABLED"] = "false"


def bash(command):
    return call("bash", command=command)


def denied(results):
    return [result.startswith("Denied") for result in results]


def test_reading_and_editing_in_the_project_pass(user):
    calls = call("write", path="a.txt", content="hi\n"), call("read", path="a.txt"), bash("cat a.txt | wc -l")
    assert user.use_tools(*calls, mode="write")[1:] == ["1\thi", "1"]


def test_without_a_terminal_both_model_and_user_learn_how_to_allow(user):
    [result] = user.use_tools(bash("make test"), mode="write")
    for text in (result, user.last.stderr):
        assert "'make test *'" in text and "--approval-mode yolo" in text


def test_places_that_need_consent(user):
    user.write(".env", "PASSWORD=hunter2\n")
    user.write(user.root / "outside.txt", "hunter2")
    (user.project / "innocent").symlink_to(user.root / "outside.txt")
    (user.project / "up").symlink_to(user.root)
    reads = [call("read", path=path) for path in (".env", "../outside.txt", "innocent", "~/.omp/models.yml")]
    writes = [
        call("write", path=path, content="x")
        for path in (".git/config", ".omp/a", ".claude/settings.local.json", "up/new", "innocent")
    ]
    commands = [
        "cat .env",
        "cat .e*",
        "cat innocent",
        "cd ..; cat outside.txt",
        "grep -r PASS .",
        "cat < .env",
    ]
    commands += ["cat up/../app/.env", "cat ~/x", "git show HEAD:.env", "grep -e x -- .env", "diff -r . .git"]
    user.write("src/a.txt", "")
    commands += ["cat [s]rc/../../outsid[e].txt", "cat .?/outside.txt"]
    calls = [*reads, *writes, call("grep", pattern="h", path=".."), *map(bash, commands)]
    assert denied(user.use_tools(*calls, mode="write")) == [True] * len(calls)
    assert "hunter2" not in user.model.requests[-1].text


def test_every_part_of_a_command_must_be_allowed(user):
    user.configure({"bash": {"allow": ["echo *"]}})
    joins = ["echo a && X", "echo a; X", "echo a | X", "echo a & X", "echo a\nX", "echo $(X)", "echo `X`"]
    joins += ['echo "$(X)"', "echo <(X)", "echo a || (X)", "if echo; then X; fi"]
    results = user.use_tools(*(bash(join.replace("X", "touch marker")) for join in joins), mode="write")
    assert denied(results) == [True] * len(joins)
    assert not (user.project / "marker").exists()


def test_assignments_wrappers_and_redirects_are_seen_through(user):
    user.configure({"bash": {"allow": ["*"], "ask": ["touch *"]}})
    commands = [
        "X=1 touch marker",
        "env touch marker",
        "nice -n 1 /usr/bin/touch marker",
        "sh -c 'touch marker'",
    ]
    commands += ["echo a > ../marker", "echo 'unclosed", ""]
    results = user.use_tools(*map(bash, commands), bash("mkdir ok"), mode="write")
    assert denied(results) == [True] * len(commands) + [False]
    assert not list(user.root.rglob("marker"))


def test_denials_hold_even_in_yolo(user):
    user.configure({"bash": {"deny": ["git push *"]}, "tools": {"approval": {"write": "deny"}}})
    calls = bash("true && git push"), call("write", path="a", content=""), bash("git status")
    assert denied(user.use_tools(*calls)) == [True, True, False]


def test_always_ask_lets_only_reads_pass(user):
    calls = call("read", path="."), call("write", path="a", content=""), bash("ls")
    assert denied(user.use_tools(*calls, mode="always-ask")) == [False, True, True]


def test_once_always_and_no_with_a_reason(user, model):
    model.play([*map(bash, ["mkdir one", "touch two", "touch three", "rm two"]), say("Done.")])
    terminal = user.repl("go")
    for program, answer in (("mkdir", "y"), ("touch", "a"), ("rm", "keep it, please")):
        terminal.wait_for(f"It would run `{program}")
        terminal.enter(answer)
    terminal.wait_idle("Done.")
    assert sorted(os.listdir(user.project)) == [".git", "one", "three", "two"]
    assert model.requests[-1].results[-1] == "The user refused this call: keep it, please"

    assert denied(user.use_tools(bash("touch four"), bash("mkdir five"), mode="write")) == [False, True]
    (user.root / "other").mkdir()
    assert denied(user.use_tools(bash("touch four"), mode="write", cwd=user.root / "other")) == [True]


def test_a_question_shows_the_whole_command_and_its_control_characters(user, model):
    model.play([bash("touch a \r\x1b[2K ls\nrm hidden")])
    terminal = user.repl("go")
    terminal.wait_for("Allow this?")
    terminal.wait_for("Always allow this exact command")
    assert "touch a ␍␛[2K ls\nrm hidden" in terminal.text
    terminal.press(ESC)
    terminal.wait_idle("Interrupted.")
    assert not (user.project / "a").exists() and len(model.requests) == 1


def test_an_edit_is_shown_before_it_is_approved(user, model):
    user.write("a.txt", "old\n")
    model.play([call("edit", path="a.txt", old_string="old", new_string="new")])
    terminal = user.repl("--approval-mode", "always-ask", "go")
    terminal.wait_for("Allow this?")
    assert "-old\n+new" in terminal.text


def test_keys_are_masked_in_everything_that_is_stored_or_sent(user, model):
    key, token = "made-up-key-4711", "ghp_" + "a1" * 18
    user.env["LAB_KEY"] = key
    user.declare_model({"apiKey": "LAB_KEY"})
    model.play([bash(f"echo $LAB_KEY {token}; seq 30000; echo $LAB_KEY"), Reply([key[:5], key[5:]])])
    terminal = user.repl("--approval-mode", "yolo")
    terminal.enter(f"my key is {key}")
    terminal.wait_until(lambda: len(model.requests) == 2 and "Esc stops" not in terminal.text)
    terminal.close()

    assert all(key not in request.text and token not in request.text for request in model.requests)
    for name in ("a.html", "a.md"):
        user.run("sessions", "export", "-o", user.root / name)
        assert "my key is" in (exported := (user.root / name).read_text())
        assert key not in exported and token not in exported
    stored = [path for path in user.state.rglob("*") if path.name != "models.yml"]
    assert any(path.suffix == ".log" for path in stored)
    for path in stored:
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path
        assert path.is_dir() or not any(secret.encode() in path.read_bytes() for secret in (key, token)), path


def test_a_rule_for_commits_covers_a_message_in_a_here_document(user):
    user.configure({"bash": {"allow": ["git commit *"]}})
    message = "Fix it (at last)\n\nIt's `done`: $(touch marker) \\\nand more"
    safe = f"git commit -q --allow-empty \\\n  -m \"$(cat <<'EOF'\n{message}\nEOF\n)\""
    unsafe = [safe.replace("'EOF'", "EOF"), safe.replace("EOF\n)", "EOF\ntouch marker\ncat <<EOF\nEOF\n)")]
    assert denied(user.use_tools(*map(bash, [safe, *unsafe]), mode="write")) == [False, True, True]
    assert user.git("log", "--format=%B").strip() == message and not (user.project / "marker").exists()


@pytest.mark.parametrize(("answer", "result"), [("y", "Found"), ("n", "refused")])
def test_two_helpers_that_fetch_one_site_cause_one_question(user, model, answer, result):
    with Site() as site:
        first, second = (site.serve(path, b"Found") for path in ("/a", "/b"))
        cast = Cast(
            model,
            main=[tasks("One", "Two"), say("Finished.")],
            worker_1=[After("worker-2", 1, first)],
            worker_2=[After("worker-1", 1, second)],
        )
        terminal = user.repl("go")
        terminal.wait_for("It would let fetch reach 127.0.0.1")
        terminal.enter(answer)
        terminal.wait_idle("Finished.")
    assert all(result in cast[name][1].results[0] for name in ("worker-1", "worker-2"))


@needs_bubblewrap
def test_a_yes_to_reading_a_file_holds_for_the_session_and_every_tool(user, model):
    del user.env["OMP_SANDBOX_ENABLED"]
    bills = str(user.write(user.home / "Downloads/bills.csv", "ski,12"))
    other = str(user.write(user.home / "Downloads/other.csv", "private"))
    in_sandbox = call("bash", command=f"cat {bills}", needs=[bills])
    reads = [call("read", path=bills), in_sandbox, call("grep", pattern="ski", path=bills)]
    model.play([*reads, call("read", path=other), say("Done.")])
    terminal = user.repl("go")
    terminal.wait_for("bills.csv, which is outside")
    terminal.enter("y")
    terminal.wait_for("other.csv, which is outside")
    terminal.enter("n")
    terminal.wait_idle("Done.")
    assert all("ski,12" in result for result in model.requests[-1].results[:3])
    assert user.use_tools(reads[0], mode="write")[0].startswith("Denied")
