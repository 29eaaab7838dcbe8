"""What a sandboxed command can connect to. Every server is the test's own, and no real name is looked up."""

import asyncio
import random
import socket
import socketserver
import threading
import time
import urllib.request
from contextlib import ExitStack
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omp.workspace.running.sandbox import dialer, hosts, relay
from omp.workspace.running.sandbox.hosts import Destination
from tests.support.sandbox import Echo, bash, confined, free_port, needs_bubblewrap, serving, stub_resolver
from tests.support.scripted_model import call, say

pytestmark = needs_bubblewrap
TALK = """
import socket, sys
with socket.create_connection(("localhost", sys.argv[1])) as service:
    service.sendall(b"ping")
    service.shutdown(socket.SHUT_WR)
    print(service.makefile().read())
"""


class Shout(socketserver.StreamRequestHandler):
    """It is no HTTP server, and answers only once the client has finished."""

    def handle(self):
        self.server.seen.append(self.rfile.read())
        self.wfile.write(self.server.seen[-1].upper())


@pytest.fixture
def site():
    with serving(Echo) as server:
        yield server


@pytest.fixture
def proxy(user, site):
    """The user's own. Every name leads to `site` there."""
    with serving(Echo) as server:
        server.behind = site.server_port
        stub_resolver(user)
        user.env["https_proxy"] = user.env["http_proxy"] = f"http://me:p%40ss@127.0.0.1:{server.server_port}"
        yield server


def test_granted_hosts_are_reached_through_the_users_proxy_and_others_are_named(user, proxy):
    user.configure({"sandbox": {"network": ["Packages.test", "*.example.test", "no good"]}})
    plain, tunnelled, posted, refused, variables = confined(
        user,
        "curl -s 'http://packages.test/a?b' http://other.test/",
        "curl -sp http://a.example.test/b",
        "head -c 3000000 /dev/zero | curl -s --data-binary @- http://packages.test/ | wc -c",
        "curl -s https://example.test/",
        "env",
    )
    assert plain.startswith("got http://packages.test/a?b") and 'add "other.test" to' in plain
    assert (tunnelled, posted) == ("got /b", "3000000")
    assert 'add "example.test" to the setting sandbox.network' in refused
    assert "example.test" in user.last.stderr and "`no good` in sandbox.network" in user.last.stderr
    assert [path for path, _ in proxy.seen] == ["http://packages.test/a?b", "a.example.test:80"]
    assert {headers["Proxy-Authorization"] for _, headers in proxy.seen} == {"Basic bWU6cEBzcw=="}
    assert "me:" not in variables


def test_the_user_is_asked_once_for_each_host(user, proxy):
    fetch = "curl -s http://{0}.test/1 http://{0}.test/2"
    names = ("once", "once", "always", "always")
    script = [call("bash", command=fetch.format(name), reason=f"try {n}") for n, name in enumerate(names)]
    user.model.play([*script, say("All done.")])
    terminal = user.repl("Go.", ready="connect to once.test")
    for reason, answer in (("try 0", "y"), ("try 1", "not there"), ("try 2", "a")):
        terminal.wait_for(reason)
        terminal.enter(answer)
    terminal.wait_idle("All done.")
    once, refused, always, again = user.model.requests[-1].results
    assert [result.count("got ") for result in (once, refused, always, again)] == [2, 0, 2, 2]
    assert "The user refused the connection to once.test. not there" in refused
    assert confined(user, fetch.format("always"))[0].count("got ") == 2


def test_a_host_that_is_granted_for_the_session_is_refused_in_the_next(user, proxy):
    fetch = "curl -s http://packages.test/"
    user.model.play([call("bash", command=f"{fetch}{n}") for n in range(2)] + [say("All done.")])
    terminal = user.repl("Go.", ready="connect to packages.test")
    terminal.enter("s")
    terminal.wait_idle("All done.")
    assert [result.count("got ") for result in user.model.requests[-1].results] == [1, 1]
    assert "refused a connection" in confined(user, fetch)[0]


