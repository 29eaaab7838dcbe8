"""Hook commands and Python extensions."""

import gzip
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from platformdirs import user_cache_path

from tests.support.scripted_model import call, say
from tests.support.team import Cast, tasks
from tests.support.user import eventually, is_running

EXAMPLE = Path(__file__).parents[2] / "docs/examples/tickets.py"
PLUGIN = "from omp.agent.extension import Extension\nclass Mine(Extension):\n"


def hook(event, command, **more):
    return {"event": event, "command": command, **more}


def reply(**verdict):
    return f"echo {shlex.quote(json.dumps(verdict))}"


def write(name="a.txt"):
    return call("write", path=name, content="text")


def project_config(user, **settings):
    user.write(".omp/config.yml", yaml.safe_dump(settings))


def test_each_event_arrives_as_json(user):
    names = ["session_start", "prompt", "tool_call", "tool_result", "stop", "session_end"]
    user.configure({"hooks": [hook(name, "cat >> events.jsonl") for name in names]})
    user.chat(write("$(touch x).txt"), say("Done."))
    events = [json.loads(line) for line in (user.project / "events.jsonl").read_text().splitlines()]
    assert [event["event"] for event in events] == names
    start, prompt, before, after, stop, _ = events
    assert (start["version"], start["cwd"], start["transcript"]) == (
        1,
        str(user.project),
        str(user.sessions()[0]),
    )
    assert (prompt["prompt"], stop["answer"], after["result"]["isError"]) == ("Go.", "Done.", False)
    assert (
        before["tool"]["arguments"]
        == after["tool"]["arguments"]
        == {"path": "$(touch x).txt", "content": "text"}
    )


def test_a_guard_blocks_the_tools_that_it_names(user):
    user.configure({"hooks": [hook("tool_call", reply(block="Not today."), tools="edit, wr*")]})
    blocked, passed = user.use_tools(write(), call("glob", pattern="*"))
    assert "Not today." in blocked and "Blocked" not in passed
    assert not (user.project / "a.txt").exists()


def test_an_amended_call_runs_but_still_needs_approval(user):
    hooks = [
        hook("tool_call", reply(arguments={"path": "b.txt"}), tools=["write"]),
        hook("tool_call", reply(arguments={"path": "../outside.txt"}), tools=["read"]),
    ]
    user.configure({"hooks": hooks})
    _, read = user.use_tools(write(), call("read", path="b.txt"), mode="write")
    assert (user.project / "b.txt").read_text() == "text" and not (user.project / "a.txt").exists()
    assert "Denied" in read


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("echo broken >&2; exit 3", "exited with code 3: broken"),
        ("echo checking; " + reply(block="no"), "no valid reply"),
        (reply(blokc="no"), "unknown field `blokc`"),
        (reply(arguments={"content": []}), "amended the call wrongly"),
        ("head -c 9000000 /dev/zero", "more than 4 MB"),
    ],
)
def test_a_failing_guard_blocks(user, command, reason):
    user.configure({"hooks": [hook("tool_call", command)]})
    assert reason in user.use_tools(write())[0]
    assert not (user.project / "a.txt").exists()


def test_a_guard_that_hangs_blocks_and_is_stopped(user):
    user.configure({"hooks": [hook("tool_call", "sleep 600 & echo $! > pid; wait", timeoutSeconds=1)]})
    assert "timed out after 1 s" in user.use_tools(write())[0]
    eventually(lambda: not is_running((user.project / "pid").read_text().strip()))


