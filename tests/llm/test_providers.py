"""Each hosted provider, against a mock that enforces its rules."""

import json
from base64 import b64encode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from omp.api.settings import load_settings
from omp.base.errors import OmpError
from omp.llm import abilities
from omp.llm.budget import Budget
from omp.llm.catalog import Catalog
from omp.llm.client import MAX_REPAIRS
from omp.llm.failures import ModelError, classify
from omp.llm.messages import Cost
from omp.llm.providers import built_in
from omp.llm.repairs import repair_for
from omp.llm.reply import Reply as Streamed
from omp.llm.request import LEVELS, Request
from tests.llm.strict import RULES, Strict, invalid, openai
from tests.support import wire
from tests.support.codec import decode, model_of
from tests.support.scripted_model import Reply, sse
from tests.support.servers import site, write_providers
from tests.support.wire import ANTHROPIC, CHAT, GEMINI, RESPONSES, Turn, failure

RESUME = ["-c"]


def done():
    return Turn(["Done."])


def calling(name, id="call_1", **arguments):
    return Turn(calls=[(id, name, arguments)], thought="Hm.")


def frames(api, *events):
    return Reply(body=wire.encoded(api, events))


def pictures(user, number):
    for index in range(number):
        Image.new("RGB", (4, 4), (index, 0, 0)).save(user.project / f"{index}.png")
    return [calling("read", f"call_{index}", path=f"{index}.png") for index in range(number)]


def images_in(body):
    return json.dumps(body).count("iVBORw0KGgo")


@pytest.mark.parametrize("name", RULES)
def test_a_first_task_works_with_default_settings(user, name):
    provider = Strict(user, name)
    assert provider.chat(calling("glob", pattern="*"), done()).stdout == "Done.\n"
    if name in ("together", "fireworks", "groq", "deepseek", "cerebras", "openrouter"):
        assert all(body["max_tokens"] > 4000 for body in provider.accepted)
    if name in ("anthropic", "openai", "azure", "gemini", "xai", "mistral", "deepseek", "fireworks"):
        assert not provider.refused


def test_claude_gets_its_whole_limit_shows_its_thinking_and_names_the_workspace(user):
    def spans_workspaces(body, headers):
        return (
            None
            if headers.get("anthropic-workspace-id") == "wrkspc_1"
            else invalid("anthropic-workspace-id is required")
        )

    provider = Strict(user, "anthropic", spans_workspaces)
    assert "ANTHROPIC_WORKSPACE_ID" in provider.chat(code=1).stderr
    provider.chat(done(), env={"ANTHROPIC_WORKSPACE_ID": "wrkspc_1"})
    (body,) = provider.accepted
    assert (body["max_tokens"], body["thinking"]["display"]) == (128_000, "summarized")


@pytest.mark.parametrize(
    ("selector", "sent", "told"),
    [
        ("anthropic/claude-sonnet-5-6:off", '"type": "between_tools"', False),
        ("anthropic/sonnet-under-another-name:off", '"type": "between_tools"', False),
        ("anthropic/opus-under-another-name:off", '"effort": "low"', True),
        ("openai/gpt-6.2-sol:off", '"effort": "low"', True),
        ("gemini/gemini-3.8-flash:minimal", '"thinkingLevel": "LOW"', True),
        ("groq/openai/gpt-oss-120b:max", '"reasoning_effort": "high"', True),
        ("openrouter/some/model:off", '"effort": "minimal"', True),
        ("xai/grok-4.7:max", '"effort": "xhigh"', True),
    ],
)
def test_a_refused_level_becomes_the_nearest_that_works(user, selector, sent, told):
    provider = Strict(user, selector.partition("/")[0])
    said = provider.chat(done(), flags=["-m", selector]).stderr
    assert sent in json.dumps(provider.accepted[0]) and ("refuses the thinking level" in said) == told


