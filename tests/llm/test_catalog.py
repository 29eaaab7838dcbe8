"""Providers, selectors, discovery and `models.yml`."""

import asyncio
import json
from pathlib import Path

import pytest

from omp.api.settings import load_settings
from omp.base.errors import OmpError
from omp.llm.catalog import Catalog
from omp.llm.providers import built_in
from tests.support import wire
from tests.support.scripted_model import say
from tests.support.servers import site, write_providers
from tests.support.wire import ANTHROPIC, CHAT, Turn

STREAMS = Path(__file__).parent.parent / "streams"
HOSTED = [provider for provider in built_in().values() if provider.prices and provider.key_variables]
HELLO = wire.stream(CHAT, Turn(["Hello."]))


@pytest.fixture
def newcomer(user):
    (user.state / "models.yml").unlink()
    return user


@pytest.fixture
def catalog(user, monkeypatch):
    """Makes catalogues in this process, in the user's environment."""
    monkeypatch.setattr("os.environ", user.env)
    return lambda **flags: Catalog(load_settings(user.project, flags))


def resolve(catalog, selector):
    return asyncio.run(catalog.resolve(selector))


def listed(user, **env):
    return {row["model"]: row for row in json.loads(user.run("models", "--json", env=env).stdout)}


def imports(user, **env):
    report = user.run("chat", "-p", "Go.", env={"PYTHONPROFILEIMPORTTIME": "1", **env}).stderr
    return {line.rpartition("|")[2].strip() for line in report.split("\n")}


@pytest.mark.parametrize("provider", HOSTED, ids=lambda provider: provider.name)
def test_each_hosted_provider_has_a_priced_default_and_sends_its_key(user, model, catalog, provider):
    write_providers(user, **{provider.name: {"baseUrl": model.url}})
    user.env[provider.key_variables[0]] = "key-0123456789"
    own = catalog()
    default = resolve(own, "")
    assert default.id in provider.picks and default.selector in own.announcement
    assert list(asyncio.run(own.credentials.keys(default))) == ["key-0123456789"]
    for pick in provider.picks:
        found = resolve(own, f"{provider.name}/{pick}")
        assert found.price.output > found.price.input > 0 and found.context_window > 128_000


def test_one_key_is_enough_and_prices_are_cached(newcomer, model):
    env = {"ANTHROPIC_API_KEY": "key-0123456789", "ANTHROPIC_BASE_URL": model.url}
    requests = wire.play(model, *[wire.reply(ANTHROPIC, "Hi.")] * 2)
    done = newcomer.run("chat", "-p", "Go.", env=env)
    assert done.stdout == "Hi.\n" and done.stderr.startswith("Using anthropic/claude-sonnet")
    assert requests[0].headers["x-api-key"] == "key-0123456789"
    assert newcomer.entries()[-1]["message"]["usage"]["cost"]["total"] > 0
    assert not imports(newcomer, **env) & {"genai_prices", "omp.llm.modelsfile", "omp.llm.discovery"}


def test_a_declared_model_needs_no_discovery_and_no_prices(user):
    assert not imports(user) & {
        *("genai_prices", "omp.llm.hosted", "omp.llm.discovery", "omp.llm.abilities"),
        *("omp.llm.auth.broker", "omp.llm.auth.cloud", "cryptography", "botocore", "google"),
    }


def test_openai_variables_work_without_a_file(newcomer, model):
    env = {"OPENAI_API_KEY": "key-0123456789", "OPENAI_BASE_URL": model.url + "/"}
    assert newcomer.chat(say("Hi."), env=env).stdout == "Hi.\n"
    assert (model.requests[0].path, model.requests[0].json["model"]) == ("/v1/chat/completions", "scripted")
    newcomer.chat(say("Hi."), flags=["-m", "unlisted"], env=env)
    assert model.requests[0].json["model"] == "unlisted"


def test_with_nothing_it_says_how_to_get_a_model(newcomer):
    message = newcomer.chat(code=1).stderr
    assert all(way in message for way in ("OPENAI_API_KEY", "omp models login", "omp models serve"))
    assert listed(newcomer) == {}


def test_a_named_server_that_is_down_does_not_send_the_work_elsewhere(newcomer, model):
    with site({}) as broken:
        env = {"OPENAI_BASE_URL": broken.url, "ANTHROPIC_API_KEY": "key", "ANTHROPIC_BASE_URL": model.url}
        assert "Cannot list the models of openai" in newcomer.chat(env=env, code=1).stderr
    assert not model.requests + model.asides


