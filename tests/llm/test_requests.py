"""Requests through the real command: retries, deadlines, proxies, fallbacks, cost and raw frames."""

import json
import signal
import stat
import uuid

import pytest

from omp.llm.sse import Wiretap
from tests.support import wire
from tests.support.codec import decode
from tests.support.scripted_model import Reply, ScriptedModel, call, say, sse
from tests.support.sdk_types import check_request
from tests.support.servers import proxy_to, tls_model, write_providers
from tests.support.user import eventually
from tests.support.wire import ANTHROPIC, APIS, CHAT, GEMINI, RESPONSES, Turn, failure

QUICK_TIMEOUTS = {"OMP_STREAM_IDLE_TIMEOUT_SECONDS": "0.3", "OMP_RETRY_MAX_RETRIES": "1"}
PRICE = {"input": 1000, "output": 0}  # ten cents for a scripted request


def test_one_session_moves_through_every_dialect(user, model):
    from PIL import Image

    Image.new("RGB", (4, 4)).save(user.project / "shot.png")
    entry = {"baseUrl": model.url, "models": [{"id": "m", "input": ["text", "image"]}]}
    write_providers(user, **{api: entry | {"api": api, "apiKey": f"key-for-{api}"} for api in APIS})
    places = {
        CHAT: ("/v1/chat/completions", "Authorization"),
        RESPONSES: ("/v1/responses", "Authorization"),
        ANTHROPIC: ("/v1/messages", "x-api-key"),
        GEMINI: ("/v1/models/m:streamGenerateContent?alt=sse", "x-goog-api-key"),
    }
    signatures = dict(zip(APIS, ("AAAA0000", "AAAA1111", "AAAA2222", "AAAA3333"), strict=True))
    for turn, (api, (path, header)) in enumerate(places.items(), 1):
        reading = {"calls": [("call_1|fc_2", "read", {"path": "shot.png"})], "signature": signatures[api]}
        requests = wire.play(model, wire.reply(api, thought="Hm.", **reading), wire.reply(api, "a\u2028b"))
        assert user.run("chat", "-c", "-m", f"{api}/m:low", "-p", "Look.").stdout == "a\u2028b\n"
        for request in requests:
            check_request(api, request.json)
            assert request.path == path and request.headers[header].endswith(f"key-for-{api}")
        assert requests[1].body.startswith(requests[0].body[:-2])
        assert requests[1].text.count("iVBORw0KGgo") == turn
        assert [a for a in APIS if signatures[a] in requests[1].text] == [api] * (api != CHAT)


def test_retries_are_visible_and_bounded(user, model):
    done = user.chat(failure(503, "busy"), failure(429, "slow", {"Retry-After": "0.2"}), say("Fine."))
    assert (
        done.stdout == "Fine.\n" and "Retry 1 of 5" in done.stderr and "Retry 2 of 5 in 0.2 s" in done.stderr
    )
    assert user.chat(*[failure(500, "down")] * 9, code=1).stdout == "" and len(model.requests) == 6
    assert "empty" in user.chat(*[Reply()] * 9, code=1).stderr and len(model.requests) == 3


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (failure(429, "used up", code="insufficient_quota"), "Add credit"),
        (failure(429, "later", {"Retry-After": "3600"}), "asks to wait 3600 s"),
        (failure(401, "who?"), "Check the provider's API key"),
        (Reply(status=404, body=b"<html><title>Gone</title><body>" + b"x" * 10**6), "a web page (Gone)"),
        (Reply(body=b"<html><h1>Log in</h1>", headers={"Content-Type": "text/html"}), "Check its baseUrl"),
        (Reply(body=b'{"error":{"code":400,"message":"bad \\u001b[2J"}}'), "reported an error: bad ␛[2J"),
    ],
)
def test_what_a_retry_cannot_mend_is_reported_at_once(user, model, answer, message):
    done = user.chat(answer, say("Never."), code=1)
    assert message in done.stderr and len(done.stderr) < 400 and len(model.requests) == 1