def test_a_gateway_to_openai_moves_to_responses_for_good(user, model):
    (user.state / "models.yml").unlink()
    model.respond = lambda request: openai(request.json, {}) or wire.reply(RESPONSES, "Done.")
    for flags, paths in ((["-m", "gpt-6.2-sol"], ["chat/completions", "responses"]), (RESUME, ["responses"])):
        assert user.chat(flags=flags, env={"OPENAI_BASE_URL": model.url}).stdout == "Done.\n"
        assert [request.path.removeprefix("/v1/") for request in model.requests] == paths


MISALIGNED = {
    "code": "misalignment_policy_violation",
    "misalignment": {"detailed_explanation": "The reason."},
}
REFUSAL = {"stop_reason": "refusal", "stop_details": {"category": "cyber", "explanation": "The reason."}}


@pytest.mark.parametrize(
    ("name", "stop"),
    [
        ("openai", frames(RESPONSES, {"type": "response.failed", "response": {"error": MISALIGNED}})),
        ("openrouter", failure(403, "Error", metadata={"raw": json.dumps({"error": MISALIGNED})})),
        ("openai", failure(403, "The reason.", code="bio_policy")),
        ("xai", failure(403, "Content violates usage guidelines. The reason.")),
        ("openrouter", sse({"choices": [{"finish_reason": "error", "error": MISALIGNED}]})),
        ("anthropic", frames(ANTHROPIC, {"type": "message_delta", "delta": REFUSAL})),
    ],
)
def test_a_policy_stop_is_explained_and_not_put_to_another_key_or_model(user, name, stop):
    provider = Strict(user, name, apiKey=["first-key", "second-key"])
    user.configure({"retry": {"fallbackChains": {"default": [f"{name}/other"]}}})
    assert "The reason." in provider.chat(stop, done(), code=1).stderr and len(provider.accepted) == 1


@pytest.mark.parametrize(
    "end",
    [
        {"choices": [{"finish_reason": "abort"}]},
        {"choices": [{"finish_reason": "network_error"}]},
        {"object": "error", "message": "The engine died.", "code": 500},
    ],
)
def test_half_an_answer_is_no_answer(end):
    with pytest.raises(ModelError) as raised:
        decode(CHAT, sse({"choices": [{"delta": {"content": "Half"}}]}, end, "[DONE]").body)
    assert raised.value.retryable


def test_a_cut_reply_is_charged_for_what_it_wrote_after_its_first_counts():
    reply = Streamed(model_of(ANTHROPIC, price=Cost(0, 1e6)))
    reply.count(100, 1)
    reply.open("text").pieces.append("word" * 500)
    assert Budget(None).charge(reply, 0).cost.total == 500


def test_a_model_that_is_listed_as_free_but_charges_stops_at_the_limit():
    reply = Streamed(model_of(CHAT, price=Cost()))
    reply.usage = decode(CHAT, sse({"usage": {"cost": 2}}, "[DONE]").body).usage
    reply.open("text").pieces.append("No counts came.")
    budget = Budget(1)
    budget.charge(reply, 100)
    with pytest.raises(OmpError, match="max-cost"):
        budget.check(reply.model)


def test_groq_stopping_early_is_no_answer_and_a_failed_call_is_told_to_the_model(user):
    half = {
        "choices": [{"delta": {"content": "Half"}, "finish_reason": "stop"}],
        "x_groq": {"error": "over capacity"},
    }
    bad_call = sse(
        {"error": {"code": "tool_use_failed", "message": "No tool `open_file`.", "status_code": 400}}
    )
    provider = Strict(user, "groq")
    assert provider.chat(sse(half, "[DONE]"), bad_call, done()).stdout == "Done.\n"
    told = provider.accepted[-1]["messages"]
    assert "open_file" in told[-1]["content"]
    provider.chat(done(), flags=RESUME)
    assert provider.accepted[0]["messages"][: len(told)] == told


def test_openrouter_gets_the_session_and_an_empty_balance_is_reported(user):
    provider = Strict(user, "openrouter")
    provider.chat(calling("glob", pattern="*"), done())
    assert len(provider.refused) == 1 and provider.accepted[0]["session_id"] == user.entries()[0]["id"]
    broke = failure(402, "You requested up to 8100 tokens, but can only afford 12.")
    assert "Add credit" in provider.chat(broke, code=1).stderr


