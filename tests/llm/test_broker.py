"""The credential broker: omp's server, omp's client, and the two together."""

import json
import re
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from omp.llm.auth.broker.client import _cipher
from tests.support.forked import ForkedUser
from tests.support.scripted_model import say
from tests.support.servers import site, write_providers
from tests.support.wire import failure

KEYS = ["team-key-one", "team-key-two"]


class Served:
    """A broker on another user's host."""

    def __init__(self, host):
        self.host = host
        self.token = host.run("models", "broker", "token").stdout.strip()
        self.process = host.start("models", "broker", "serve", "--bind", "0")
        self.url = re.search(r"http://127\.0\.0\.1:\d+", self.process.stderr.readline())[0]
        self.env = {"OMP_AUTH_BROKER_URL": self.url, "OMP_AUTH_BROKER_TOKEN": self.token}

    def ask(self, method, path, body=None, **headers):
        headers = {"Authorization": f"Bearer {self.token}", **headers}
        return httpx.request(
            method, f"{self.url}/v1/{path}", json=body, headers=headers, timeout=60, trust_env=False
        )

    def add(self, key, provider="local"):
        answer = self.ask(
            "POST", "credential", {"provider": provider, "credential": {"type": "api_key", "key": key}}
        )
        return answer.json()["entries"][-1]["id"]

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def broker(tmp_path, model):
    host = ForkedUser(tmp_path.resolve() / "host", model)
    yield Served(host)
    host.leave()


def keys_used(model):
    return [request.headers.get("Authorization", "").removeprefix("Bearer ") for request in model.requests]


def test_the_routes_keep_the_contract(broker):
    assert broker.ask("GET", "healthz", Authorization="").json()["ok"]
    for method, path in (("GET", "snapshot"), ("GET", "snapshot/stream"), ("POST", "credential")):
        refused = broker.ask(method, path, Authorization="Bearer wrong")
        assert (refused.status_code, refused.json()) == (401, {"error": "unauthorized"})
    broker.host.run("models", "login", "gemini", "--no-check", stdin=KEYS[0])
    first = broker.ask("GET", "snapshot")
    (entry,) = first.json()["credentials"]
    assert (entry["provider"], entry["credential"]) == ("google", {"type": "api_key", "key": KEYS[0]})
    known = {"If-None-Match": first.headers["ETag"]}
    assert broker.ask("GET", "snapshot?wait=1", **known).status_code == 304

    block = {"providerKey": "google:api_key", "blockScope": "", "blockedUntilMs": 9 * 10**12}
    place = f"credential/{entry['id']}"
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(broker.ask, "GET", "snapshot?wait=30000", **known)
        assert broker.ask("POST", f"{place}/block", block).json() == {"ok": True}
        assert waiting.result().json()["credentials"][0]["blocks"][0].items() > block.items()
    broker.ask("DELETE", f"{place}/blocks")
    assert not broker.ask("GET", "snapshot").json()["credentials"][0]["blocks"]

    for path, body, status in (
        (f"{place}/block", {"blockedUntilMs": "soon"}, 400),
        ("credential/1/block", block, 404),
        ("credential", {"provider": "anthropic", "credential": {"type": "oauth"}}, 400),
        ("credential", {"provider": "openai", "credential": {"type": "api_key", "key": "!date"}}, 400),
        ("usage/observed", {}, 404),
    ):
        assert broker.ask("POST", path, body).status_code == status
    assert stat.S_IMODE((broker.host.state / "auth-broker.token").stat().st_mode) == 0o600


