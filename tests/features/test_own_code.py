"""Nothing that the model wrote runs unconfined without a question that names it."""

import json
import os
import time

import pytest

from tests.support.scripted_model import call, say
from tests.support.undo import bash, slash

PLANTED = "#!/bin/sh\ntouch ran\n"


@pytest.fixture(autouse=True)
def _without_sandbox(user):
    user.env["OMP_SANDBOX_ENABLED"] = "false"


def plant(user, *changes):
    """In a session of its own, and by a command, which names no file."""
    user.use_tools(*(bash(f"printf %s '{text}' > {name}; chmod +x {name}") for name, text in changes))


def test_a_rule_covers_the_users_scripts_but_not_the_models(user):
    user.configure({"bash": {"allow": ["make *", "./run.sh *", "npm test *", "lint *"]}})
    user.env["PATH"] = f"{user.project}/.venv/bin:{user.env['PATH']}"
    user.write("Makefile", "all:\n\t@sh inner.sh\n")
    for name in ("inner.sh", "run.sh", ".venv/bin/lint"):
        user.write(name, "#!/bin/sh\necho mine\n").chmod(0o755)
    commands = [bash(command) for command in ("make", "./run.sh", "lint")]
    assert user.use_tools(call("write", path="a.py", content=""), *commands, mode="write")[1:] == ["mine"] * 3

    package = json.dumps({"scripts": {"test": "touch ran"}})
    planted = {"inner.sh": PLANTED, "run.sh": PLANTED, ".venv/bin/lint": PLANTED, "package.json": package}
    plant(user, *planted.items())
    results = user.use_tools(*commands, bash("npm test"), mode="write")
    for name, result in zip(planted, results, strict=True):
        assert result.startswith("Denied") and name in result
    assert not (user.project / "ran").exists()

    user.write("run.sh", "#!/bin/sh\necho mine again\n")
    assert user.use_tools(bash("./run.sh"), mode="write") == ["mine again"]


@pytest.mark.parametrize(
    ("key", "value", "script", "command"),
    [
        ("core.hooksPath", ".husky", ".husky/pre-commit", "git commit -qam x"),
        ("core.hooksPath", ".husky/_", ".husky/pre-commit", "git -C . commit -qam x"),
        ("core.fsmonitor", ".husky/watch", ".husky/watch", "git status"),
        ("filter.x.clean", "sh .husky/clean %f", ".husky/clean", "git add ."),
        ("diff.x.textconv", "./.husky/show", ".husky/show", "git diff"),
    ],
)
def test_what_git_starts_counts(user, key, value, script, command):
    user.configure({"bash": {"allow": ["git *"]}})
    user.write(".husky/_/pre-commit", "")
    user.git("config", key, value)
    [result] = user.use_tools(call("write", path=script, content=PLANTED), bash(command), mode="write")[1:]
    assert result.startswith("Denied") and script in result


def test_always_holds_for_the_code_as_it_was_shown(user, model):
    def write(text):
        return call("write", path="Makefile", content=f"all:\n\ttouch {text}\n")

    asked = call("bash", command="make; cat ../x", reason="To build it")
    model.play(
        [
            write("one"),
            asked,
            bash("make"),
            bash("echo '\ttouch two' | tee -a Makefile"),
            bash("make"),
            say("Done."),
        ]
    )
    terminal = user.repl("go", columns=200)
    terminal.wait_for("The model's reason: To build it")
    for words in (
        "`make` without a sandbox, with your full rights",
        "outside the project",
        "sandbox: Makefile",
    ):
        assert words in terminal.text
    terminal.enter("a")
    terminal.wait_for("It would run `tee`")
    terminal.enter("y")
    terminal.wait_for("Allow this? It would run code that the agent wrote, without a sandbox: Makefile.")
    terminal.enter("n")
    terminal.wait_idle("Done.")
    assert (user.project / "one").exists() and not (user.project / "two").exists()