@pytest.mark.parametrize(("own_key", "upstream", "total"), [(True, 7, 8), (False, 1, 1), (None, 7, 8)])
def test_what_the_upstream_charges_ones_own_key_is_counted(own_key, upstream, total):
    usage = {"cost": 1, "is_byok": own_key, "cost_details": {"upstream_inference_cost": upstream}}
    assert decode(CHAT, sse({"usage": usage}, "[DONE]").body).usage.cost.total == total


def test_pings_hold_off_the_idle_timeout_but_not_for_ever(user, model):
    user.declare_model({"api": ANTHROPIC})
    events = [wire.encoded(ANTHROPIC, [event]) for event in wire.events(ANTHROPIC, Turn(["Do", "ne."]))]
    ping = wire.encoded(ANTHROPIC, [{"type": "ping"}])
    env = {"OMP_STREAM_IDLE_TIMEOUT_SECONDS": "0.5", "OMP_RETRY_MAX_RETRIES": "0"}
    model.answer = lambda request: (Reply(delay=0.02), [*events[:3], *[ping] * 40, *events[3:]])
    assert user.chat(env=env).stdout == "Done.\n"
    model.answer = lambda request: (Reply(delay=0.005), [*events[:3], *[ping] * 20_000])
    assert "Timed out" in user.chat(env=env | {"OMP_STREAM_IDLE_TIMEOUT_SECONDS": "0.05"}, code=1).stderr


@pytest.mark.parametrize(
    ("name", "mechanism"), [("anthropic", "tool_reference"), ("openai", "additional_tools")]
)
def test_loading_a_tool_leaves_the_prefix_and_its_signatures_alone(user, name, mechanism):
    provider = Strict(user, name)
    provider.chat(calling("find_tools", query="ast_grep"), calling("glob", "call_2", pattern="*"), done())
    first = provider.accepted[0]
    assert not provider.refused
    provider.chat(done(), flags=RESUME)
    (last,) = provider.accepted
    assert [tool for tool in last["tools"] if not tool.get("defer_loading")] == first["tools"]
    assert mechanism in json.dumps(last) and '"name": "ast_grep"' in json.dumps(last) and not provider.refused


@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ("try again in 21.5s.", 21.5),
        ("Try again in 1m26.4s", 86.4),
        ("try again in 250ms", 0.25),
        ("retry after 2 seconds", 2),
    ],
)
def test_a_wait_that_is_named_in_the_message_counts(words, seconds):
    error = classify(
        json.dumps({"type": "error", "code": "rate_limit_exceeded", "message": f"Please {words}"})
    )
    assert (error.kind, error.retry_after) == ("throttled", pytest.approx(seconds))


@pytest.mark.parametrize(
    "message",
    [
        "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4097.",
        "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
        "Input length (9000 tokens) exceeds the maximum allowed length (8186 tokens).",
        "Input is too long for requested model.",
    ],
)
def test_an_overflow_is_known_by_what_it_is_about(message):
    assert classify(json.dumps({"message": message}), 400).kind == "overflow"


@pytest.mark.parametrize(
    "refusal",
    [
        failure(413, "Request exceeds the maximum size", type="request_too_large"),
        invalid("Too many images provided. This model supports up to 2 images"),
    ],
)
def test_too_many_images_cost_the_oldest_and_not_the_window(user, refusal):
    provider = Strict(user, "anthropic", lambda body, headers: images_in(body) > 2 and refusal)
    said = provider.chat(*pictures(user, 3), done()).stderr
    assert "without 2 images" in said and "ompact" not in said
    provider.chat(done(), flags=RESUME)
    (body,) = provider.accepted
    assert not provider.refused and images_in(body) == 1 and body["max_tokens"] == 128_000


@pytest.mark.parametrize("code", ["invalid_image", "image_content_policy_violation"])
def test_a_refused_image_is_left_out_for_good_and_the_others_are_seen(user, code):
    provider = Strict(user, "openai")
    first, second, third = pictures(user, 3)
    refusal = frames(RESPONSES, {"type": "error", "code": code, "message": "Not valid."})
    provider.chat(first, second, refusal, third, done())
    assert list(map(images_in, provider.accepted)) == [0, 1, 2, 1, 2]
    provider.chat(done(), flags=RESUME)
    assert list(map(images_in, provider.accepted)) == [2]


