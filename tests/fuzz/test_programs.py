"""What other programs send: language servers, MCP servers, editors, ripgrep and git."""

import io
import json
import sys
from contextlib import suppress

import pytest
from hypothesis import example
from hypothesis import strategies as st

from omp.agent.frontend import Answer
from omp.base import executables, jsonrpc
from omp.base.project import find_project
from omp.features.files.lines import numbered
from omp.features.lsp.connection import Connection
from omp.features.lsp.rename import _splice
from omp.features.lsp.source import Source
from omp.workspace import trust
from omp.workspace.search import files
from tests.fuzz.inputs import ODD_VALUES, cases, fuzz, may_refuse, mutated, texts
from tests.support import mcp_server
from tests.support.acp_client import AcpClient, Refused
from tests.support.live import SERVERS

SPAN = {"start": {"line": 0, "character": 0}, "end": {"line": 0, "character": 3}}
PLACE = {"uri": "URI", "range": SPAN}
SYMBOL = {"name": "one", "kind": 5, "location": PLACE}
ANSWERS = {
    "hover": {"contents": [{"value": "A number"}]},
    "definition": [PLACE],
    "symbols": [SYMBOL | {"children": [SYMBOL]}],
    "rename": {"changes": {"URI": [{"range": SPAN, "newText": "two"}]}},
}
URIS = ["file://[", "file:///%00", "untitled:a"]
BLOCKS = [
    {"type": "text", "text": "Hi"},
    {"type": "image", "mimeType": "image/png", "data": mcp_server.PIXEL},
    {"type": "resource_link", "uri": "file:///nowhere/a.py#L1:2", "name": "a.py"},
    {"type": "resource", "resource": {"uri": "file:///nowhere/b", "mimeType": "text/plain", "blob": "aGk="}},
]
FIELDS = {
    "count": {"type": "integer", "minimum": 1, "maximum": 5, "default": 2, "title": "Count"},
    "name": {"type": "string", "minLength": 1, "description": "Yours"},
    "size": {"type": "string", "oneOf": [{"const": "s", "title": "Small"}]},
    "tags": {"type": "array", "items": {"enum": ["a", "b"]}},
}
lines = st.lists(texts("a", ":", "1", odd=["é", "😀", "\u2028", "\f"], size=5), min_size=1, max_size=4)


@pytest.fixture
def prepared(user, hindsight):
    toy = [sys.executable, "-S", str(SERVERS / "language-server"), "sound", str(user.root / "pids")]
    servers = {"toy": {"command": toy, "extensions": [".toy"]}}
    user.configure({"lsp": {"servers": servers}, "tools": {"approvalMode": "yolo"}})
    user.write("a.toy", "one\n")
    trust.set_trusted(find_project(user.project), True)


@fuzz(
    sent=st.lists(mutated({"a": "é"}), max_size=3),
    header=st.sampled_from(
        [b"Content-Length: %d", b"content-length:%d\r\nContent-Type: x", b"A: 1\r\nContent-Length: %d"]
    ),
    rubbish=(mutated({"id": 1, "result": None}) | st.sampled_from(ODD_VALUES)).map(
        lambda value: json.dumps(value).encode()
    )
    | st.binary(),
)
def test_framed_messages_arrive_whole_whatever_follows(sent, header, rubbish):
    heard = []
    connection = Connection("toy", lambda method, params: heard.append(params))
    bodies = [*(json.dumps({"method": "m", "params": each}).encode() for each in sent), rubbish]
    stream = b"".join(header % len(body) + b"\r\n\r\n" + body for body in bodies)
    for start in range(0, len(stream), 7):
        connection._on_stdout(stream[start : start + 7])
    assert heard == ([*sent, None] if connection.ended else sent)