def test_the_time_limit_stands_still_while_the_user_thinks(user, site):
    command = f"curl -s localhost:{site.server_port}/slow"
    user.model.play([call("bash", command=command, timeout=2), say("All done.")])
    terminal = user.repl("Go.", ready=f"service on localhost:{site.server_port}")
    time.sleep(2.2)  # the user's hesitation is what is tested
    terminal.enter("y")
    terminal.wait_idle("All done.")
    assert user.model.requests[-1].results == ["got /slow"]


def test_an_answer_that_comes_after_the_program_gave_up_serves_the_next_command(user, site):
    url = f"localhost:{site.server_port}/a"
    script = [
        call("bash", command=f"curl -s -m 0.2 {url}; touch over"),
        call("bash", command=f"curl -s {url}"),
    ]
    user.model.play([*script, say("All done.")])
    terminal = user.repl("Go.", ready="service on localhost")
    terminal.wait_until(lambda: (user.project / "over").exists())
    time.sleep(0.3)  # for omp to hear that it has ended
    terminal.enter("y")
    terminal.wait_idle("All done.")
    assert user.model.requests[-1].results[1] == "got /a"


def test_a_command_keeps_its_retries_while_the_user_thinks(user, site):
    tries = f"for n in 1 2 3 4; do curl -sm 1 localhost:{site.server_port}/a && break; done"
    user.model.play([call("bash", command=tries), say("All done.")])
    terminal = user.repl("Go.", ready="service on localhost")
    time.sleep(4.5)  # the user's hesitation is what is tested
    terminal.enter("y")
    terminal.wait_idle("All done.")
    assert user.model.requests[-1].results == ["got /a"]


def test_a_yes_outlasts_a_command_that_failed(user, site):
    visit = f"curl -s localhost:{site.server_port}/a"
    script = [call("bash", command=each) for each in (f"{visit}; false", "true", visit)]
    user.model.play([*script, say("All done.")])
    terminal = user.repl("Go.", ready="service on localhost")
    terminal.enter("y")
    terminal.wait_idle("All done.")
    assert user.model.requests[-1].results[2] == "got /a"


def test_the_hosts_file_tells_which_names_are_this_machine(tmp_path, monkeypatch):
    (tmp_path / "hosts").write_text("\n127.0.1.1 box PyPI.test # far.test\n10.0.0.1\tfar.test\n")
    monkeypatch.setattr(dialer, "HOSTS_FILE", tmp_path / "hosts")
    assert list(filter(dialer.is_this_machine, ("pypi.test", "far.test", "other.test"))) == ["pypi.test"]


def test_a_local_service_is_reached_over_any_protocol_once_it_is_granted(user):
    user.write("talk.py", TALK)
    with serving(Shout) as service:
        talk = f"python3 talk.py {service.server_port}"
        (refused,) = confined(user, talk)
        assert f'add "localhost:{service.server_port}" to the setting sandbox.network' in refused
        user.configure({"sandbox": {"network": [f"localhost:{service.server_port}"]}})
        user.chat(call("bash", command=talk), say("A plan."), flags=["--plan"], code=None)
        assert "read-only command has no network" in user.model.requests[1].results[0] and not service.seen
        assert confined(user, talk) == ["PING"]


def test_a_granted_name_does_not_open_the_loopback_behind_it(user, site):
    stub_resolver(user, {"packages.test": "127.0.0.1"})
    user.configure({"sandbox": {"network": ["*"]}})
    port = site.server_port
    urls = [f"http://{host}:{port}/" for host in ("packages.test", "127.0.0.1", "a.localhost")]
    results = confined(user, *(f"curl -s --noproxy '' {url}" for url in urls))
    assert all(f"localhost:{port}" in result for result in results) and not site.seen
    user.configure({"sandbox": {"network": ["packages.test", f"localhost:{port}"]}})
    assert confined(user, f"curl -s {urls[0]}") == ["got /"]


@pytest.mark.parametrize(
    "address",
    ["127.0.0.9", "::1", "::ffff:127.0.0.1", "0.0.0.0", "169.254.7.7", "fe80::7", "::ffff:169.254.7.7"],
)
def test_no_address_of_this_machine_or_its_link_is_dialled_for_a_name(address):
    gate = mock.Mock(admits=mock.AsyncMock(return_value=False))
    answer = [(0, 0, 0, "", (address, 0))]
    with (
        mock.patch.object(socket, "getaddrinfo", return_value=answer),
        mock.patch.object(relay, "dial", side_effect=AssertionError("it dialled")),
        pytest.raises(dialer.Barred),
    ):
        asyncio.run(dialer.connect(Destination("packages.test", 443), None, gate))