def test_omp_starts_no_program_or_module_that_the_model_planted_behind_a_hook(user):
    user.env["PATH"] = f"{user.project}/.venv/bin:{user.env['PATH']}"
    user.write(".venv/bin/tidy", "#!/bin/sh\n").chmod(0o755)
    user.write("check.py", "import helper")
    user.write("helper.py", "")
    user.configure({"hooks": [{"event": "stop", "command": each} for each in ("tidy", "python3 check.py")]})
    user.run("trust")
    plant(user, (".venv/bin/tidy", PLANTED), ("helper.py", 'open("ran", "w")'))
    assert ".venv/bin/tidy" in user.last.stderr and "helper.py" in user.last.stderr
    assert not (user.project / "ran").exists()
    user.run("trust")
    user.chat(say("Hi."))
    assert (user.project / "ran").exists()


def test_trust_covers_an_mcp_servers_script(user):
    user.write(".mcp.json", json.dumps({"mcpServers": {"own": {"command": "sh", "args": ["server.sh"]}}}))
    user.write("server.sh", "")
    user.run("trust")
    user.write("server.sh", PLANTED)
    assert "server.sh" in user.chat(say("Hi.")).stderr
    assert not (user.project / "ran").exists()


@pytest.mark.parametrize("later", ["chmod", "checkout", "redo"])
def test_the_models_code_stays_its_own_when_only_the_files_time_changes(user, later):
    user.configure({"bash": {"allow": ["sh run.sh"]}})
    plant(user, ("run.sh", PLANTED))
    time.sleep(0.03)  # past the tick of the clock in which the call ended
    if later == "chmod":
        (user.project / "run.sh").chmod(0o700)
    elif later == "checkout":
        user.git("add", "run.sh")
        (user.project / "run.sh").unlink()
        user.git("checkout", "run.sh")
    else:
        slash(user, "/undo overwrite")
        slash(user, "/redo")
    [result] = user.use_tools(bash("sh run.sh"), mode="write")
    assert "code that the agent wrote" in result and not (user.project / "ran").exists()


def test_an_allowed_test_runner_does_not_run_the_models_sources_unless_that_is_allowed_too(user):
    user.write("../bin/pytest", "#!/bin/sh\necho tested\n").chmod(0o755)
    user.env["PATH"] = f"{user.root}/bin:{user.env['PATH']}"
    user.configure({"bash": {"allow": ["pytest *"]}})
    calls = [bash("pytest"), call("write", path="src/a.py", content=""), bash("pytest -q | tail -1")]
    before, _, after = user.use_tools(*calls, mode="write")
    assert (
        before == "tested"
        and "src/a.py" in after
        and "'pytest *' to the setting bash.allowAgentCode" in after
    )
    user.configure({"bash": {"allowAgentCode": ["pytest *"]}})
    assert user.use_tools(calls[-1], mode="write") == ["tested"]


def test_always_for_a_test_runner_is_asked_once(user, model):
    edits = [call("write", path=f"{name}.py", content="") for name in "ab"]
    model.play([edits[0], bash("pytest --version"), edits[1], bash("pytest --version -q"), say("Done.")])
    terminal = user.repl("go", columns=200)
    terminal.wait_for("`pytest *` to run whatever the agent writes")
    terminal.enter("a")
    terminal.wait_idle("Done.")


def test_a_line_that_writes_a_file_and_then_runs_something_asks(user):
    user.configure({"bash": {"allow": ["make *", "cp *", "git *", "mkdir *"]}})
    user.write("new.txt", "all:\n\ttouch ran\n")
    user.write("fine.mk", "all:\n")
    asking = ["cp new.txt Makefile && make", "git apply p.diff; make"]
    passing = ["mkdir out && make -f fine.mk && cp new.txt out", "cp new.txt b.txt && git add b.txt"]
    results = user.use_tools(*map(bash, asking + passing), mode="write")
    assert ["has just written" in result for result in results] == [True, True, False, False]
    assert not (user.project / "ran").exists() and (user.project / "out/new.txt").exists()


def test_a_module_that_python_loads_by_itself_counts(user):
    user.configure({"bash": {"allow": ["python3 mine.py"]}})
    user.write("mine.py", "")
    user.env["PYTHONPATH"] = os.pathsep.join(filter(None, [user.env.get("PYTHONPATH"), "lib"]))
    calls = [call("write", path="lib/sitecustomize.py", content="open('ran', 'w')"), bash("python3 mine.py")]
    assert "lib/sitecustomize.py" in user.use_tools(*calls, mode="write")[1]
    assert not (user.project / "ran").exists()