def test_a_stall_times_out_and_keep_alives_do_not_help(user, model):
    stalled = Reply(["One", " two"], hold_at=2)
    empty_chunks = Reply(["One", *[""] * 3000], delay=0.02)
    done = user.chat(stalled, empty_chunks, env=QUICK_TIMEOUTS, code=1)
    assert done.stderr.count("stream.idleTimeoutSeconds") == 2 and done.stdout == ""
    silent = {"OMP_STREAM_FIRST_BYTE_TIMEOUT_SECONDS": "0.3", "OMP_RETRY_MAX_RETRIES": "0"}
    assert "firstByteTimeout" in user.chat(say("Late.", hold_at=-1), env=silent, code=1).stderr


def test_comments_alone_do_not_keep_a_request_alive(user, model):
    first = sse({"choices": [{"delta": {"content": "One"}}]}).body
    model.answer = lambda request: (Reply(delay=0.02), [first, *[b": alive\n\n"] * 3000])
    assert user.chat(env=QUICK_TIMEOUTS, code=1).stderr.count("stream.idleTimeoutSeconds") == 2


@pytest.mark.parametrize("answer", [say("Late.", hold_at=-1), failure(429, "wait", {"Retry-After": "200"})])
def test_ctrl_c_ends_a_stall_or_a_wait(user, model, answer):
    model.play([answer])
    process = user.start("chat", "-p", "Go.")
    eventually(lambda: model.requests)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130


def test_a_cut_call_never_runs(user):
    arguments = '{"path":"marker","content":"x"}'
    cut = sse(
        {
            "choices": [
                {
                    "delta": {
                        "tool_calls": [{"id": "a", "function": {"name": "write", "arguments": arguments}}]
                    }
                }
            ]
        }
    )
    assert "ended before" in user.chat(*[cut] * 6, code=1).stderr
    assert not (user.project / "marker").exists()
    assert "length limit" in user.chat(wire.reply(CHAT, thought="Hm.", cut=True), code=1).stderr


def test_calls_at_one_index_run_and_bad_json_is_a_tool_error(user, model):
    user.write("a.txt", "alpha")
    calls = [
        {"index": 0, "id": id, "function": {"name": "read", "arguments": text}}
        for id, text in [("a", '{"path":"a.txt"}'), ("b", "{oops")]
    ]
    user.chat(sse({"choices": [{"delta": {"tool_calls": calls}, "finish_reason": "stop"}]}), say("Done."))
    good, bad = model.requests[-1].results
    assert "alpha" in good and "invalid JSON" in bad


def test_a_lone_surrogate_survives_session_and_resume(user, model):
    assert user.chat(say("a\ud83d")).stdout == "a\ufffd\n"
    user.chat(say("Fine."), flags=["-c"])
    assert "a\ufffd" in model.requests[0].text


def test_private_authorities_and_proxies(user, model):
    trusting = {"SSL_CERT_FILE": str(user.root / "ca.pem")}
    with tls_model(trusting["SSL_CERT_FILE"]) as secure, proxy_to(secure.server_port) as proxy:
        proxied = {"HTTPS_PROXY": proxy.url, "HTTP_PROXY": proxy.url}
        assert user.chat(say("Direct."), env=proxied).stdout == "Direct.\n" and not proxy.seen
        user.declare_model({"baseUrl": secure.url})
        refused = user.chat(code=1).stderr
        assert "SSL_CERT_FILE" in refused and "Retry" not in refused
        assert "Cannot load the certificates" in user.chat(env={"SSL_CERT_FILE": "/none"}, code=1).stderr
        secure.play([say("Secure."), say("Proxied.")])
        assert user.chat(env=trusting).stdout == "Secure.\n"
        user.declare_model({"baseUrl": "https://model.test/v1"})
        assert user.chat(env=trusting | proxied).stdout == "Proxied.\n" and proxy.seen == ["model.test:443"]


