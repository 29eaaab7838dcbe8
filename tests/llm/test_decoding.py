"""Streams become messages, however they are cut up, and broken streams become the right errors."""

import json
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omp.llm.failures import ModelError, classify
from omp.llm.messages import Cost, RedactedThinking, Text, Thinking, text_of
from omp.llm.sse import Wiretap
from tests.support import sdk_types, wire
from tests.support.codec import decode, encode, model_of
from tests.support.scripted_model import sse
from tests.support.wire import ANTHROPIC, APIS, CHAT, GEMINI, RESPONSES, Turn

STREAMS = Path(__file__).parent.parent / "streams"
CAPTURED_APIS = {"chat": CHAT, "responses": RESPONSES, "messages": ANTHROPIC}
CALLS = [("a", "read", {"path": "é.txt"}), ("b", "grep", {})]
FULL = Turn(["a\u2028b", "\u0085c ", "😀"], CALLS, thought="Hm.")
every_api = pytest.mark.parametrize("api", APIS)


def calls_of(message):
    return [(call.id, call.name, call.arguments) for call in message.calls]


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def chat(*frames):
    return decode(CHAT, sse(*frames).body)


@every_api
def test_scripted_replies_have_the_official_types(api):
    for turn in (FULL, Turn(["Hi"], thought="Hm.", cut=True)):
        for event in wire.events(api, turn):
            sdk_types.check_event(api, event)


@every_api
def test_reasoning_text_calls_and_exact_usage(api):
    message = decode(model_of(api, price=Cost(10, 100, 1)), wire.stream(api, FULL))
    assert message.content[0].thinking == "Hm."
    assert text_of(message.content) == "a\u2028b\u0085c 😀"
    assert (calls_of(message), message.stop_reason) == (CALLS, "toolUse")
    usage = message.usage
    assert (usage.input, usage.cache_read, usage.output, usage.total_tokens) == (70, 30, 12, 112)
    assert usage.cost.total == pytest.approx((700 + 30 + 1200) / 1e6)


@every_api
@settings(max_examples=40)
@given(
    texts=st.lists(st.text(min_size=1), min_size=1, max_size=3),
    ending=st.sampled_from([b"\n", b"\r\n", b"\r"]),
    places=st.lists(st.floats(0, 1), max_size=40),
)
def test_any_split_of_the_bytes_decodes_alike(api, texts, ending, places):
    plain = wire.stream(api, Turn(["x", *texts], CALLS, thought="Hm."))
    body = b"\xef\xbb\xbf" + plain.replace(b"\n\n", b"\n\n: alive\n\n").replace(b"\n", ending)
    cuts = [0, *sorted(int(place * len(body)) for place in places), len(body)]
    deltas, taps = [], [Wiretap(), Wiretap()]
    split = decode(api, *(body[a:b] for a, b in pairwise(cuts)), on_delta=deltas.append, tap=taps[0])
    whole = decode(api, plain, tap=taps[1])
    assert (split.content, split.usage, split.stop_reason) == (whole.content, whole.usage, whole.stop_reason)
    assert "".join(delta.text for delta in deltas if delta.kind == "text") == "x" + "".join(texts)
    seen, expected = ([(f.event, f.data) for f in tap.latest() if f.data] for tap in taps)
    assert seen == expected


@every_api
@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_one_byte_at_a_time(api, ending):
    body = wire.stream(api, FULL).replace(b"\n", ending)
    assert decode(api, *(bytes([byte]) for byte in body)).content == decode(api, body).content


@every_api
def test_no_cut_stream_passes_for_less_than_the_whole_reply(api):
    body = wire.stream(api, FULL)
    whole, refused = decode(api, body), 0
    for end in range(0, len(body), 7):
        try:
            assert decode(api, body[:end]).content == whole.content
        except ModelError as error:
            assert error.retryable
            refused += 1
    assert refused > len(body) / 7 * 0.8


@every_api
def test_the_length_limit_is_told(api):
    assert decode(api, wire.stream(api, Turn(thought="Hm.", cut=True))).stop_reason == "length"


@every_api
def test_a_lone_surrogate_in_a_delta(api):
    assert text_of(decode(api, wire.stream(api, Turn(["a\ud83d", "b"]))).content) == "a\ufffdb"


@every_api
def test_unknown_events_and_fields_are_ignored(api):
    frames = [frame | {"novel": [1]} for frame in wire.events(api, FULL)]
    frames.insert(1, {"type": "something.new", "delta": {"a": 1}})
    assert decode(api, wire.encoded(api, frames)).content == decode(api, wire.stream(api, FULL)).content


