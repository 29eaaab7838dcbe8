"""What a model's server sends."""

import json
import math
import os
import re
from email.utils import formatdate
from unittest.mock import patch

import httpx
import msgspec
from hypothesis import example
from hypothesis import strategies as st
from sseclient import SSEClient

from omp.base import jsonio
from omp.base.text import compact_number
from omp.features.compaction.tokens import stated_window
from omp.llm import discovery, providers
from omp.llm.failures import LONGEST_WAIT_SECONDS, ModelError, classify
from omp.llm.messages import AssistantMessage, Cost, Text, UserMessage
from omp.llm.repairs import repair_for
from omp.llm.request import Request
from omp.llm.sse import FrameBuffer, data_in
from tests.fuzz.inputs import cases, fuzz, may_refuse, mutated, texts
from tests.support import wire
from tests.support.codec import decode, encode, model_of

TURN = wire.Turn(["Hi"], [("a", "read", {"path": "x"})], thought="Hm.")
QUIRKS = {
    "choices": [{"delta": {"reasoning_details": [{"type": "reasoning.text", "text": "Hm.", "index": 0}]}}],
    "usage": {"prompt_tokens": 5, "cost": 0.1},
}
ERRORS = (
    {"error": {"code": 429, "type": "rate_limit_error", "message": "Slow", "metadata": {"raw": "down"}}},
    [{"error": {"message": "Quota", "details": [{"retryDelay": "3s"}]}}],
    {"detail": "maximum context length is 8,192 tokens"},
)
LISTED = {"id": "m", "context_length": 8192}
SERVERS = (
    {
        "/api/tags": {"models": [{"name": "m"}]},
        "/api/ps": {"models": [{"name": "m", "context_length": 4096}]},
        "/api/show": {"capabilities": ["completion"], "parameters": "num_ctx 2048"},
    },
    {"/api/v0/models": {"data": [{"id": "m", "type": "llm", "loaded_context_length": 4096}]}},
    {
        "/v1/models": {"data": [{"id": "m", "owned_by": "llamacpp", "meta": {"n_ctx": 4096}}]},
        "/props": {"default_generation_settings": {"n_ctx": 4096}, "modalities": {"vision": True}},
    },
    {
        "/v1/models": [
            LISTED | {"pricing": {"prompt": "0.1"}, "architecture": {"input_modalities": ["image"]}}
        ]
    },
)


@fuzz(cases({api: [QUIRKS] * (api == wire.CHAT) + wire.events(api, TURN) for api in wire.APIS}), cost=0.25)
@example((wire.CHAT, [{"choices": [{"finish_reason": "stop"}], "usage": {"prompt_tokens": 10**400}}]))
@example((wire.RESPONSES, [{"type": "response.completed", "response": {"usage": {"output_tokens": -1}}}]))
@example((wire.CHAT, [{"choices": [{"finish_reason": "stop"}], "usage": {"cost": -1}}]))
@example((wire.ANTHROPIC, [{"message": {"usage": {"input_tokens": True}}}, {"type": "message_stop"}]))
def test_events_of_the_wrong_shape_give_an_error_or_a_reply_that_can_be_stored_and_sent_back(case):
    api, frames = case
    body = "".join(f"data: {json.dumps(frame)}\n\n" for frame in frames)
    model = model_of(api, price=Cost(1, 2, 3, 4))
    try:
        message = decode(model, body.encode())
    except ModelError:
        return
    assert msgspec.json.decode(msgspec.json.encode(message), type=AssistantMessage) == message
    assert min(msgspec.structs.astuple(message.usage)[:-1]) >= 0 and message.usage.cost.total >= 0
    assert compact_number(message.usage.total_tokens) and encode(model, [UserMessage((Text("Go"),)), message])