def test_the_stream_tells_of_changes_and_a_disabled_key_is_not_lost(broker):
    headers = {"Authorization": f"Bearer {broker.token}"}
    with httpx.stream(
        "GET", f"{broker.url}/v1/snapshot/stream", headers=headers, timeout=60, trust_env=False
    ) as stream:
        events = (json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:"))
        assert next(events)["kind"] == "snapshot"
        id = broker.add(KEYS[0])
        assert next(events)["entry"]["id"] == id
        broker.ask("POST", f"credential/{id}/disable", {"cause": "leaked"})
        assert next(events).items() > {"kind": "removed", "id": id}.items()
    assert KEYS[0] in (broker.host.state / "auth-broker" / "disabled.json").read_text()


def test_a_team_shares_keys_and_blocks(user, model, broker):
    user.env |= broker.env
    for key in KEYS:
        user.run("models", "login", "local", "--broker", stdin=key)
    user.chat(failure(429, "slow", {"Retry-After": "200"}), say("Hi."), prompt=" ".join(KEYS))
    throttled, free = keys_used(model)
    assert {throttled, free} == set(KEYS) and "team-key" not in model.requests[0].text
    (user.state / "credentials.json").unlink()  # a colleague has not met the limit
    assert "blocked for" in user.run("models", "keys").stdout
    for _ in range(3):
        user.chat(say("Hi."))
        assert keys_used(model) == [free]
    status = json.loads(user.run("models", "broker", "status", "--json").stdout)
    assert status["providers"] == [{"provider": "local", "keys": 2, "blocked": 1, "subscriptions": 0}]
    assert not any(b"team-key" in path.read_bytes() for path in user.home.rglob("*") if path.is_file())

    user.declare_model({"apiKey": "my-own-key"})
    user.chat(say("Hi."))
    assert keys_used(model) == ["my-own-key"]
    user.run("models", "logout", "local", "--broker", "--yes")
    assert broker.ask("GET", "snapshot").json()["credentials"] == []


def test_a_snapshot_covers_an_outage_for_an_hour(user, model, broker):
    user.env |= broker.env
    broker.add(KEYS[0])
    user.chat(say("Hi."))
    broker.stop()
    user.chat(say("Hi."))
    assert (
        keys_used(model) == [KEYS[0]] and "stands in" in user.run("models", "broker", "status", code=1).stderr
    )
    (saved,) = (user.state / "auth-broker").iterdir()
    cipher = _cipher(broker.url, broker.token)
    saved.write_bytes(cipher.encrypt_at_time(cipher.decrypt(saved.read_bytes()), int(time.time()) - 3700))
    assert "Cannot reach the credential broker" in user.chat(failure(401, "Who?"), code=1).stderr
    assert keys_used(model) == [""]


def test_a_snapshot_does_not_cover_a_revoked_token(user, model, broker):
    user.env |= broker.env
    write_providers(user)
    user.env["ANTHROPIC_BASE_URL"] = model.url
    broker.add(KEYS[0], "anthropic")
    assert "anthropic/claude" in user.run("models").stdout
    broker.host.run("models", "broker", "token", "--regenerate")
    assert "rejects the token" in user.chat(code=1).stderr
    broker.stop()
    assert "Cannot reach" in user.chat(code=1).stderr and not model.requests + model.asides


def test_the_client_uses_only_api_keys_and_goes_by_the_brokers_clock(user, model):
    def entry(id, until=0, **credential):
        blocks = [{"providerKey": "openai:api_key", "blockScope": "", "blockedUntilMs": until}]
        return {"id": id, "provider": "openai", "credential": credential, "blocks": blocks}

    entries = [
        entry(1, type="oauth", access="subscription-token", refresh="__remote__", expires=0),
        entry(2, until=61_000, type="api_key", key=KEYS[0]),
        entry(3, until=500, type="api_key", key="!touch ran"),
    ]
    snapshot = {"generation": 1, "generatedAt": 1000, "serverNowMs": 1000, "credentials": entries}
    write_providers(user)
    with site({"/v1/snapshot": snapshot}) as server:
        user.configure({"auth": {"broker": {"url": server.url, "token": "!echo the-token"}}})
        env = {"OPENAI_BASE_URL": model.url}
        user.chat(say("Hi."), env=env)
        assert keys_used(model) == ["!touch ran"] and not (user.home / "ran").exists()
        assert server.seen[0][1]["Authorization"] == "Bearer the-token"
        user.chat(say("Hi."), env=env | {"OPENAI_API_KEY": "key-of-that-server"})
        assert keys_used(model) == ["key-of-that-server"]


def test_mistakes_in_the_set_up_are_named(user):
    status = ("models", "broker", "status")
    assert "OMP_AUTH_BROKER_URL" in user.run(*status, code=1).stderr
    with site({"/v1/snapshot": {"other": "program"}}) as server:
        env = {"OMP_AUTH_BROKER_URL": server.url}
        assert "needs its token" in user.run(*status, env=env, code=1).stderr
        (user.state / "auth-broker.token").write_bytes(b"\xef\xbb\xbfthe-token\r\n")
        assert "as a credential broker does" in user.run(*status, env=env, code=1).stderr
        assert (
            "Cannot listen"
            in user.run("models", "broker", "serve", "--bind", server.server_port, code=1).stderr
        )
    assert "must be an address" in user.run(*status, env={"OMP_AUTH_BROKER_URL": "box"}, code=1).stderr
    user.run("models", "broker", "serve", "--bind", "127.0.0.1:many", code=2)