def damaged(value):
    """Every copy of a JSON value with one thing inside it of another type."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        for other in (None, "x", 3, [None], {"a": None}, *damaged(value[key])):
            copy = value.copy()
            copy[key] = other
            yield copy


@every_api
def test_a_damaged_frame_is_an_error_or_harmless(api):
    frames, outcomes = wire.events(api, Turn(["Hi"], CALLS[:1], thought="Hm.")), set()
    for index, frame in enumerate(frames):
        for other in damaged(frame):
            body = wire.encoded(GEMINI, [*frames[:index], other, *frames[index + 1 :]])
            try:
                encode(model_of(api), [decode(api, body)])
                outcomes.add("harmless")
            except ModelError:
                outcomes.add("error")
    assert outcomes == {"harmless", "error"}


@pytest.mark.parametrize("path", sorted(STREAMS.glob("*/*.sse")), ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_streams_captured_from_real_servers(path):
    dialect, _, case = path.stem.partition("-")
    asked = json.loads(path.with_suffix(".meta.json").read_text())["request"]
    limit = asked.get("max_output_tokens") or asked.get("max_tokens")
    message = decode(model_of(CAPTURED_APIS[dialect], max_tokens=limit), path.read_bytes())
    assert message.usage.total_tokens > message.usage.output > 0
    runnable = [call for call in message.calls if not call.malformed]
    assert len(runnable) == {"tool": 1, "parallel": 2}.get(case, 0)
    assert all(call.name == "read" and call.arguments["path"] for call in runnable)
    if case in ("length", "cut-call"):
        assert message.stop_reason == "length"
    elif not runnable:
        assert text_of(message.content)


def test_calls_that_share_an_index_or_have_no_id():
    def piece(arguments, **fields):
        return chunk(
            tool_calls=[{"index": 0, **fields, "function": {"name": "read", "arguments": arguments}}]
        )

    message = chat(piece('{"a":1}', id="x"), piece({"a": 2}, id="y"), piece('{"a":', id="z"), chunk("stop"))
    assert calls_of(message)[:2] == [("x", "read", {"a": 1}), ("y", "read", {"a": 2})]
    assert message.stop_reason == "toolUse" and "invalid JSON" in message.calls[2].malformed
    first, second = chat(piece('{"a":'), piece("1}"), piece('{"a":2}'), "[DONE]").calls
    assert (first.arguments, second.arguments) == ({"a": 1}, {"a": 2}) and first.id != second.id


@given(st.lists(st.integers(0, 40), max_size=8))
def test_think_tags_in_any_pieces(cuts):
    text = "\n<think>a < b</think>Use <think> tags."
    message = chat(*(chunk(content=text[a:b]) for a, b in pairwise([0, *sorted(cuts), 99])), "[DONE]")
    assert message.content == (Thinking("a < b", "<think>"), Text("Use <think> tags."))


def test_text_that_only_looks_like_a_tag_is_kept():
    assert chat(chunk(content="<th"), "[DONE]").content == (Text("<th"),)
    assert chat(chunk(content="\n"), chunk(content="<b>"), "[DONE]").content == (Text("\n<b>"),)


def test_quirks_of_compatible_servers():
    mistral = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]},
        {"type": "text", "text": "Hi"},
    ]
    assert chat(chunk("stop", content=mistral)).content == (Thinking("Hm.", "chunk:"), Text("Hi"))
    counts = {"prompt_tokens": 10, "completion_tokens": 2, "prompt_cache_hit_tokens": 4, "cost": 0.5}
    for last in ({"usage": counts}, {"x_groq": {"usage": counts}}):
        usage = chat(chunk("stop", content="Hi"), last).usage
        assert (usage.input, usage.cache_read, usage.output, usage.cost.total) == (6, 4, 2, 0.5)


def test_openrouter_gets_its_reasoning_details_back_whole():
    detail = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "abc", "index": 1}
    message = chat(
        chunk(reasoning="a", reasoning_details=[detail | {"text": "a"}]),
        chunk(reasoning="b", reasoning_details=[detail | {"text": "b"}, detail | {"signature": "sig"}]),
        chunk("stop", content="Hi", reasoning_details=[sealed]),
    )
    replayed = encode(model_of(CHAT), [message])["messages"][-1]["reasoning_details"]
    assert replayed == [detail | {"text": "ab", "signature": "sig"}, sealed]


def test_redacted_and_wordless_thinking_go_back_to_anthropic():
    blocks = [
        {"type": "redacted_thinking", "data": "xyz"},
        {"type": "thinking", "thinking": "", "signature": "s"},
    ]
    blocks.append({"type": "text", "text": "Hi"})
    frames = [{"type": "content_block_start", "index": i, "content_block": b} for i, b in enumerate(blocks)]
    message = decode(ANTHROPIC, wire.encoded(ANTHROPIC, [*frames, {"type": "message_stop"}]))
    assert message.content[0] == RedactedThinking("xyz")
    assert encode(model_of(ANTHROPIC), [message])["messages"][0]["content"] == blocks


@pytest.mark.parametrize(
    ("api", "frame", "kind"),
    [
        (CHAT, {"error": {"message": "upstream", "code": 502}}, "transient"),
        (CHAT, chunk("content_filter"), "policy"),
        (RESPONSES, {"type": "error", "code": "rate_limit_exceeded", "message": "slow"}, "throttled"),
        (
            RESPONSES,
            {"type": "response.failed", "response": {"error": {"code": "insufficient_quota"}}},
            "quota",
        ),
        (ANTHROPIC, {"type": "error", "error": {"type": "overloaded_error"}}, "transient"),
        (ANTHROPIC, {"type": "error", "error": {"type": "invalid_request_error"}}, "fatal"),
        (ANTHROPIC, {"type": "message_delta", "delta": {"stop_reason": "refusal"}}, "policy"),
        (GEMINI, {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, "bad_call"),
        (GEMINI, {"candidates": [{"finishReason": "SAFETY"}]}, "policy"),
        (GEMINI, {"promptFeedback": {"blockReason": "OTHER"}}, "policy"),
        (GEMINI, [{"error": {"code": 429, "message": "slow"}}], "throttled"),
    ],
)
def test_errors_in_mid_stream(api, frame, kind):
    with pytest.raises(ModelError) as caught:
        decode(api, wire.encoded(api, [*wire.events(api, FULL)[:3], frame]))
    assert caught.value.kind == kind


@every_api
def test_an_error_body_in_place_of_a_frame(api):
    begun = wire.encoded(api, wire.events(api, FULL)[:2], done=False)
    with pytest.raises(ModelError, match="too busy"):
        decode(api, begun, b'{\n  "error": {"code": 503, "message": "too busy"}\n}\n')


def gemini_limit(quota_id):
    details = [{"violations": [{"quotaId": quota_id}]}, {"retryDelay": "26s"}]
    return {"message": "You exceeded your current quota, check your plan and billing.", "details": details}


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (
            429,
            {"code": "rate_limit_exceeded", "message": "maximum context length of tokens per min"},
            "throttled",
        ),
        (429, {"code": "insufficient_quota"}, "quota"),
        (429, gemini_limit("GenerateRequestsPerMinutePerProject"), "throttled"),
        (429, gemini_limit("GenerateRequestsPerDayPerProject"), "quota"),
        (400, {"message": "Your credit balance is too low"}, "quota"),
        (402, {"message": "Pay"}, "quota"),
        (400, {"details": [{"reason": "API_KEY_INVALID"}]}, "auth"),
        (400, {"message": "prompt is too long: 9 tokens > 8 maximum"}, "overflow"),
        (
            400,
            {"message": "The input token count (9) exceeds the maximum number of tokens allowed"},
            "overflow",
        ),
        (413, {"type": "request_too_large"}, "overflow"),
        (400, {"code": "tool_use_failed"}, "bad_call"),
        (529, {"type": "overloaded_error"}, "transient"),
        (404, "no such model", "fatal"),
    ],
)
def test_quota_throttling_and_the_other_kinds(status, error, kind):
    assert classify(json.dumps({"error": error}), status).kind == kind


def test_captured_overflows():
    bodies = [path.read_text() for path in STREAMS.glob("llama.cpp/*-overflow.json")]
    assert [classify(body, 400).kind for body in bodies] == ["overflow"] * 3


def test_how_long_to_wait():
    def wait(headers, body=""):
        return classify(body, 429, headers).retry_after

    assert wait({"retry-after-ms": "1500", "retry-after": "9"}) == 1.5
    assert wait({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}) == 0
    assert wait({}, json.dumps({"error": gemini_limit("PerMinute")})) == 26
    assert [wait({"retry-after": text}) for text in ("soon", "nan", "inf")] == [None, 0, 86_400]
