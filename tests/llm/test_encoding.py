"""Requests have the official types, whichever models wrote the history."""

import json
import re
from itertools import product

import pytest
from msgspec.structs import replace

from omp.llm.abilities import of_hosted
from omp.llm.dialects import WireRequest, new_dialect
from omp.llm.dialects.body import Body
from omp.llm.messages import Image, Text, ToolResult, UserMessage, note
from omp.llm.providers import built_in
from omp.llm.request import Request, ToolSpec
from omp.llm.settings import THINKING
from tests.support import wire
from tests.support.codec import body_of, decode, encode, model_of
from tests.support.sdk_types import check_request
from tests.support.wire import ANTHROPIC, APIS, CHAT, GEMINI, RESPONSES, Turn

TOOLS = [ToolSpec("read", "Read.", {"type": "object", "properties": {"path": {"type": "string"}}})]
PICTURE = Image("cGljdHVyZQ==", "image/png")
SIGNATURE = Turn.signature
every_api = pytest.mark.parametrize("api", APIS)


def history(api):
    """Two rounds that use the same odd ids, with images, an empty result and a note."""
    calls = [("call_1|fc_2", "read", {"path": "a"}), ("x" * 90, "multi.use", {})]
    messages = [note("environment", "Today."), UserMessage((Text("Look."), PICTURE))]
    for _ in range(2):
        messages.append(decode(api, wire.stream(api, Turn(["Reading."], calls, thought="Private."))))
        messages.append(ToolResult(calls[0][0], "read", (Text("a.png"), PICTURE), False))
        messages.append(ToolResult(calls[1][0], "multi.use", (Text(""),), True))
    return [*messages, UserMessage((Text("Go on."),))]


@pytest.mark.parametrize(("writer", "reader"), list(product(APIS, APIS)))
def test_any_model_reads_what_any_model_wrote(writer, reader):
    body = encode(model_of(reader, images=True), history(writer), TOOLS)
    check_request(reader, body)
    text = json.dumps(body)
    assert text.count(PICTURE.data) == 3 and "multi.use" not in text
    if writer != reader:
        assert SIGNATURE not in text and "Private." not in text and "rs_1" not in text
    else:
        assert text.count("Private." if writer == CHAT else SIGNATURE) == 2


@every_api
def test_signatures_stay_with_their_provider_and_model(api):
    for other in ({"id": "other"}, {"provider": "other"}):
        assert not re.search(f"{SIGNATURE}|Private", json.dumps(encode(model_of(api, **other), history(api))))


def test_the_type_check_can_fail():
    for api, key in ((CHAT, "messages"), (RESPONSES, "input"), (ANTHROPIC, "messages"), (GEMINI, "contents")):
        body = encode(model_of(api), history(api), TOOLS)
        body[key][-1]["novel"] = 1
        with pytest.raises((AssertionError, ValueError), match="novel"):
            check_request(api, body)


@every_api
def test_every_thinking_level_is_valid_and_changes_the_request(api):
    for name in ("claude-haiku-4-5", "claude-opus-5-6", "gemini-2.5-pro"):
        bodies = {
            level: encode(model_of(api, id=name, thinking=level), history(api), TOOLS)
            for level in THINKING.choices
        }
        for body in bodies.values():
            check_request(api, body)
        assert len({json.dumps(bodies[level]) for level in ("auto", "off", "low", "high")}) == 4


def test_claude_gets_a_budget_or_an_effort_by_its_age():
    provider = built_in()["anthropic"]
    old, new = (
        encode(replace(provider.model(of_hosted(provider, name)), thinking="high", max_tokens=8000), [])
        for name in ("claude-sonnet-4-5-20250929", "claude-sonnet-4-6")
    )
    assert old["thinking"] == {"type": "enabled", "budget_tokens": 6000}
    assert (new["thinking"]["type"], new["output_config"]) == ("adaptive", {"effort": "high"})


@every_api
def test_a_model_without_vision_gets_a_note(api):
    text = json.dumps(encode(model_of(api), history(api)))
    assert PICTURE.data not in text and text.count("cannot see images") == 3


def test_cache_markers():
    body = encode(model_of(ANTHROPIC), history(ANTHROPIC), TOOLS)
    assert body["cache_control"] == body["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert encode(model_of(RESPONSES), [], TOOLS)["prompt_cache_key"] == "s"
    assert "cache_control" in encode(model_of(CHAT, id="anthropic/claude", compat={"promptCache": True}), [])


def test_responses_replays_items_in_order_with_ids_and_phase():
    items = encode(model_of(RESPONSES), history(RESPONSES))["input"][2:6]
    assert [item["id"] for item in items] == ["rs_1", "msg_1", "fc_0", "fc_1"]
    assert items[0]["summary"] == [{"type": "summary_text", "text": "Private."}]
    assert items[1]["phase"] == "commentary"


def test_gemini_signs_the_first_call_only_and_marks_foreign_ones():
    def signatures(writer):
        parts = encode(model_of(GEMINI), history(writer))["contents"][1]["parts"]
        return [part.get("thoughtSignature") for part in parts]

    assert signatures(GEMINI) == [None, SIGNATURE, None]
    assert signatures(CHAT) == [None, "skip_thought_signature_validator", None]
    answer = decode(GEMINI, wire.stream(GEMINI, Turn(["Hi"], thought="Hm.")))
    parts = encode(model_of(GEMINI), [answer])["contents"][0]["parts"]
    assert parts == [{"text": "Hi"}, {"text": "", "thoughtSignature": SIGNATURE}]


def test_mistral_gets_short_ids_names_and_alternating_roles():
    compat = {"requiresMistralToolIds": True, "requiresToolResultName": True, "alternateRoles": True}
    messages = encode(model_of(CHAT, compat=compat), history(ANTHROPIC))["messages"]
    assert "".join(message["role"][0] for message in messages) == "suattattau"
    results = [message for message in messages if message["role"] == "tool"]
    assert all(
        re.fullmatch("[a-zA-Z0-9]{9}", result["tool_call_id"]) and result["name"] for result in results
    )


@every_api
def test_a_growing_history_is_encoded_once_and_as_if_afresh(api):
    model, messages, encoded = model_of(api), history(api) * 20, []

    class Counting(type(new_dialect(model))):
        def turn(self, turn):
            encoded.extend(turn)
            return super().turn(turn)

    dialect = Counting(model)
    for end in [*range(1, len(messages)), 5, 9]:  # and then shrinks, as at a compaction
        request = Request(model, "", [replace(message) for message in messages[:end]], TOOLS)
        if end < 12:
            assert body_of(dialect.encode(request)) == body_of(new_dialect(model).encode(request))
        else:
            dialect.encode(request, None)
    assert len(encoded) < 5 * len(messages)


@pytest.mark.parametrize("sizes", [[], [1], [3 << 20], [300_000] * 11, [5, 2 << 20, 5, 5]])
def test_a_body_that_is_sent_in_parts_is_the_joined_one_each_time(sizes):
    items = [str(index % 10).encode() * size for index, size in enumerate(sizes)]
    wire = WireRequest("", {}, Body(b"[", items, b"]"))
    assert body_of(wire) == body_of(wire) == b"[" + b",".join(items) + b"]"
