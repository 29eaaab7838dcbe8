"""Keys: where they come from, how they rotate, and where they may go."""

import json
import stat

from omp.llm.auth import keystore
from tests.support.scripted_model import ScriptedModel, call, say
from tests.support.servers import site
from tests.support.wire import failure

KEYS = ["key-number-one", "key-number-two"]


def keys_used(server):
    return [request.headers.get("Authorization", "").removeprefix("Bearer ") for request in server.requests]


def snapshot(user):
    return json.loads(user.run("models", "keys", "--json").stdout)


def test_a_key_is_a_variable_a_command_or_a_literal(user, model):
    for source, key in (
        ("MY_KEY", "from-variable"),
        ("!echo from-command", "from-command"),
        ("plain", "plain"),
    ):
        user.declare_model({"apiKey": source})
        user.chat(say("Hi."), env={"MY_KEY": " from-variable\n"})
        assert keys_used(model) == [key]
    for source, message in (
        ("MY_KEY", "MY_KEY, which is not set"),
        ("!false", "gave no key"),
        ("a\nb", "Copy it"),
    ):
        user.declare_model({"apiKey": source})
        assert message in user.chat(code=1).stderr and not model.requests


def test_a_session_sticks_to_a_key_until_it_is_blocked_for_every_process(user, model):
    user.declare_model({"apiKey": KEYS})
    user.chat(call("glob", pattern="*"), say("Done."))
    first, same = keys_used(model)
    done = user.chat(
        failure(429, "slow", {"Retry-After": "200"}), call("glob", pattern="*"), say("Done."), flags=["-c"]
    )
    resumed, other, stays = keys_used(model)
    assert first == same == resumed != other == stays and "another key" in done.stderr
    user.chat(say("Done."), flags=["-c"])
    assert keys_used(model) == [other]

    shown = snapshot(user)
    assert list(shown) == ["generation", "generatedAt", "serverNowMs", "refresher", "credentials"]
    blocked = shown["credentials"][KEYS.index(first)]
    assert list(blocked) == ["id", "provider", "credential", "identityKey", "rotatesInMs", "blocks"]
    (block,) = blocked["blocks"]
    assert list(block) == ["providerKey", "blockScope", "blockedUntilMs", "updatedAtMs"]
    assert (block["providerKey"], block["blockedUntilMs"] - block["updatedAtMs"]) == (
        "local:api_key",
        200_000,
    )
    assert "key-number" not in json.dumps(shown) + (user.state / "credentials.json").read_text()


def test_when_every_key_is_exhausted_each_is_tried_once(user, model):
    user.declare_model({"apiKey": KEYS})
    user.chat(*[failure(429, code="insufficient_quota")] * 9, code=1)
    assert sorted(keys_used(model)) == KEYS and "blocked for" in user.run("models").stdout
    assert user.chat(say("Paid.")).stdout == "Paid.\n"


def test_a_throttled_key_is_waited_for_when_the_other_is_exhausted(user, model):
    user.declare_model({"apiKey": KEYS})
    user.chat(failure(429, "slow", {"Retry-After": "0.1"}), failure(402, "Pay."), say("Done."))
    throttled, exhausted, again = keys_used(model)
    assert throttled == again != exhausted


def test_a_renewed_block_keeps_the_later_deadline_and_expires(monkeypatch):
    def block_at(moment, seconds):
        monkeypatch.setattr(keystore, "now_ms", lambda: moment)
        keystore.block("p", "key", seconds)
        return [(block.blocked_until_ms, block.updated_at_ms) for block in keystore.read().blocks]

    assert block_at(1000, 60) == [(61_000, 1000)]
    assert block_at(2000, 1) == [(61_000, 2000)]
    assert block_at(70_000, 0) == []


def test_a_stored_key_is_private_masked_and_bound_to_its_host(user, model):
    for key in KEYS:
        user.run("models", "login", "local", stdin=f"\ufeff{key}\r\n")
    assert stat.S_IMODE((user.state / "credentials.json").stat().st_mode) == 0o600
    user.chat(say("Hi."), prompt=" ".join(KEYS))
    assert keys_used(model)[0] in KEYS and "key-number" not in model.requests[0].text
    with ScriptedModel() as other:
        user.declare_model({"baseUrl": other.url})
        user.chat()
        assert keys_used(other) == [""]
    user.declare_model()
    first, second = (entry["id"] for entry in snapshot(user)["credentials"])
    assert "--yes" in user.run("models", "logout", "local", code=1).stderr
    user.run("models", "logout", "local", first, "--yes")
    assert [entry["id"] for entry in snapshot(user)["credentials"]] == [second]


def test_login_refuses_a_rejected_key_and_bad_input(user):
    with site({"/v1/models": 401}) as server:
        user.declare_model({"baseUrl": server.url + "/v1"})
        assert "not stored" in user.run("models", "login", "local", stdin=KEYS[0], code=1).stderr
    assert "exactly one key" in user.run("models", "login", "local", stdin="", code=1).stderr
    assert "Did you mean local" in user.run("models", "login", "locl", stdin=KEYS[0], code=1).stderr
    assert not (user.state / "credentials.json").exists()


def test_a_command_runs_again_when_its_key_is_rejected(user, model):
    user.declare_model({"apiKey": "!echo >> runs; echo key-of-run-$(($(wc -l < runs)))"})
    done = user.chat(
        call("glob", pattern="*"), failure(401, "Expired."), call("glob", pattern="*"), say("Done.")
    )
    assert [key[-1] for key in keys_used(model)] == ["1", "1", "2", "2"] and "Expired" not in done.stderr
    user.chat(*[failure(401, "Expired.")] * 9, code=1)
    assert len(model.requests) == 2