def test_selectors(user, model, catalog):
    ids = ["coder:7b", "coder-max", "odd:high", "big/writer-2.1"]
    write_providers(user, lab={"baseUrl": model.url, "models": ids}, anthropic={"baseUrl": model.url})
    own = catalog(**{"modelRoles.smol": "writer:off", "modelRoles.task": "@smol", "modelRoles.plan": "@plan"})
    for selector, label in {
        "": "lab/coder:7b",
        "coder:7b:low": "lab/coder:7b:low",
        "odd:high": "lab/odd:high",
        "big/writer-2.1": "lab/big/writer-2.1",
        "Writer 2.1": "lab/big/writer-2.1",
        "lab/max": "lab/coder-max",
        "@task": "lab/big/writer-2.1:off",
        "@task:max": "lab/big/writer-2.1:max",
        "@slow": "lab/coder:7b",
        "opus:high": "anthropic/claude-opus-5-6:high",
        "haiku5.5": "anthropic/claude-haiku-5-5",
        "anthropic/sonnet-5-5": "anthropic/claude-sonnet-5-5",
        "anthropic/claude-opus-9": "anthropic/claude-opus-9",
    }.items():
        assert resolve(own, selector).label == label
    for selector, message in {
        "coder": "could mean lab/coder:7b, lab/coder-max",
        "lab/codre-max": "Did you mean lab/coder-max",
        "groq/x": "Export GROQ_API_KEY",
        "@plan": "in a circle",
        "@tiny": "no role",
    }.items():
        with pytest.raises(OmpError, match=message):
            resolve(own, selector)
    dated = resolve(own, "claude-haiku-4-5-20251001")
    assert (dated.context_window, dated.price.input) == (200_000, 1)


def test_prices_agree_with_the_library_below_and_above_a_tier(user, model, catalog):
    from genai_prices import Usage, calc_price

    write_providers(user, openai={"baseUrl": model.url})
    own = resolve(catalog(), "openai")
    for fresh in (1000, 900_000):
        counts = Usage(input_tokens=fresh + 500, cache_read_tokens=500, output_tokens=70)
        expected = calc_price(counts, own.id, provider_id="openai").total_price
        assert own.usage(fresh, 70, 500).cost.total == pytest.approx(float(expected))


def test_use_saves_a_role_and_list_shows_it(user, model):
    user.declare_model({"models": [{"id": "first"}, {"id": "second", "cost": {"input": 1, "output": 2.5}}]})
    user.run("models", "use", "sec:low")
    user.run("models", "use", "fir", "--role", "smol")
    rows = [line.split() for line in user.run("models").stdout.split("\n")[1:3]]
    assert rows[0] == ["local/first", "128k", "unknown", "ready", "smol"]
    assert rows[1] == ["*", "local/second", "128k", "$1", "/", "$2.5", "ready", "default"]
    user.chat(say("Hi."))
    assert (model.requests[0].json["model"], model.requests[0].json["reasoning_effort"]) == ("second", "low")


def test_refresh_takes_a_providers_own_listing(user):
    entry = {
        "id": "new/model",
        "context_length": 9000,
        "pricing": {"prompt": "0.000002", "completion": "0.00001"},
    }
    listing = [entry | {"architecture": {"input_modalities": ["image"]}}]
    listing.append(entry | {"id": "no/tools", "supported_parameters": ["seed"]})
    with site({"/v1/models": {"data": listing}}) as server:
        write_providers(user, openrouter={"baseUrl": server.url + "/v1", "apiKey": "key-0123456789"})
        assert user.run("models", "refresh").stdout == "openrouter: 1 model\n"
        assert server.seen[0][1]["Authorization"] == "Bearer key-0123456789"
    (row,) = listed(user).values()
    assert (row["contextWindow"], row["cost"]["output"], row["images"], row["status"]) == (
        9000,
        10,
        True,
        "not running",
    )


def test_local_servers_are_found_with_their_loaded_windows(newcomer):
    llama = {
        f"/llama/{path}": (STREAMS / "llama.cpp" / f"{path[-6:]}.json").read_bytes()
        for path in ("v1/models", "props")
    }
    studio = [{"id": "e", "type": "embeddings"}, {"id": "idle", "type": "llm", "max_context_length": 99_000}]
    studio.append({"id": "eye", "type": "vlm", "state": "loaded", "loaded_context_length": 7000})
    routes = {
        **llama,
        "/studio/api/v0/models": {"data": studio},
        "/vllm/v1/models": {"data": [{"id": "big", "max_model_len": 6000}]},
        "/other/api/tags": b"<html>Some other program</html>",
    }
    places = {"LLAMA_CPP_BASE_URL": "llama", "LM_STUDIO_BASE_URL": "studio/v1", "VLLM_BASE_URL": "vllm/"}
    with site(routes) as server:
        env = {name: f"{server.url}/{path}" for name, path in (places | {"OLLAMA_HOST": "other"}).items()}
        windows = {name: row["contextWindow"] for name, row in listed(newcomer, **env).items()}
    assert windows == {
        "llama.cpp/smollm2": 8192,
        "lm-studio/eye": 7000,
        "lm-studio/idle": 4096,
        "vllm/big": 6000,
    }