@fuzz(lines, st.sampled_from(["\n", "\r\n"]), st.data())
def test_a_servers_edit_changes_exactly_its_range(lines, ending, data):
    number = data.draw(st.integers(0, len(lines) - 1))
    line = lines[number]
    start, end = sorted(data.draw(st.integers(0, len(line))) for _ in range(2))
    units = ({"line": number, "character": len(line[:at].encode("utf-16-le")) // 2} for at in (start, end))
    source = Source(SERVERS, "".join(each + ending for each in lines).encode())
    expected = [*lines[:number], f"{line[:start]}new{line[end:]}", *lines[number + 1 :]]
    with may_refuse():
        splice = _splice(source, {"range": dict(zip(SPAN, units, strict=True)), "newText": "new"})
        assert source.document.spliced([splice]).decode() == "".join(each + ending for each in expected)


@fuzz(case=cases({action: {"result": answer} for action, answer in ANSWERS.items()}, URIS))
@example(case=("definition", {"result": [PLACE | {"uri": "file://["}]}))
def test_any_answer_of_a_language_server_is_used_or_refused(user, use, case):
    action, reply = json.loads(json.dumps(case).replace("URI", (user.project / "a.toy").as_uri()))
    real = jsonrpc.Caller.ask

    async def ask(caller, method, params):
        if method == "initialize":
            return await real(caller, method, params)
        return reply if action != "rename" or "rename" in method else {}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jsonrpc.Caller, "ask", ask)
        use("lsp", {"action": action, "path": "a.toy", "line": 1, "symbol": "one", "new_name": "two"})


@fuzz(
    message=mutated(
        {"jsonrpc": "2.0", "id": 1, "result": {}}, {"jsonrpc": "2.0", "id": 1, "error": {"code": 1}}
    )
)
def test_a_garbled_mcp_answer_still_ends_its_request(run, message):
    from omp.features.mcp.channel import Channel
    from omp.features.mcp.errors import ServerError
    from omp.features.mcp.link import decode

    def answer(request):
        if decoded := decode(json.dumps(message)):
            channel.receive(decoded)
        channel.lose("it ignored the request.")

    channel = Channel("kit", None, seconds=None)
    channel.link.send = answer
    try:
        assert isinstance(run(channel.ask("tools/list", {})), dict)
    except ServerError as error:
        assert "ignored" not in str(error) or "jsonrpc" not in message or json.dumps(message.get("id")) != "1"


@pytest.fixture
def kit(user, prepared):
    mcp_server.declare(user, kit=mcp_server.definition(user.root))


@fuzz(result=mutated({"content": BLOCKS, "structuredContent": {"a": 1}}))
def test_any_mcp_result_is_used_or_refused(kit, submit, use, result):
    submit("/mcp")
    assert "no tool" not in str(use("mcp__kit_reply", result).content)


@fuzz(fields=mutated(*({name: field} for name, field in FIELDS.items())), typed=texts("1", "a", ",", size=2))
@example(fields={"count": {"type": "integer", "minimum": 0.0, "maximum": 2**64 - 1}}, typed="1")
def test_any_form_of_an_mcp_server_is_answered(run, fields, typed):
    from omp.features.mcp.forms import Form

    async def ask(question):
        assert all(isinstance(option.label, str) for option in question.options)
        return next(answers, None)

    answers = iter([Answer("accept"), Answer(text=typed)])
    reply = run(Form(ask).fill("kit", "Tell", {"properties": fields}))
    assert reply == {"action": "cancel"} or reply["content"].keys() <= fields.keys()


@pytest.fixture
def editor(user):
    with AcpClient(user, checked=False) as client:
        client.new()
        yield client


@fuzz(data=st.data())
def test_any_request_of_an_editor_is_answered_or_refused(user, editor, data):
    session = {"sessionId": editor.session}
    requests = {
        "session/prompt": session | {"prompt": BLOCKS},
        "session/set_mode": session | {"modeId": "plan"},
        "session/set_config_option": session | {"configId": "model", "value": "local/scripted"},
        "session/list": {"cwd": str(user.project), "cursor": "0"},
        "session/load": {"sessionId": "unknown", "cwd": str(user.project), "mcpServers": []},
    }
    method = data.draw(st.sampled_from(list(requests)))
    params = data.draw(mutated(requests[method], values=[*ODD_VALUES, *URIS, "/\0"]))
    editor.messages.clear()
    editor.send(id="odd", method=method, params=params)
    with suppress(Refused):
        editor.result("odd")
    del editor._responses["odd"]
    seen, editor.messages = json.dumps(editor.messages), []
    assert "Internal error" not in seen


@pytest.mark.parametrize("program", ["rg", "git"])
@fuzz(
    name=texts("a", ":", "1", "-", " ", odd=["é", "\n", '"', "\\"], size=4).map("{}.txt".format),
    lines=lines,
    cost=3,
)
@example(name="a\nb.txt", lines=["a"])
def test_a_search_reports_the_true_name_number_and_text(tmp_path_factory, run, program, name, lines):
    (folder := tmp_path_factory.mktemp("tree")).joinpath(name).write_text("\r\n".join(lines) + "\r\n")
    found, find = [], executables.find
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            executables, "find", lambda wanted: find(wanted) if wanted in (program, "git") else None
        )
        run(files.search(files.Query("a"), folder, lambda match: not found.append(match)))
        assert run(files.list_files(folder)) == [name]
    expected = [(name, number, line, line.index("a")) for number, line in enumerate(lines, 1) if "a" in line]
    assert [(each.name, each.number, each.line, each.offset) for each in found] == expected


@fuzz(lines, st.sampled_from(["\n", "\r\n"]), st.integers(1, 5), st.integers(1, 5))
def test_a_range_of_lines_is_a_slice(lines, ending, first, limit):
    file = io.BytesIO("".join(line + ending for line in lines).encode())
    rows = [f"{number}:{line}" for number, line in enumerate(lines, 1)][first - 1 :]
    assert numbered(file, first, limit, 10_000, ":") == (rows[:limit], len(rows) > limit)
