"""Each limit of docs/limits.md holds within a cap on memory and processor time."""

import gzip
import json
import resource

import pytest

from tests.support import mcp_server, wire
from tests.support.acp_client import AcpClient
from tests.support.scripted_model import Reply, call, say, sse

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
MB = 1 << 20


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (400 * MB, 400 * MB))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def sparse(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.truncate(2 << 30)
    return path


def nested(levels):
    return '{"a":' * levels + "1" + "}" * levels


def raw_call(name, arguments):
    function = {"name": name, "arguments": arguments}
    return sse({"choices": [{"delta": {"tool_calls": [{"function": function}]}, "finish_reason": "stop"}]})


def test_standard_input(user):
    with open("/dev/zero") as endless:
        process = user.start("chat", stdin=endless, preexec_fn=capped)
    assert "limit of 16 MB" in process.communicate()[1] and process.returncode == 1


@pytest.mark.parametrize("name", ["config.yml", "models.yml"])
def test_settings_files(user, name):
    path = user.write(user.state / name, BOMB)
    assert "over 200,000 values" in user.chat(code=1, preexec_fn=capped).stderr
    path.write_text("a: " + "[" * MB)
    assert "nest" in user.chat(code=1, preexec_fn=capped).stderr  # a new PyYAML words this itself
    path.write_text("a: " + "[" * 100 + "]" * 100)
    assert "over 100 levels" in user.chat(code=1, preexec_fn=capped).stderr
    sparse(path)
    assert "limit of 4 MB" in user.chat(code=1, preexec_fn=capped).stderr


def test_an_mcp_file(user):
    path = user.write(user.state / "mcp.json", "[" * MB)
    assert "nested too deeply" in user.chat(say("Fine."), preexec_fn=capped).stderr
    sparse(path)
    assert "limit of 4 MB" in user.chat(say("Fine."), preexec_fn=capped).stderr


def test_a_repository_of_huge_and_endless_files_still_opens(user):
    names = ["AGENTS.md", ".omp/skills/a/SKILL.md", ".omp/rules/b.md", ".omp/agents/c.md", ".mcp.json"]
    names.append(".omp/commands/d.md")
    for name in names:
        sparse(user.project / name)
    (user.project / "CLAUDE.md").symlink_to("/dev/zero")
    done = user.chat(say("Fine."), preexec_fn=capped)
    assert done.stdout == "Fine.\n" and all(name in done.stderr for name in names)


def test_instruction_imports(user):
    for number in range(60):
        user.write(f"{number}.md" if number else "AGENTS.md", f"Rule {number}. @{number + 1}.md @AGENTS.md")
    user.chat(say("Fine."), preexec_fn=capped)
    assert user.model.requests[0].text.count("<instructions ") == 50


def test_imports(user):
    user.configure({"memory": {"backend": "local"}})
    huge, deep = sparse(user.root / "huge.jsonl"), user.write("deep.jsonl", "[" * MB)
    long_line = user.write("long.jsonl.gz", gzip.compress(bytes(MB)) * 1000)
    for group, path, words in [
        ("memory", huge, "larger than the limit"),
        ("memory", deep, "over 200 levels"),
        ("sessions", huge, "limit of 1 GB"),
        ("sessions", long_line, "limit of 64 MB"),
        ("sessions", deep, "no session header"),
    ]:
        assert words in user.run(group, "import", path, code=1, preexec_fn=capped).stderr


def test_one_event(user, model):
    for megabytes, code in ((40, 0), (1000, 1)):
        start, end = sse(
            {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}], "x": "*"}
        ).body.split(b"*")
        parts = [start, *[b"x" * MB] * megabytes, end]
        model.answer = lambda request, parts=parts: (Reply(), parts)
        done = user.chat(code=code, preexec_fn=capped)
        assert "over 64 MB" in done.stderr if code else done.stdout == "Hi\n"


def test_tool_calls(user):
    user.write("a.txt", "hello\n")
    user.write("full.txt", b"first\n" + (b"x" * 63 + b"\n") * (32 * MB // 64 - 1))
    sparse(user.project / "huge.txt")
    expectations = [
        (raw_call("read", f'{{"path": "a.txt", "extra": {nested(199)}}}'), "hello"),
        (raw_call("read", nested(201)), "over 200 levels"),
        (raw_call("read", nested(700)), "over 200 levels"),
        (raw_call("read", nested(100_000)), "over 200 levels"),
        (call("edit", path="full.txt", old_string="first", new_string="top"), "Changed full.txt"),
        (call("edit", path="huge.txt", old_string="a", new_string="b"), "limit of 32 MB"),
        (call("bash", command="echo fits #".ljust(128_000, "x")), "fits"),
        (call("bash", command="#" * 128_001), "128,000 bytes at most"),
        (call("bash", command="seq 1000000"), "1000000"),
    ]
    user.declare_model(contextWindow=1_000_000)
    results = user.use_tools(*(reply for reply, _ in expectations), preexec_fn=capped)
    for (_, words), result in zip(expectations, results, strict=True):
        assert words in result and len(result) < 51_000


def test_a_command_too_long_or_too_deep_to_judge_asks(user):
    user.configure({"sandbox": {"enabled": False}})
    commands = ["echo a" + " a" * 9997, "echo a" + " a" * 9998, "echo " + "$(" * 6000 + ")" * 6000]
    commands.append("(" * 9000 + "touch a" + ")" * 9000)
    passed, *asked = user.use_tools(
        *(call("bash", command=c) for c in commands), mode="write", preexec_fn=capped
    )
    assert passed.startswith("a a") and all("approv" in result for result in asked)


def test_replies_that_are_cut_inside_a_call(user):
    cut = wire.reply(wire.CHAT, calls=[("a", "read", {"path": "a"})], cut=True)
    assert "length limit" in user.chat(*[cut] * 9, code=1, preexec_fn=capped).stderr
    assert len(user.model.requests) == 3


def test_an_mcp_message(user):
    mcp_server.declare(user, kit=mcp_server.definition(user.root))
    patient = {"OMP_MCP_STARTUP_WAIT_SECONDS": "40"}
    calls = (call("mcp__kit_huge", megabytes=size) for size in (31, 33))
    fits, refused = user.use_tools(*calls, env=patient, preexec_fn=capped)
    assert fits.startswith("xxx") and "limit of 32 MB" in refused


def test_an_editors_message(user):
    with AcpClient(user, checked=False, preexec_fn=capped) as editor:
        for _ in range(500):
            editor.write(b"x" * MB)
        editor.write(f'\n{{"id": 1, "method": "initialize", "params": {nested(700)}}}\n'.encode())
        editor.initialize()
        assert all(words in json.dumps(editor.messages) for words in ("32 MB", "over 200 levels"))