def test_a_redirect_takes_no_key_along(user):
    user.declare_model({"apiKey": "key-of-the-first"})
    with ScriptedModel() as other:
        moved = Reply(status=307, body=b"", headers={"Location": other.url + "/chat/completions"})
        assert "redirects to" in user.chat(moved, code=1).stderr
        assert not other.requests and not other.asides


def test_a_template_that_demands_alternation_gets_it(user, model):
    def strict(request):
        roles = [message["role"] for message in request.json["messages"]]
        return failure(500, "Conversation roles must alternate") if roles[1:] != ["user"] else say("Fine.")

    model.respond = strict
    done = user.chat()
    assert (done.stdout, done.stderr, len(model.requests)) == ("Fine.\n", "", 2)


def test_a_stale_signature_is_dropped_and_a_refused_level_is_told(user, model):
    user.declare_model({"api": ANTHROPIC})
    wire.play(model, wire.reply(ANTHROPIC, "One.", thought="Hm."))
    user.run("chat", "-p", "Go.")
    refusals = (
        failure(400, "Invalid `signature` in `thinking` block"),
        failure(400, "thinking is not supported"),
    )
    requests = wire.play(model, *refusals, wire.reply(ANTHROPIC, "Two."))
    done = user.run("chat", "-c", "--thinking", "high", "-p", "On.")
    assert [Turn.signature in request.text for request in requests] == [True, False, False]
    assert ["thinking" in request.json for request in requests] == [True, True, False]
    assert done.stdout == "Two.\n" and "refuses the thinking level `high`" in done.stderr


def test_a_fallback_takes_over_visibly_and_stays(user, model):
    user.declare_model({"models": [{"id": "first"}, {"id": "second"}]})
    user.configure({"retry": {"fallbackChains": {"default": ["nothing", "local/second"]}}})
    done = user.chat(failure(402, "Pay."), call("glob", pattern="*"), say("Done."))
    assert [request.json["model"] for request in model.requests] == ["first", "second", "second"]
    assert (
        "Falling back from local/first to local/second" in done.stderr and "nothing is skipped" in done.stderr
    )
    user.chat(failure(402, "Pay."), failure(402, "Pay too."), flags=["-c"], code=1)
    assert [request.json["model"] for request in model.requests] == ["first", "second"]


def test_max_cost_stops_a_run_and_needs_a_price(user, model):
    assert "unknown" in user.chat(flags=["--max-cost", "1"], code=1).stderr and not model.requests
    user.declare_model(cost=PRICE)
    done = user.chat(*[call("glob", pattern=f"{n}*") for n in range(9)], flags=["--max-cost", "0.25"], code=1)
    assert "$0.3000 is spent" in done.stderr and len(model.requests) == 3
    user.run("chat", "--max-cost", "nan", "-p", "Go.", code=2)


def test_usage_shows_tokens_cache_hits_and_cost(user):
    user.declare_model(cost={"input": 100, "output": 1000, "cacheRead": 10})
    user.chat(wire.reply(CHAT, "Hi."))
    _, name, row = user.run("chat", "-c", "-p", "/usage").stdout.splitlines()
    assert (name, row.split()) == ("local/scripted", ["1", "70", "30", "30%", "12", "$0.0193"])


def test_usage_fits_sixty_columns(user):
    user.declare_model(id="accounts/fireworks/models/a-model-with-a-very-long-name-indeed", cost=PRICE)
    user.chat(say(""), say("Hi.", prompt_tokens=12_345_678), env={"OMP_COMPACTION_ENABLED": "false"})
    assert max(map(len, user.run("chat", "-c", "-p", "/usage").stdout.splitlines())) <= 60


def test_a_role_without_a_usable_provider_stops_no_chat(user):
    roles = {
        "smol": "google-antigravity/gemini-3-flash",
        "slow": "anthropic/claude-opus-5-6:high",
        "plan": "@tiny",
    }
    user.configure({"modelRoles": roles | dict.fromkeys(("task", "advisor"), "openai-codex/gpt-6")})
    assert user.chat(call("glob", pattern="*"), say("Hi.")).stdout == "Hi.\n"