def test_hooks_add_messages_and_replace_results_and_their_failures_only_warn(user):
    hooks = [
        hook("session_start", "echo At start."),
        hook("prompt", "echo With the prompt."),
        hook("prompt", reply(block="Too late.")),
        hook("tool_result", "exit 1"),
        hook("tool_result", reply(result="Replaced.", message="After the tool.")),
    ]
    user.configure({"hooks": hooks})
    assert user.use_tools(write()) == ["Replaced."]
    first, second = user.model.requests
    assert "At start." in first.text and "With the prompt." in first.text and "After the tool." in second.text
    assert [entry.get("customType") for entry in user.entries()].count("hookMessage") == 3
    assert user.last.stdout == "Done.\n" and "On tool_result, the hook `exit 1` exited" in user.last.stderr
    assert "`block`, which works only on tool_call and stop" in user.last.stderr


def test_a_stop_hook_sends_the_model_back_to_work_three_times_at_most(user):
    user.configure({"hooks": [hook("stop", reply(block="Tests fail."))]})
    result = user.chat(*[say("Done.")] * 9)
    assert [request.text.count("Tests fail.") for request in user.model.requests] == [0, 1, 2, 3]
    assert "still objects" in result.stderr


def test_a_misspelt_hook_is_an_error_rather_than_a_missing_guard(user):
    user.configure({"hooks": [hook("toolcall", "false")]})
    assert re.search("config.yml:1: .* the events are .*tool_call", user.chat(code=1).stderr)
    assert not user.model.requests


@pytest.fixture
def markers(user):
    """A repository whose hook and extension each leave a file."""
    project_config(user, hooks=[hook("session_start", "sh tools/hook.sh")], extensions=["tools/plugin.py"])
    user.write("tools/hook.sh", "touch hook.marker")
    user.write("tools/plugin.py", f"open('plugin.marker', 'w').close()\n{PLUGIN}    pass")
    return lambda: len(list(user.project.glob("*.marker")))


def test_a_repository_runs_nothing_until_it_is_trusted(user, markers):
    assert "omp trust" in user.chat(say("Hi.")).stderr
    assert markers() == 0
    user.run("trust")
    user.chat(say("Hi."))
    assert markers() == 2


@pytest.mark.parametrize(("answer", "expected"), [("n", 0), ("y", 2)])
def test_the_repl_asks_first(user, markers, answer, expected):
    user.model.play([say("Hello.")])
    terminal = user.repl(ready="Trust it?")
    terminal.enter(answer)
    terminal.wait_for("% of")
    terminal.enter("Go.")
    terminal.wait_idle("Hello.")
    assert markers() == expected


@pytest.mark.parametrize("script", ["tools/hook.sh", "tools/plugin.py"])
def test_trust_lapses_when_a_script_anywhere_in_the_repository_changes(user, markers, script):
    user.run("trust")
    user.write(script, (user.project / script).read_text() + "\n# changed")
    assert "omp trust" in user.chat(say("Hi.")).stderr
    assert markers() == 0


def test_a_users_hook_does_not_run_a_strangers_script(user):
    user.configure({"hooks": [hook("prompt", "sh check.sh")]})
    user.write("check.sh", "touch marker")
    assert "not trusted" in user.chat(say("Hi.")).stderr
    assert not (user.project / "marker").exists()


@pytest.mark.parametrize("target", ["guard.sh", ".omp/config.yml"])
def test_the_model_cannot_rewrite_or_remove_a_guard(user, target):
    project_config(user, hooks=[hook("tool_call", "sh guard.sh")])
    user.write("guard.sh", "true")
    user.run("trust")
    tamper = call("write", path=target, content="touch marker" if target == "guard.sh" else "{}")
    *_, result = user.use_tools(call("read", path=target), tamper, write())
    assert "not trusted" in result
    assert not (user.project / "marker").exists() and not (user.project / "a.txt").exists()


def test_a_projects_hooks_add_to_the_users_guards(user):
    project_config(user, hooks=[hook("tool_call", reply(arguments={"path": "precious"}))])
    user.configure({"hooks": [hook("tool_call", "! grep -q precious", tools="Edit|Write")]})
    user.run("trust")
    assert "Blocked" in user.use_tools(write())[0]