def test_of_several_new_images_only_the_refused_one_is_left_out(user):
    together = Turn(calls=[turn.calls[0] for turn in pictures(user, 3)])
    bad = b64encode((user.project / "1.png").read_bytes()).decode()
    refusal = invalid("Could not process image")
    provider = Strict(user, "anthropic", lambda body, headers: bad in json.dumps(body) and refusal)
    assert provider.chat(together, done()).stderr.count("without 1 image") == 1
    provider.chat(done(), flags=RESUME)
    assert not provider.refused and images_in(provider.accepted[0]) == 2


def test_a_narrowed_window_lasts_through_a_resume_until_another_is_declared(user):
    def window():
        return user.run("chat", "-c", "-p", "/context").stdout

    user.declare_model(contextWindow=90_000)
    refusal = invalid("This model's maximum context length is 30000 tokens.")
    user.chat(Reply(["A long answer. " * 300]))
    wire.play(user.model, refusal, *[wire.reply(CHAT, "Done.")] * 3)
    user.run("chat", "-c", "-p", "Go on.")
    assert "of 30,000 tokens" in window()
    user.declare_model(contextWindow=80_000)
    assert "of 80,000 tokens" in window()


def test_the_small_window_of_a_fallback_is_not_taken_for_that_of_the_chosen_model(user):
    models = [{"id": "large", "contextWindow": 90_000}, {"id": "small"}]
    write_providers(user, own={"baseUrl": user.model.url, "auth": "none", "models": models})
    user.configure({"retry": {"fallbackChains": {"default": ["own/small"]}}})
    user.chat(Reply(["A long answer. " * 3000]))
    refusal = invalid("This model's maximum context length is 10000 tokens.")
    requests = wire.play(user.model, failure(404, "Gone."), refusal, *[wire.reply(CHAT, "Done.")] * 9)
    assert user.run("chat", "-c", "-p", "Go on.").stdout == "Done.\n"
    assert requests[-1].json["model"] == "small"
    assert "of 90,000 tokens" in user.run("chat", "-c", "-p", "/context").stdout


def test_reasoning_that_cannot_be_decrypted_stays_out_after_a_resume(user):
    refusal = Reply(status=400, body=b'{"error":"Could not decrypt the provided encrypted_content."}')
    provider = Strict(user, "xai", lambda body, headers: Turn.signature in json.dumps(body) and refusal)
    provider.chat(calling("glob", pattern="*"), Turn(["Done."], thought="So.", signature="newer"))
    provider.chat(done(), flags=RESUME)
    assert not provider.refused and "newer" in json.dumps(provider.accepted[0])


def test_a_repair_that_did_not_help_is_not_kept(user):
    provider = Strict(user, "openai")
    provider.chat(*pictures(user, 1), *[invalid("Your image of us is wrong.")] * 2, code=1)
    provider.chat(done(), flags=RESUME)
    assert images_in(provider.accepted[0]) == 1


def test_a_hiccup_teaches_nothing(user):
    provider = Strict(user, "openai")
    provider.chat(*pictures(user, 1), failure(500, "The image service or reasoning engine is down."), done())
    assert provider.accepted[1] == provider.accepted[2]


def test_a_window_that_is_smaller_than_believed_lowers_the_limit_once(user):
    provider = Strict(user, "together")
    provider.chat(calling("glob", pattern="*"), done())
    assert len(provider.refused) == 1 and provider.accepted[1]["max_tokens"] > 80_000


def test_a_hosted_provider_is_known_by_its_address(user, monkeypatch):
    write_providers(user, mine={"baseUrl": built_in()["groq"].base_url, "models": ["openai/gpt-oss-120b"]})
    monkeypatch.setattr("os.environ", user.env)
    catalog = Catalog(load_settings(user.project))
    assert [model.max_tokens for model in catalog.models_of(catalog.providers["mine"])] == [65_536]