@pytest.mark.parametrize(("window", "fits"), [(20_000, True), (100, False)])
def test_ollama_is_asked_for_its_window_and_never_gets_to_truncate(newcomer, window, fits):
    loaded, able = [], {"embedder": ["embedding"], "plain": ["completion"], "able": ["completion", "tools"]}
    routes = {
        "/api/tags": {"models": [{"name": name} for name in able]},
        "/api/show": lambda body: {"capabilities": able[body["model"]]},
        "/api/generate": lambda body: loaded.append({"name": body["model"], "context_length": window}),
        "/api/ps": {"models": loaded},
        "/v1/chat/completions": HELLO,
    }
    with site(routes) as server:
        host = {"OLLAMA_HOST": server.url.removeprefix("http://")}
        done = newcomer.chat(prompt="word " * 6000 if fits else "Go.", env=host, code=int(not fits))
        assert listed(newcomer, **host)["ollama/able"]["contextWindow"] == window
    assert "Using ollama/able" in done.stderr
    assert done.stdout == "Hello.\n" if fits else "OLLAMA_CONTEXT_LENGTH" in done.stderr


FILE = """\
providers:
  good:
    baseUrl: {url}
    models:
      - id: a
  other:
    baseUrl: {url}
    models:
      - id: b
"""


@pytest.mark.parametrize(
    ("addition", "message", "disabled"),
    [
        (
            "        contextWindow: -1",
            "10: provider other is off: `models.0.contextWindow`: Expected `int` >= 1",
            True,
        ),
        ("    api: openai-completion", "10: provider other is off: `api`: unknown api", True),
        ("      - id: b", "10: provider other is off: `models.1.id`", True),
        (
            "    apikey: secret-123456",
            "10: provider other is off: `apikey`: unknown key. Did you mean apiKey?",
            True,
        ),
        ("        cost: {input: 1}", "10: provider other is off: `models.0.cost`", True),
        ("        contextWindw: 9", "10: unknown key `contextWindw`. Did you mean contextWindow?", False),
        ("    compat: {alternateRole: true}", "10: unknown key `alternateRole`", False),
    ],
)
def test_a_mistake_names_its_line_and_disables_only_its_provider(
    user, model, catalog, addition, message, disabled
):
    (user.state / "models.yml").write_text(FILE.format(url=model.url) + addition)
    own = catalog()
    (problem,) = own.problems
    assert problem.startswith(f"{user.state}/models.yml:{message}") and "secret" not in problem
    assert [each.id for each in own.models] == (["a"] if disabled else ["a", "b"])


def test_a_disabled_provider_does_not_fall_back_to_its_public_host(user, catalog):
    (user.state / "models.yml").write_text("providers:\n  groq:\n    baseURL: http://127.0.0.1:1\n")
    user.env["GROQ_API_KEY"] = "key-0123456789"
    for selector in ("", "groq/openai/gpt-oss-120b"):
        with pytest.raises(OmpError, match=r"models\.yml:3: provider groq is off"):
            resolve(catalog(), selector)


def test_the_originals_file_serves_when_there_is_no_other(newcomer, model):
    text = "\ufeff" + FILE.format(url=model.url).replace("\n", "\r\n")
    newcomer.write(newcomer.state / "agent" / "models.yml", text)
    assert list(listed(newcomer)) == ["good/a", "other/b"]


def test_a_local_session_is_not_resumed_elsewhere_while_its_server_is_down(user, model):
    routes = {"/v1/models": {"data": [{"id": "big", "max_model_len": 60_000}]}, "/v1/chat/completions": HELLO}
    with site(routes) as server:
        user.env["VLLM_BASE_URL"] = server.url
        user.chat(flags=["-m", "vllm/big"])
        routes.clear()
        assert "vllm is not available" in user.chat(flags=["-c"], code=1).stderr
    assert not model.requests


def test_an_unknown_default_model_names_its_setting(user):
    user.configure({"modelRoles": {"default": "nope"}})
    assert "comes from modelRoles" in user.chat(code=1).stderr
