"""Three dialects against real llama.cpp and Ollama, with a 1.7B model."""

import asyncio
import json
import os
import signal
from pathlib import Path

import pytest
from msgspec.structs import replace

from omp.api.settings import load_settings
from omp.llm.client import Client
from omp.llm.failures import ModelError
from omp.llm.messages import Text, ToolResult, UserMessage, text_of
from omp.llm.request import Request, ToolSpec
from tests.support.live import ASK_FOR_CODE, installed, model_server, one_at_a_time
from tests.support.servers import site, write_providers
from tests.support.user import eventually
from tests.support.wire import ANTHROPIC, CHAT, RESPONSES

pytestmark = [pytest.mark.live, pytest.mark.timeout(1800)]
WINDOW = 1024
LIVE_APIS = (CHAT, RESPONSES, ANTHROPIC)
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOLS = [ToolSpec("read", "Read a file and return its contents.", SCHEMA)]
ENGINES = {"llama": ("llama.cpp", "LLAMA_CPP_BASE_URL"), "ollama": ("ollama", "OLLAMA_HOST")}


@pytest.fixture(scope="class", params=ENGINES)
def engine(request):
    with model_server("--engine", request.param, "--ctx", str(WINDOW)) as url:
        yield *ENGINES[request.param], url


@pytest.fixture
def converse(user, engine, monkeypatch):
    """Send messages to the discovered model, in a given dialect."""
    (user.state / "models.yml").unlink()
    user.env[engine[1]] = engine[2]
    monkeypatch.setattr("os.environ", user.env)

    async def complete(api, messages, tools=TOOLS, limit=60):
        client = Client(load_settings(user.project))
        try:
            model = replace(await client.catalog.resolve(""), api=api)
            return await client.complete(
                Request(model, "You are helpful.", messages, tools, max_tokens=limit)
            )
        finally:
            await client.close()

    return lambda *arguments, **options: asyncio.run(complete(*arguments, **options))


def said(text):
    return UserMessage((Text(text),))


def prompt_size(reply):
    return reply.usage.total_tokens - reply.usage.output


class TestEngine:
    @pytest.mark.parametrize("api", LIVE_APIS)
    def test_a_call_is_made_and_its_result_read_in_every_dialect(self, converse, api):
        messages = [said(ASK_FOR_CODE)]
        reply = converse(api, messages)
        (call,) = reply.calls
        assert (call.name, call.arguments) == ("read", {"path": "notes.txt"}) and reply.usage.output > 5
        messages += [reply, ToolResult(call.id, "read", (Text("The door code is 4711."),), False)]
        answer = converse(api, messages)
        assert "4711" in text_of(answer.content) and not answer.calls
        assert prompt_size(answer) > prompt_size(reply) + 20

    @pytest.mark.parametrize("api", LIVE_APIS)
    def test_limits_are_noticed(self, converse, api):
        assert converse(api, [said("Write a long essay about rivers.")], (), 16).stop_reason == "length"
        with pytest.raises(ModelError) as caught:
            converse(api, [said("A river is long. " * WINDOW)], (), 16)
        assert caught.value.kind == "overflow"

    def test_discovery_check_and_doctor(self, user, engine):
        provider, variable, url = engine
        write_providers(user, lab={"baseUrl": url, "models": ["smollm2"]})
        rows = json.loads(user.run("models", "list", provider, "--json", env={variable: url}).stdout)
        assert [(row["contextWindow"], row["ready"]) for row in rows] == [(WINDOW, True)]
        assert "tool call made" in user.run("models", "check", provider, env={variable: url}).stdout
        assert f"contextWindow: {WINDOW}" in user.run("doctor", code=1).stdout


@pytest.fixture
def llama_server(user):
    folder = installed("--model", "135M")
    user.env["PATH"] += f"{os.pathsep}{folder / 'llama' / 'bin'}"
    (user.state / "models.yml").unlink()
    with one_at_a_time():
        yield folder / "smollm2-135M-q8_0.gguf"


def test_serve_runs_a_gguf_file_and_stops(user, llama_server):
    process = user.start(
        "models", "serve", llama_server, "--context", "4096", "--", "--threads", "1", "--n-predict", "8"
    )
    eventually(lambda: "is ready at" in process.stderr.readline())
    (result,) = json.loads(user.run("models", "check", "--json", code=None).stdout)
    assert result["model"] == "served/smollm2-135M-q8_0" and result["tokens"] > 0
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 0 and json.loads(user.run("models", "--json").stdout) == []


def test_serve_downloads_a_repository_with_progress(user, llama_server):
    from tests.support.terminal import Terminal
    from tests.support.user import OMP

    weights, commit = Path(llama_server).read_bytes(), "a" * 40
    file = {"type": "file", "path": "tiny-Q8_0.gguf", "size": len(weights), "oid": "b" * 40}
    routes = {
        "/api/models/own/tiny-GGUF/refs": {"branches": [{"name": "main", "targetCommit": commit}]},
        f"/api/models/own/tiny-GGUF/tree/{commit}": [file],
        f"/own/tiny-GGUF/resolve/{commit}/tiny-Q8_0.gguf": weights,
    }
    with site(routes) as hub:
        env = user.env | {"HF_ENDPOINT": hub.url + "/"}
        terminal = Terminal([OMP, "models", "serve", "own/tiny-GGUF", "--context", "512"], user.project, env)
        try:
            terminal.wait_for("served/tiny is ready")
        finally:
            terminal.close()
    assert b"100%" in terminal.raw