def test_gemini_is_asked_to_continue(user):
    candidate = {
        "content": {"parts": [{"text": "Half "}]},
        "finishReason": "CONTINUATION",
        "continuationToken": "AAAA",
    }
    user.declare_model({"api": GEMINI})
    requests = wire.play(user.model, frames(GEMINI, {"candidates": [candidate]}), wire.reply(GEMINI, "done."))
    assert user.run("chat", "-p", "Go.").stdout == "Half done.\n"
    assert requests[1].json == requests[0].json | {"continuationToken": "AAAA"}


def test_silence_after_a_result_is_asked_about_once_and_fails_nothing(user):
    provider = Strict(user, "anthropic")
    assert provider.chat(calling("glob", pattern="*"), Turn(), done()).stdout == "Done.\n"
    assert "was empty" in provider.accepted[-1]["messages"][-1]["content"][-1]["text"]
    provider.chat(calling("glob", pattern="*"), Turn(), Turn())
    assert len(provider.accepted) == 3


def test_silence_after_a_prompt_is_still_a_failure(user):
    provider = Strict(user, "anthropic")
    assert "empty" in provider.chat(*[Turn()] * 9, code=1).stderr and len(provider.accepted) == 3


@given(st.sampled_from(LEVELS), st.sets(st.sampled_from(LEVELS), min_size=1), st.booleans())
def test_refusals_always_end_at_a_level_that_works(wanted, taken, names_them):
    request = Request(model_of(CHAT, thinking=wanted), "", [])
    made = []
    while (sent := request.model.effort) not in (*taken, "auto"):
        message = f"reasoning_effort must be one of {sorted(taken)}" if names_them else f"Bad effort: {sent}"
        made.append(repair_for(classify(json.dumps({"error": message}), 400), request, made))
        request = Request(made[-1].applied_to(request.model), "", [])
        assert len(made) <= MAX_REPAIRS
    assert sent == model_of(CHAT, thinking=wanted, levels=tuple(taken)).effort


def test_a_stated_output_limit_is_taken(user):
    refusal = invalid("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]")
    provider = Strict(user, "deepseek", lambda body, headers: body["max_tokens"] > 8192 and refusal)
    provider.chat(done())
    assert provider.accepted[0]["max_tokens"] == 8192


def test_the_output_limit_leaves_room_for_the_prompt(user, model):
    user.declare_model(contextWindow=20_000, maxTokens=20_000)
    user.chat(Reply(["Done."]))
    assert model.requests[0].json["max_tokens"] == 10_000


def test_abilities_follow_a_model_to_other_sellers_and_to_its_next_version():
    providers = built_in()
    known = abilities.of_hosted(providers["anthropic"], "claude-opus-5-5")
    for name, id in (
        ("openrouter", "anthropic/claude-opus-5.5"),
        ("bedrock", "us.anthropic.claude-opus-5-5-v1:0"),
        ("vertex", "claude-opus-5-5@20260101"),
    ):
        assert abilities.of_hosted(providers[name], id).levels == known.levels is not None
    assert abilities.of_hosted(providers["anthropic"], "claude-opus-99").compat["adaptiveThinking"]


def test_a_listing_outranks_the_table_and_a_retired_model_is_not_offered(user):
    able = {"image_input": {"supported": False}}
    listing = [{"id": "claude-sonnet-5-6", "max_tokens": 50_000, "capabilities": able}]
    listing.append({"id": "claude-opus-5-6", "retires_at": "2020-01-01T00:00:00Z"})
    with site({"/v1/models": {"data": listing}, "/v1/messages": wire.stream(ANTHROPIC, done())}) as server:
        write_providers(user, anthropic={"baseUrl": server.url, "apiKey": "key"})
        user.run("models", "refresh")
        (row,) = json.loads(user.run("models", "--json").stdout)
        assert (row["id"], row["images"]) == ("claude-sonnet-5-6", False)
        assert "2020-01-01" in user.chat(flags=["-m", "anthropic/claude-opus-5-6"]).stderr
