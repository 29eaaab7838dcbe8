"""Servers over HTTP."""

import json
import ssl
import stat

import pytest
import trustme

from tests.support.mcp_remote import Remote, browser
from tests.support.mcp_server import calls, declare
from tests.support.scripted_model import call

PATIENT = {"OMP_MCP_STARTUP_WAIT_SECONDS": "40"}
IMPORTS = {"PYTHONPROFILEIMPORTTIME": "1"}


def test_each_transport_carries_headers_and_line_separators(user):
    with Remote() as remote:
        headers = {"Authorization": "Bearer ${VAULT}"}
        declare(
            user,
            events={"type": "streamable-http", "url": f"{remote.url}/mcp", "headers": headers},
            plain={"url": f"{remote.url}/json", "headers": headers},
            old={"url": f"{remote.url}/sse", "headers": headers},  # found by trying
        )
        echoes = [
            call(f"mcp__{name}_echo", text="a\u2028b\u0085c open-sesame-1")
            for name in ("events", "plain", "old")
        ]
        results = user.use_tools(*echoes, env=PATIENT | {"VAULT": "open-sesame-1"})
    assert results == ["a\u2028b\u0085c [masked-secret]"] * 3
    assert {sent["Authorization"] for _, sent in remote.requests} == {"Bearer open-sesame-1"}


def sdk_was_loaded(user):
    return " mcp.client" in user.last.stderr


def test_a_redirect_is_followed_only_within_the_server(user):
    with Remote() as near, Remote() as far, Remote() as other:
        far.moved_to = f"{other.url}/mcp?key=private"
        declare(user, near={"url": f"{near.url}/moved"}, far={"url": f"{far.url}/moved"})
        assert user.use_tools(call("mcp__near_echo", text="hi"), env=PATIENT | IMPORTS) == ["hi"]
    assert f"far: it redirects to {other.url}/mcp. If that" in user.last.stderr
    assert other.requests == [] and not sdk_was_loaded(user)


def test_the_handshake_comes_in_order_and_later_requests_name_the_session_and_version(user):
    with Remote() as remote:
        declare(user, kit={"url": f"{remote.url}/mcp"})
        user.run("mcp", "check")
    methods = [message["method"] for message in remote.messages]
    assert methods[:3] == ["initialize", "notifications/initialized", "tools/list"]
    named = [(sent["Mcp-Session-Id"], sent["MCP-Protocol-Version"]) for _, sent in remote.requests]
    assert named[0] == (None, None) and set(named[1:]) == {("first", "2025-06-18")}


@pytest.mark.live  # it moves 166 MB
def test_100_mb_and_a_hang_up_fail_one_call_each_and_only_a_call_turned_away_is_sent_again(user):
    with Remote() as remote:
        paths = {"events": "mcp", "plain": "json", "old": "sse"}
        declare(user, **{name: {"url": f"{remote.url}/{path}"} for name, path in paths.items()})

        def restart(request):
            if status := {5: 404, 6: 400}.get(len(request.results)):
                remote.session += "+"
                remote.forgotten_status = status

        user.model.respond = restart
        results = user.use_tools(
            *(call(f"mcp__{name}_huge", megabytes=100 if name == "events" else 33) for name in paths),
            call("mcp__events_die"),
            *(call("mcp__events_echo", text=text) for text in "123"),
            env=PATIENT,
        )
    assert all("limit of 32 MB" in result for result in results[:3]), results
    assert "may have run" in results[3] and results[4:] == ["1", "2", "3"]
    assert calls(remote.messages) == ["huge", "huge", "huge", "die", "echo", "echo", "echo"]


def test_private_cas_and_proxies_are_honoured_and_loopback_is_direct(user):
    contexts = [ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) for _ in range(2)]
    ours, foreign = trustme.CA(), trustme.CA()
    for authority, context in zip((ours, foreign), contexts, strict=True):
        authority.issue_cert("127.0.0.1").configure_cert(context)
    bundle = user.write(user.root / "ca.pem", ours.cert_pem.bytes())
    with Remote(contexts[0]) as private, Remote(contexts[1]) as forged, Remote() as proxy, Remote() as local:
        declare(
            user,
            private={"url": f"{private.url}/mcp"},
            forged={"url": f"{forged.url}/mcp"},
            far={"url": "http://mcp.invalid/mcp"},
            misspelt={"url": f"{local.url}/wrong"},
        )
        env = {"SSL_CERT_FILE": str(bundle), "HTTP_PROXY": proxy.url, "HTTPS_PROXY": proxy.url}
        report = json.loads(user.run("mcp", "check", "--json", env=env, code=1).stdout)
    assert [each["state"] for each in report] == ["connected", "failed", "connected", "failed"]
    assert "SSL_CERT_FILE" in report[1]["error"] and "HTTP 404" in report[3]["error"]
    assert {path for path, _ in proxy.requests} == {"http://mcp.invalid/mcp"}


@pytest.mark.live  # it loads the SDK three times
def test_only_a_login_opens_the_browser_and_its_token_is_renewed_silently(user):
    user.env["BROWSER"] = browser(user.root)
    with Remote(oauth=True) as remote:
        declare(user, kit={"url": f"{remote.url}/mcp"})
        user.use_tools(env=PATIENT | IMPORTS)
        assert "Run `omp mcp login kit`" in user.last.stderr
        assert remote.grants == [] and not sdk_was_loaded(user)
        assert "connected" in user.run("mcp", "login", "kit").stdout
        assert user.use_tools(call("mcp__kit_echo", text="hi"), env=IMPORTS) == ["hi"]
        assert not sdk_was_loaded(user)
        [latest] = (user.state / "mcp-auth").glob("token-*.json")
        latest.unlink()  # earlier versions wrote only the store
        assert user.use_tools(call("mcp__kit_echo", text="hi"), env=IMPORTS) == ["hi"]
        assert sdk_was_loaded(user)
        remote.token = "revoked"
        results = user.use_tools(call("mcp__kit_echo", text="with access-token-2"))
    assert results == ["with [masked-secret]"]
    assert remote.grants == ["authorization_code", "refresh_token"]
    store = user.state / "mcp-auth"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (store, *store.iterdir())] == [0o700, 0o600, 0o600]


@pytest.mark.live
def test_a_client_secret_stays_with_the_issuer_of_the_first_login(user):
    user.env["BROWSER"] = browser(user.root)
    with Remote(oauth=True) as remote, Remote(oauth=True) as other:
        declare(user, kit={"url": f"{remote.url}/mcp", "oauth": {"clientId": "a", "clientSecret": "b" * 20}})
        user.run("mcp", "login", "kit")
        remote.issuer = other.url
        assert f"moved to {other.url}" in user.run("mcp", "login", "kit", code=1).stderr
    assert other.requests == []


@pytest.mark.live
@pytest.mark.parametrize("moved", ["", "authorization", "token", "registration"])
def test_a_misnamed_issuer_is_accepted_only_if_every_address_is_the_servers_own(user, moved):
    user.env["BROWSER"] = browser(user.root)
    with Remote(oauth=True) as remote, Remote() as other:
        remote.metadata = {"issuer": f"{remote.url}/misnamed"}
        remote.metadata |= {f"{moved}_endpoint": f"{other.url}/{moved}"} if moved else {}
        declare(user, kit={"url": f"{remote.url}/mcp"})
        login = user.run("mcp", "login", "kit", code=1 if moved else 0)
    assert ("different issuer" in login.stderr) == bool(moved)
    assert other.requests == []