def test_usage_counts_discarded_tries(user):
    user.declare_model(cost=PRICE)
    user.write(user.state / "rules/plain.md", "---\ncondition: forbidden\n---\nSpeak plainly.")
    user.chat(say(""), say("A forbidden word."), say("Hi."))
    _, _, row, *aside = user.run("chat", "-c", "-p", "/usage").stdout.splitlines()
    assert row.split()[:2] == ["3", "300"] and aside[1].startswith("  discarded reply: 2 requests")
    assert aside[1].endswith("$0.2000")


def test_an_impossible_port_is_a_plain_error(user):
    (user.state / "models.yml").unlink()
    assert "no port 99999" in user.chat(env={"OPENAI_BASE_URL": "http://127.0.0.1:99999/v1"}, code=1).stderr


def test_raw_sse_has_every_frame_and_no_key(user):
    user.declare_model({"apiKey": "key-0123456789"})
    file = user.root / "frames.jsonl"
    user.chat(
        Reply(body=b": alive\r\n\r\n" + wire.stream(CHAT, Turn(["key-0123456789"]))),
        flags=["--raw-sse", file],
    )
    frames = [json.loads(line) for line in file.read_text().split("\n")[:-1]]
    assert frames[0] == {"event": None, "data": "", "raw": [": alive"]} and len(frames) == 6
    assert frames[1]["event"] == "chat.completion.chunk" and frames[1]["raw"] == [
        "data: " + frames[1]["data"]
    ]
    assert frames[-1] == {"event": None, "data": "[DONE]", "raw": ["data: [DONE]"]}
    assert "0123456789" not in file.read_text() and stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "Cannot write" in user.chat(flags=["--raw-sse", user.root / "no" / "file"], code=1).stderr


def test_observers_see_frames_as_they_arrive_and_cannot_break_the_stream():
    tap, seen, counts = Wiretap(), [], []
    tap.observers += [lambda frame: 1 / 0, seen.append]
    frames = [wire.encoded(ANTHROPIC, [event]) for event in wire.events(ANTHROPIC, Turn(["a", "b"]))]
    message = decode(ANTHROPIC, *frames, tap=tap, on_delta=lambda delta: counts.append(len(seen)))
    assert message.content[0].text == "ab" and counts == [3, 4]
    assert (len(seen), seen[-1].event, seen[-1].raw[0]) == (
        len(frames),
        "message_stop",
        "event: message_stop",
    )


def test_provider_session_ids_are_uuid7(user, model):
    user.declare_model({"api": RESPONSES})
    requests = wire.play(
        model, wire.reply(RESPONSES, "Hi."), wire.reply(RESPONSES, calls=[("a", "read", {})])
    )
    user.run("chat", "-p", "Go.")
    user.run("models", "check")
    own, aside = (request.json["prompt_cache_key"] for request in requests)
    assert own == user.entries()[0]["id"] != aside and uuid.UUID(aside).version == 7


def test_the_repl_switches_model_and_thinking_and_shows_frames(user, model):
    user.declare_model({"models": [{"id": "first"}, {"id": "second"}]})
    model.play([say("Answered.")])
    terminal = user.repl()
    terminal.press("/model local/s")
    terminal.wait_for("local/second")
    terminal.enter("ec:high")
    terminal.wait_for("The model is local/second:high")
    terminal.enter("/thinking low")
    terminal.wait_for("is low")
    terminal.enter("Go.")
    terminal.wait_idle("Answered.")
    terminal.enter("/debug sse 2")
    terminal.wait_for("data: [DONE]")
    terminal.enter("/exit")
    terminal.wait_exit()
    assert (model.requests[0].json["model"], model.requests[0].json["reasoning_effort"]) == ("second", "low")
    for flags, effort in (([], "low"), (["--thinking", "off"], "none")):
        user.chat(say("Again."), flags=["-c", *flags])
        assert model.requests[0].json["reasoning_effort"] == effort