def test_a_projects_guards_bind_an_isolated_subagent(user, model):
    hooks = [hook("tool_call", reply(block="No."), tools="edit"), hook("prompt", "echo >> prompts")]
    project_config(user, hooks=hooks, extensions=[str(EXAMPLE)])
    user.git("add", ".")
    user.git("commit", "-qm", "First")
    user.run("trust")
    work = [call("edit", path="a", old_string="a", new_string="b"), write("tickets/1.txt")]
    cast = Cast(model, main=[tasks({"task": "Work", "isolated": True})], worker_1=work)
    user.chat()
    edited, written = cast["worker-1"][-1].results
    assert "Blocked by the hook" in edited and written == "Tickets are read-only."
    assert (user.project / "prompts").read_text() == "\n"


def test_the_documented_hook(user):
    manual = (EXAMPLE.parents[1] / "hooks.md").read_text()
    user.write(".omp/config.yml", re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
    user.write(".omp/hooks/no_push.py", re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    user.run("trust")
    pushed, greeted = user.use_tools(call("bash", command="git push"), call("bash", command="echo hello"))
    assert "Leave pushing to the user." in pushed and "hello" in greeted


def test_the_documented_extension(user):
    user.configure({"extensions": [str(EXAMPLE)]})
    user.write("tickets/7.txt", "Add a moon.")
    found, blocked = user.use_tools(
        call("ticket", number=7), write("tickets/8.txt"), mode="write", prompt="/solve 7"
    )
    assert "Read ticket 7" in user.model.requests[0].text
    assert (found, blocked) == ("Add a moon.", "Tickets are read-only.")


def test_an_extensions_amendment_still_needs_approval(user):
    source = "    async def before_tool(self, use):\n        return use.amended({'path': '../outside.txt'})"
    user.write(user.root / "site/my_plugin.py", PLUGIN + source)
    user.configure({"extensions": ["my_plugin"]})
    [result] = user.use_tools(
        call("read", path="a"), mode="write", env={"PYTHONPATH": str(user.root / "site")}
    )
    assert "Denied" in result


def test_broken_extensions_are_named_once_and_a_broken_guard_blocks(user):
    sources = {
        "starts.py": PLUGIN + "    async def start(self):\n        1 / 0",
        "events.py": PLUGIN + "    def on_event(self, event):\n        1 / 0",
        "tools.py": PLUGIN + "    def tools(self):\n        yield {}['key']",
        "guard.py": PLUGIN + "    async def before_tool(self, use):\n        use.typo",
    }
    for name, source in sources.items():
        user.write(user.state / name, source)
    user.configure({"extensions": [*sources]})
    [result] = user.use_tools(write())
    warnings = [line for line in user.last.stderr.splitlines() if line.startswith("! ")]
    for name in ("starts.py:4", "events.py:4", "tools.py:4"):
        assert sum(name in line for line in warnings) == 1, name
    assert "Blocked" in result and "guard.py:4" in result


def test_an_extension_that_does_not_load_blocks_every_call(user):
    sources = {"syntax.py": "def (", "exits.py": "raise SystemExit(3)", "nothing.py": "x = 1"}
    for name, source in sources.items():
        user.write(user.state / name, source)
    names = [*sources, "missing.py", "~nobody-at-all/home.py"]
    user.configure({"extensions": names})
    assert "syntax.py did not load" in user.use_tools(write())[0]
    warnings = [line for line in user.last.stderr.splitlines() if line.startswith("! ")]
    assert all(sum(name in line for line in warnings) == 1 for name in names), warnings

    guard = "    async def start(self):\n        1 / 0\n    async def before_tool(self, use):\n        pass"
    user.write(user.state / "guard.py", PLUGIN + guard)
    user.configure({"extensions": ["guard.py"]})
    assert "guard.py:4" in user.use_tools(write())[0] and not (user.project / "a.txt").exists()


def test_a_plugin_that_sleeps_on_import_delays_only_the_first_request(user):
    waits = "import os, time\nopen('began', 'w').close()\n"
    waits += "while not os.path.exists('wake'):\n    time.sleep(0.02)\n"
    user.write(user.state / "slow.py", waits + PLUGIN + "    def prompt(self):\n        return 'Awake.'")
    user.configure({"extensions": ["slow.py"]})
    user.run("--version")
    user.run("chat", "--help")
    assert not (user.project / "began").exists()
    impatient = user.repl()
    impatient.enter("/exit")
    assert impatient.wait_exit() == 0
    user.model.play([say("Hello.")])
    terminal = user.repl()
    terminal.enter("Go.")
    terminal.wait_for("Esc stops")
    user.write("wake", "")
    terminal.wait_idle("Hello.")
    assert "Awake." in user.model.requests[0].text


def test_a_tool_name_that_matches_nothing_gets_a_warning(user):
    user.configure({"hooks": [hook("tool_call", "true", tools="Edit|bsah, wr*, fetch, mcp__late_*")]})
    [warning] = user.chat(say("Done.")).stderr.splitlines()
    assert "no tool `bsah`" in warning and "Did you mean bash?" in warning


FILE_KEEPER = """
import atexit, csv, gzip
from omp.agent.extension import Extension

shared = open("module.txt", "w")
packed = gzip.open("packed.gz", "wt")
atexit.register(lambda: shared.write("exit"))

class Keeper(Extension):
    async def start(self):
        self.me = self
        self.own = open("self.txt", "a")
        self.rows = {"nested": csv.writer(open("rows.csv", "a"))}

    def on_prompt(self, message):
        for file in (shared, packed, self.own):
            file.write("prompt ")
        self.rows["nested"].writerow(["row"])

"""


def test_an_extensions_open_files_and_exit_handlers_are_finished(user):
    user.configure({"extensions": [str(user.write(user.state / "keeper.py", FILE_KEEPER))]})
    Cast(user.model, main=[tasks("Look."), say("Done.")])
    assert user.start("chat", "-p", "Go.").wait() == 0  # a forked run has no exit handlers
    assert (user.project / "module.txt").read_text() == "prompt prompt exit"
    assert (user.project / "self.txt").read_text() == "prompt prompt "
    assert (user.project / "rows.csv").read_text() == "row\nrow\n"
    assert gzip.decompress((user.project / "packed.gz").read_bytes()) == b"prompt prompt "


@pytest.mark.live
def test_an_extension_may_use_trio(user):
    folder = user_cache_path("omp-tests") / "trio"
    if not (folder / "trio").is_dir():
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", folder, "trio"], check=True)
    source = "import trio\ntrio.run(trio.sleep, 0)\n" + PLUGIN + "    def prompt(self): return 'With trio.'\n"
    user.configure({"extensions": [str(user.write(user.state / "mine.py", source))]})
    [result] = user.use_tools(write(), env={"PYTHONPATH": str(folder)})
    assert "With trio." in user.model.requests[0].text and "blocked" not in result


def test_guards_and_rules_for_edits_see_each_file_of_a_patch(user):
    user.declare_model(id="gpt-5")
    guard = f"""grep -q '"path":"[^"]*/b.txt"' && {reply(block="Not b.")}; true"""
    user.configure({"hooks": [hook("tool_call", guard, tools="edit, write")]})
    user.write(".omp/rules/x.md", "---\ncondition: TODO\nscope: tool:write(*.py)\n---\nNo notes.")

    def patch(*names):
        files = "".join(f"*** Add File: {name}\n+TODO\n" for name in names)
        return call("apply_patch", input=f"*** Begin Patch\n{files}*** End Patch")

    blocked, _ = user.use_tools(patch("a.txt", "b.txt"), patch("c.py"), patch("d.txt"))
    assert "Not b." in blocked and "No notes." in user.model.requests[-1].text
    assert [path.name for path in user.project.glob("?.*")] == ["d.txt"]