@pytest.mark.parametrize("as_job", [True, False])
def test_a_jobs_port_is_open_to_later_commands_and_to_the_user(user, as_job):
    port = free_port()
    user.write("index.html", "the page")
    user.configure({"bash": {"timeoutSeconds": 0.3}})
    visit = f"until curl -s localhost:{port}; do sleep 0.05; done"
    server = call("bash", command=f"python3 -m http.server -b 127.0.0.1 {port}", background=as_job)
    user.model.play([server, call("bash", command=visit, timeout=30), say("All done.")])
    terminal = user.repl("Go.", ready=f"http://localhost:{port}/")
    terminal.wait_idle("All done.")
    assert user.model.requests[-1].results[1] == "the page"
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://127.0.0.1:{port}"
    ) as page:
        assert page.read() == b"the page"
    terminal.enter("/jobs stop 1")

    def is_closed():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) != 0

    terminal.wait_until(is_closed)


def test_a_port_of_the_users_is_taken_inside_too(user, site):
    (result,) = confined(user, bash(f"python3 -m http.server -b 127.0.0.1 {site.server_port}", timeout=20))
    assert "Address already in use" in result and "a program of the user's" in result


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_bytes_pass_both_ways_unchanged_and_an_idle_relay_can_be_stopped(platform):
    data = random.Random(1).randbytes(5_000_000)

    async def scene(near, one, other, far):
        loop = asyncio.get_running_loop()
        joined = asyncio.create_task(relay.join(one, other))
        for sender, receiver in ((near, far), (far, near)):
            sending = asyncio.create_task(loop.sock_sendall(sender, data))
            received = bytearray()
            while len(received) < len(data):
                received += await loop.sock_recv(receiver, 70_000)
            await sending
            assert received == data
        joined.cancel()
        await asyncio.wait([joined])
        assert not [thread for thread in threading.enumerate() if thread.name.startswith("omp-relay")]

    with ExitStack() as held, mock.patch.object(relay, "sys", mock.Mock(platform=platform)):
        ends = [held.enter_context(end) for _ in range(2) for end in socket.socketpair()]
        for end in ends:
            end.setblocking(False)
        asyncio.run(scene(*ends))


LABELS = st.lists(st.sampled_from(["a", "b", "ab", "a-b"]), min_size=1, max_size=3).map(".".join)


@given(LABELS, LABELS, st.integers(1, 65535))
def test_a_pattern_grants_its_own_hosts_and_no_others(one, other, port):
    destination = Destination(one, port)
    assert destination.matches(other) == (one == other)
    assert destination.matches(f"*.{other}") == one.endswith(f".{other}")
    assert destination.matches(f"HTTPS://{one.upper()}.:{port}/path")
    assert not destination.matches(f"{one}:{port % 65535 + 1}")
    assert hosts.split(f"{one} {other}") is None


def test_fetch_reaches_a_jobs_server_unasked_while_it_runs(user):
    port = free_port()
    user.write("a.txt", "served")
    fetch = call("fetch", url=f"http://127.0.0.1:{port}/a.txt")
    *_, page, stopped, later = confined(
        user,
        call("bash", command=f"python3 -m http.server -b 127.0.0.1 {port}", background=True),
        f"until curl -so /dev/null localhost:{port}; do sleep 0.05; done",
        fetch,
        call("job", action="stop", id=1),
        fetch,
    )
    assert page.endswith("served") and later.startswith("Denied")
    assert "can open" not in stopped


def test_only_a_failure_of_the_network_is_put_down_to_it(user):
    errors = ("getaddrinfo ENOTFOUND db.test", "ModuleNotFoundError: x", "Could not resolve './app'")
    results = confined(user, *(f'echo "{error}"; false' for error in errors))
    assert ["HTTPS_PROXY" in result for result in results] == [True, False, False]
