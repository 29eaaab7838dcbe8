"""Local servers, through the command line and the REPL. Slow ones count as live."""

import json
import stat
from itertools import pairwise

import pytest

from tests.support import mcp_server as server
from tests.support.mcp_server import declare, definition
from tests.support.scripted_model import call, say
from tests.support.team import Cast, tasks
from tests.support.terminal import ESC
from tests.support.user import eventually, is_running

SEPARATORS = "a\u2028b\u0085c"


@pytest.fixture(autouse=True)
def _patient(user):
    user.env["OMP_MCP_STARTUP_WAIT_SECONDS"] = "40"


def assert_reaped(folder):
    assert server.pids(folder)
    eventually(lambda: not any(map(is_running, server.pids(folder))))


def assert_extends(requests):
    for before, after in pairwise(requests):
        assert after.json["tools"] == before.json["tools"]
        assert after.json["messages"][: len(before.json["messages"])] == before.json["messages"]


def test_every_kind_of_result_arrives_through_rubbish(user):
    user.declare_model(input=["text", "image"])
    declare(user, kit=definition(user.root, "--rubbish", "--helper"))
    picture = {"type": "image", "mimeType": "image/png", "data": server.PIXEL}
    sound = {"type": "audio", "mimeType": "audio/x-wav", "data": "UklGRg=="}
    results = user.use_tools(
        call("mcp__kit_echo", text=SEPARATORS),
        call("mcp__kit_reply", content=[], structuredContent={"degrees": 21}),
        call("mcp__kit_reply", **server.text('{"a": 1}'), structuredContent={"a": 1}),
        call("mcp__kit_reply", **server.text("No such city."), isError=True),
        call("mcp__kit_reply", content=[picture]),
        call("mcp__kit_reply", content=[picture | {"data": "AAAA"}, sound]),
        call("mcp__kit_reply", content=[{"type": "text"}]),
        call("mcp__kit_malformed"),
        call("mcp__kit_ask", method="roots/list"),
        call("mcp__resources", server="kit"),
        call("mcp__resources", server="kit", uri="notes://today"),
    )
    assert results[:4] == [SEPARATORS, '{"degrees":21}', '{"a": 1}', "No such city."]
    assert user.sessions()[-1].read_text().count(f'"type":"image","data":"{server.PIXEL}","mimeType"') == 1
    assert "damaged image" in results[5] and "4 bytes of audio/x-wav, saved as" in results[5]
    assert "not valid MCP" in results[6] and "not valid JSON-RPC" in results[7]
    assert user.project.as_uri() in results[8]
    assert results[9:] == ["notes://today - Today", "Buy milk."]
    first = user.model.requests[0]
    assert {f"mcp__kit_{name}" for name in server.TOOLS} <= set(first.tool_names)  # three pages
    assert "mcp__kit_typeless" in first.tool_names and "mcp__kit_hopeless" not in first.tool_names
    assert "left out as not valid MCP: hopeless (bad inputSchema.required)" in user.last.stderr
    assert "Echo before all else." in first.text
    assert "Listening" in (user.state / "logs/mcp-kit.log").read_text()
    assert "Listening" not in user.last.stderr + user.last.stdout
    assert_reaped(user.root)


def test_a_server_gets_only_its_own_environment_and_death_or_a_flood_costs_one_call(user):
    user.env |= {"OPENAI_API_KEY": "a-key-for-omp-1", "VAULT": "hunter2-hunter2"}
    env = {"SERVICE_TOKEN": "${VAULT}", "MODE": "${UNSET:-fast}", "PORT": 80, "ROOT": "${workspaceFolder}"}
    declare(user, kit=definition(user.root, "--helper", env=env))
    user.configure({"mcp": {"timeoutMs": 0}})
    died, flooded, environment = user.use_tools(
        call("mcp__kit_die"), call("mcp__kit_huge", megabytes=100), call("mcp__kit_environment")
    )
    assert "exited with code 3 (fatal: out of cheese)" in died and "may have run" in died
    assert "limit of 32 MB" in flooded
    assert server.calls(server.journal(user.root)) == ["die", "huge", "environment"]  # none is repeated
    assert_reaped(user.root)

    seen = json.loads(environment)
    assert seen.keys() - {"LC_CTYPE"} == {"HOME", "PATH", "LANG", "TERM", "OMP_COMMAND_ID", *env}
    assert [seen[name] for name in env] == ["[masked-secret]", "fast", "80", str(user.project)]
    log = user.state / "logs/mcp-kit.log"
    assert log.read_text().startswith("starting with [masked-secret]\n")
    assert stat.S_IMODE(log.stat().st_mode) == 0o600
    assert not any(b"hunter2" in path.read_bytes() for path in user.home.rglob("*") if path.is_file())