@fuzz(
    st.lists(st.sampled_from(["data: a", "data:b", "data", "event: e", ": c", "id: 1", "", ""]), max_size=14),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(1, 30),
)
def test_frames_are_those_that_the_standard_defines(lines, ending, size):
    expected, fields = [], []
    for line in [*lines, ""]:
        if line.startswith("data"):
            fields.append(line[5:].strip())
        elif not line:
            expected, fields = [*expected, "\n".join(fields)], []
    body, buffer = "".join(line + ending for line in [*lines, ""]).encode(), FrameBuffer()
    blocks = [buffer.feed(body[at : at + size]) for at in range(0, len(body), size)]
    found = [data for block in [*blocks, buffer.flush()] for data in data_in(block)]
    assert list(filter(None, found)) == list(filter(None, expected))


@fuzz(
    mutated(*ERRORS).map(json.dumps) | texts("<title>", "<h1>", "maximum context length is ", ",", " tokens"),
    st.sampled_from([200, 302, 400, 401, 413, 429, 500]),
    st.sampled_from(["retry-after", "retry-after-ms", "location"]),
    texts("1", ".", "e", "nan", "inf", "Wed, 21 Oct ", "2015", " 07:28:00 ", "GMT", "+", formatdate(0)),
)
@example("", 429, "retry-after", "Wed, 21 Oct 99999999999999999999 07:28:00 GMT")
def test_any_refusal_becomes_one_short_line_and_a_bounded_wait(body, status, header, value):
    error = classify(body, status, {header: value})
    assert not re.search("[\0-\x1f]", str(error))
    assert len(str(error)) < 500 and 0 <= (error.retry_after or 0) <= LONGEST_WAIT_SECONDS
    assert stated_window(str(error)) >= 0
    model = model_of(wire.CHAT, thinking="high", max_tokens=32_000)
    if repair := repair_for(error, Request(model, "", []), []):
        assert repair.applied_to(model) != model


@fuzz(replies=mutated(*SERVERS))
@example(replies={"/v1/models": [LISTED | {"context_length": -1}]})
@example(replies={"/v1/models": [LISTED | {"pricing": {"prompt": "inf"}}]})
def test_a_listing_gives_usable_models_or_an_error(run, monkeypatch, replies):
    def answer(request):
        return httpx.Response(200, text=json.dumps(replies.get(request.url.path, [])))

    async def listed():
        async with discovery.connected(
            model_of(wire.CHAT, base_url="http://unused.invalid/v1"), None
        ) as link:
            return await discovery.served_models(link, discovery.ANY_SERVER)

    monkeypatch.setattr(
        "omp.base.http.new_client", lambda: httpx.AsyncClient(transport=httpx.MockTransport(answer))
    )
    with may_refuse():
        for facts in run(listed()):
            assert facts.context_window is None or 0 < facts.context_window < 2**63
            assert all(map(math.isfinite, msgspec.structs.astuple(facts.price or Cost())))


@fuzz(mutated({"a": [1, "b", {"c": None}]}), st.booleans())
def test_json_agrees_with_the_standard_library(value, escaped):
    assert jsonio.loads(json.dumps(value, ensure_ascii=escaped)) == value
    line = jsonio.dumps(value)
    assert json.loads(line) == value and len(line.splitlines()) == 1


@fuzz(
    st.sampled_from(["", "http://"]),
    st.sampled_from(["box", "10.0.0.2", "[::1]"]),
    st.integers(1, 65535),
    st.sampled_from(["", "/", "/v1", "/v1/ "]),
)
def test_every_spelling_of_ollamas_address_leads_to_one_place(scheme, host, port, ending):
    with patch.dict(os.environ, OLLAMA_HOST=f"{scheme}{host}:{port}{ending}"):
        assert providers.built_in()["ollama"].base_url == f"http://{host}:{port}/v1"


SSE_LINES = [
    b"data: a",
    b"data:b",
    b"data",
    b"data: \xe2\x80\xa8\xc2\x85",
    b"event: x",
    b": ping",
    b" ",
    b"",
    b"",
    b"",
]


@fuzz(st.lists(st.sampled_from(SSE_LINES), max_size=12), st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_frames_that_are_parsed_together_have_the_data_that_they_have_apart(lines, end):
    block = end.join(lines)
    assert data_in(block) == [event.data for event in SSEClient([block]).events()]
