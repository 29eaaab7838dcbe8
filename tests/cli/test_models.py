"""The first run, `omp models check` and `serve`, and `omp doctor`."""

import json
import signal
import sys

import pytest

from tests.support import wire
from tests.support.scripted_model import call, say
from tests.support.user import eventually, is_running
from tests.support.wire import ANTHROPIC, failure

# Stands in for llama-server where only its command line and its life matter; live tests run the real one.
FAKE_SERVER = """#!{python}
import json, os, signal, sys
sys.path.insert(0, {root!r})
from tests.support import servers, wire
options = dict(zip(sys.argv[1:], sys.argv[2:]))
json.dump([os.getpid(), options], open("started.json", "w"))
if "--fail" in sys.argv:
    sys.exit("error: no such quant")
print("Downloading 100%", flush=True)
entry = dict(id=options["--alias"], owned_by="llamacpp", meta=dict(n_ctx=int(options["--ctx-size"])))
hello = wire.stream(wire.CHAT, wire.Turn(["Served."]))
routes = {{"/health": 200, "/v1/models": dict(data=[entry]), "/v1/chat/completions": hello}}
with servers.site(routes, int(options["--port"])):
    signal.pause()
"""


@pytest.fixture
def newcomer(user, pytestconfig):
    (user.state / "models.yml").unlink()
    script = FAKE_SERVER.format(python=sys.executable, root=str(pytestconfig.rootpath))
    user.write(user.root / "bin" / "llama-server", script).chmod(0o755)
    user.env["PATH"] = f"{user.root}/bin:{user.env['PATH']}"
    return user


def started(user):
    return json.loads((user.project / "started.json").read_text())


def answer(terminal, *exchanges):
    for question, line in exchanges:
        terminal.wait_for(question)
        terminal.enter(line)


def test_first_run_with_a_pasted_key(newcomer, model):
    requests = wire.play(model, wire.reply(ANTHROPIC, "Welcome."))
    terminal = newcomer.repl("Hello", env={"ANTHROPIC_BASE_URL": model.url}, ready="Paste an API key")
    answer(terminal, ("Your choice", "1"), ("not shown", "sk-ant-made-up"), ("Whose key", ""))
    terminal.wait_idle("Welcome.")
    assert requests[0].headers["x-api-key"] == "sk-ant-made-up" and b"made-up" not in terminal.raw


def test_first_run_asks_again_after_a_mistake_and_ends_on_ctrl_c(newcomer, model):
    terminal = newcomer.repl(env={"ANTHROPIC_BASE_URL": model.url}, ready="Your choice")
    answer(terminal, ("Your choice", "2"), ("URL, such as", "127.0.0.1:99999"))
    terminal.wait_until(lambda: terminal.text.count("Your choice") == 2)
    assert "is not an http or https address" in terminal.text
    answer(terminal, ("Your choice", "1"), ("not shown", "KEY = sk-made-up"), ("Whose key", "local-none"))
    terminal.wait_for("is not one of")
    terminal.enter("anthropic")
    terminal.wait_until(
        lambda: "Paste the key alone" in terminal.text and terminal.text.count("Your choice") == 3
    )
    terminal.press("\x03")
    assert terminal.wait_exit() == 130 and not (newcomer.state / "models.yml").exists()


def test_first_run_with_a_url(newcomer, model):
    model.play([say("Welcome.")])
    terminal = newcomer.repl("Hello", ready="Your choice")
    answer(terminal, ("Your choice", "2"), ("URL, such as", model.url.removeprefix("http://")[:-3]))
    terminal.wait_idle("Welcome.")
    assert newcomer.chat(say("Again.")).stdout == "Again.\n"


def test_first_run_with_a_local_model_that_stops_with_the_chat(newcomer):
    terminal = newcomer.repl("Hello", ready="Your choice")
    terminal.enter("3")
    terminal.wait_idle("Served.")
    terminal.enter("/exit")
    pid, options = started(newcomer)
    assert terminal.wait_exit() == 0 and not is_running(pid) and options["--hf-repo"].endswith("-GGUF")
    assert "Downloading 100%" in terminal.text


def test_serve_registers_its_model_while_it_runs(newcomer):
    process = newcomer.start("models", "serve", newcomer.write("tiny.gguf", ""), "--context", "20000")
    eventually(lambda: "is ready at" in process.stderr.readline())
    done = newcomer.chat()
    assert done.stdout == "Served.\n" and "Using served/tiny" in done.stderr
    assert "already serves" in newcomer.run("models", "serve", "tiny.gguf", code=1).stderr
    process.send_signal(signal.SIGTERM)
    assert process.wait(30) == 0 and not is_running(started(newcomer)[0])
    assert "omp models serve" in newcomer.chat(flags=["-m", "served"], code=1).stderr


def test_the_server_does_not_outlive_a_killed_omp(newcomer):
    process = newcomer.start("models", "serve", newcomer.write("tiny.gguf", ""))
    eventually(lambda: "is ready at" in process.stderr.readline())
    process.kill()
    eventually(lambda: not is_running(started(newcomer)[0]))


def test_serve_explains_its_failures(newcomer):
    assert "no such quant" in newcomer.run("models", "serve", "a/b:Q9", "--", "--fail", code=1).stderr
    assert "neither a GGUF file" in newcomer.run("models", "serve", "dir/missing.gguf", code=1).stderr
    assert "brew install" in newcomer.run("models", "serve", env={"PATH": str(newcomer.home)}, code=1).stderr


def test_check_wants_a_real_tool_call(user, model):
    model.play([call("read", path="notes.txt"), say("I will not."), failure(503, "down")])
    (result,) = json.loads(user.run("models", "check", "--json").stdout)
    assert result["ok"] and 0 <= result["firstTokenMs"] <= result["totalMs"]
    first, second = user.run("models", "check", "scripted", "local", code=1).stdout.strip().split("\n")
    assert "without calling the tool" in first and "503" in second and len(model.requests) == 3


def test_doctor_passes_a_sound_set_up(user, model):
    model.play([call("read", path="notes.txt")])
    found = json.loads(user.run("doctor", "--json").stdout)
    assert {each["area"] for each in found} == {"config", "files", "model", "memory", "tools", "permissions"}


def test_doctor_gives_a_fix_for_each_finding(user, model):
    user.declare_model(contextWindow=4096, maxToken=1)
    user.configure({"tools": {"approvalMode": "yolo"}, "retyr": 1, "modelRoles": {"smol": "gone"}})
    user.state.chmod(0o755)
    (user.state / "models.yml").chmod(0o644)
    model.play([failure(401, "Who?")])
    found = json.loads(user.run("doctor", "--json", code=1).stdout)
    problems = [each for each in found if each["status"] != "ok"]
    for word in ("retyr", "maxToken", "401", "4,096", "modelRoles.smol", "Other users", "yolo"):
        assert any(each["fix"] for each in problems if word in each["finding"]), word
    (user.state / "config.yml").write_text("x: [")
    assert "config.yml:1" in user.run("doctor", code=1).stdout