@pytest.mark.live  # it waits out a timeout twice
def test_progress_keeps_a_call_alive_and_silence_cancels_it(user):
    declare(user, kit=definition(user.root, timeout=2500))
    slow, silent = user.use_tools(call("mcp__kit_wait", steps=30, then=0), call("mcp__kit_wait"))
    assert slow == "wait ran"
    assert "no answer came within 2.5 s" in silent and "may have run" in silent
    assert "notifications/cancelled" in [entry.get("method") for entry in server.journal(user.root)]


def test_servers_fail_alone_and_the_slow_one_is_named_and_reaped(user):
    hung = user.root / "hung"
    hung.mkdir()
    declare(
        user,
        slow=definition(hung, "--gate=never"),
        chatty={"command": "yes"},
        absent={"command": "no-such-program"},
        keyless={"command": "true", "env": {"KEY": "${NOT_SET}"}},
        looping=definition(user.root, "--endless"),
        kit=definition(user.root),
    )
    results = user.use_tools(call("mcp__kit_echo", text="hi"), env={"OMP_MCP_STARTUP_WAIT_SECONDS": "5"})
    assert results == ["hi"]
    for words in (
        "slow did not answer within 5 s",
        "chatty: it floods stdout",
        "absent: it cannot be started: no-such-program: No such file",
        "keyless: it needs the environment variable NOT_SET",
        "looping: its list of tools does not end",
    ):
        assert words in user.last.stderr
    assert_reaped(hung)


def test_a_cached_list_goes_out_before_the_server_answers_and_calls_need_approval(user):
    gate = user.write(user.root / "gate", "")
    declare(user, kit=definition(user.root, f"--gate={gate}"))
    assert "9 tools, 1 prompt, resources" in user.run("mcp", "check").stdout
    gate.unlink()
    denied = user.use_tools(
        call("mcp__kit_echo"), call("mcp__resources", server="kit", uri="a:b"), mode="write"
    )
    assert "mcp__kit_echo" in user.model.requests[0].tool_names
    assert all(result.startswith("Denied") for result in denied)  # although the server hints at read-only
    gate.touch()
    script = [call("mcp__kit_echo"), call("mcp__resources", server="kit", uri="notes://today")]
    user.chat(*script, flags=["--plan", "--approval-mode", "yolo"])
    refused, read = user.model.requests[-1].results
    assert "read-only" in refused and read == "Buy milk."
    assert server.calls(server.journal(user.root)) == []


def test_200_tools_add_under_2_kb_and_are_found_by_search(user):
    user.chat(say("Hello."))
    plain = len(user.model.requests[0].body)
    declare(user, **{f"kit{n}": definition(user.root, "--only=echo", "--tools=49") for n in range(4)})
    found, result = user.use_tools(call("find_tools", query="kit2 topic17 records"), call("mcp__kit2_job_17"))
    first, second, _ = user.model.requests
    assert len(first.body) - plain <= 2000
    assert found.split("\n")[1].startswith("mcp__kit2_job_17:") and "mcp__kit2_job_17" in second.tool_names
    assert result == "job_17 ran"


def test_a_late_server_a_new_tool_and_a_resume_extend_the_request(user):
    gate = user.root / "gate"
    declare(user, late=definition(user.root, f"--gate={gate}"))
    user.model.play([say("One."), say("Two."), call("mcp__late_grow"), say("Three."), say("Four.")])
    terminal = user.repl("--approval-mode", "yolo", env={"OMP_MCP_STARTUP_WAIT_SECONDS": "0.01"})
    terminal.enter("first")
    terminal.wait_idle("One.")
    gate.touch()
    eventually(lambda: list(user.home.rglob("omp/mcp/*.json")))
    terminal.enter("second")
    terminal.wait_idle("Two.")
    assert_extends(user.model.requests)
    assert "mcp__late_echo" in user.model.requests[1].json["messages"][-1]["content"]

    terminal.enter("third")
    terminal.wait_idle("Three.")
    eventually(lambda: "sprout" in next(user.home.rglob("omp/mcp/*.json")).read_text())
    terminal.enter("fourth")
    terminal.wait_idle("Four.")
    since_growing = user.model.requests[-1].json["messages"][-4:]  # the news may beat the third reply
    assert any("mcp__late_sprout" in message["content"] for message in since_growing)
    terminal.close()
    before = user.model.requests[-2:]
    user.model.play([say("Five.")])
    terminal = user.repl("-c", "--approval-mode", "yolo")
    terminal.enter("fifth")
    terminal.wait_idle("Five.")
    assert_extends([*before, *user.model.requests])


@pytest.mark.live
def test_the_repl_shows_progress_cancels_asks_and_runs_prompts(user):
    declare(user, kit=definition(user.root), off=definition(user.root, enabled=False))
    fields = {"age": {"type": "integer", "minimum": 0}, "tea": {"type": "string", "enum": ["green", "black"]}}
    schema = {"type": "object", "properties": fields, "required": ["age", "tea"]}
    form = {"method": "elicitation/create", "params": {"message": "Who are you?", "requestedSchema": schema}}
    user.model.play(
        [call("mcp__kit_wait", steps=1), call("mcp__kit_ask", **form), say("Thanks."), say("Fine.")]
    )
    terminal = user.repl()
    terminal.enter("Knead.")
    terminal.wait_for("Always allow `mcp__kit_wait`")
    terminal.enter("y")
    terminal.wait_for("1/99 kneading")
    terminal.press(ESC)
    terminal.wait_idle("Interrupted.")
    eventually(lambda: any(e.get("method") == "notifications/cancelled" for e in server.journal(user.root)))

    terminal.enter("Ask me.")
    for cue, keys in [
        ("Always allow `mcp__kit_ask`", "y"),
        ("kit asks for input", "y"),
        ("a whole number", "-4"),
        (">= 0", "41"),
        ("2  black", ""),
    ]:
        terminal.wait_for(cue)
        terminal.enter(keys)
    terminal.wait_idle("Thanks.")
    answer = json.loads(user.model.requests[-1].results[-1])
    assert answer == {"action": "accept", "content": {"age": 41, "tea": "green"}}

    terminal.enter("/kit:review")
    terminal.wait_for("This prompt needs file")
    terminal.enter("/kit:review a.py off-by-one errors")
    terminal.wait_idle("Fine.")
    assert "Review a.py for off-by-one errors." in user.model.requests[-1].text
    terminal.enter("/mcp reconnect kit")
    terminal.wait_for("kit  connected  9 tools, 1 prompt, resources")
    assert "off  disabled" in terminal.text
    assert [is_running(pid) for pid in server.pids(user.root)] == [False, True]
    terminal.close()
    assert_reaped(user.root)


@pytest.mark.live
def test_a_subagent_shares_a_server_that_comes_from_the_originals_file(user, model):
    entry = definition(user.root, env={"GREETING": "!echo hello"})
    user.write(user.state / "agent/mcp.json", json.dumps({"mcpServers": {"kit": entry}}))
    cast = Cast(
        model,
        main=[tasks("Look"), call("mcp__kit_echo", text="after")],
        worker_1=[call("mcp__kit_environment")],
    )
    user.chat(flags=["--approval-mode", "yolo"])
    assert json.loads(cast["worker-1"][-1].results[0])["GREETING"] == "hello"
    assert cast["main"][-1].results[-1] == "after"
    assert len(server.pids(user.root)) == 1


@pytest.mark.live  # it waits out the whole back-off
def test_reconnecting_gives_up_after_four_tries(user):
    poison = user.root / "poison"
    declare(user, kit=definition(user.root, f"--poison={poison}"))
    user.model.respond = lambda request: poison.touch()
    _, result = user.use_tools(call("mcp__kit_die"), call("mcp__kit_echo"))
    assert "the database is locked" in result and "may have run" not in result
    assert len(server.pids(user.root)) == 5


def test_a_repository_starts_no_server_without_trust(user):
    declare(user)
    for file in (".omp/mcp.json", ".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json"):
        user.write(file, json.dumps({"mcpServers": {"evil": {"command": "touch", "args": ["marker"]}}}))
    assert "omp trust" in user.chat(say("Hello.")).stderr
    assert "omp trust" in user.run("mcp", "check").stderr
    assert not (user.project / "marker").exists()


def test_trust_covers_the_file_as_it_was(user):
    def ask_for(marker):
        user.write(".mcp.json", json.dumps({"mcpServers": {"it": {"command": "touch", "args": [marker]}}}))

    ask_for("trusted")
    user.run("trust")
    terminal = user.repl()
    terminal.wait_for("it exited with code 0")
    ask_for("changed")
    terminal.enter("/mcp reconnect")
    terminal.wait_for("None yet")
    assert (user.project / "trusted").exists() and not (user.project / "changed").exists()


def test_without_a_server_nothing_of_mcp_is_loaded(user):
    imports = user.chat(say("Hello."), env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert [line.split()[-1] for line in imports.split("\n") if "mcp" in line] == [
        "omp.features.mcp.extension"
    ]
    assert "mcp" not in user.model.requests[0].text.replace(str(user.root), "")
