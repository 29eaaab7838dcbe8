"""`omp models login openrouter`, against a server that checks the proof."""

import re
from base64 import urlsafe_b64encode
from hashlib import sha256
from urllib.parse import parse_qsl

import httpx
import pytest

from tests.support.servers import site, write_providers
from tests.support.terminal import Terminal
from tests.support.user import OMP

KEY = "sk-or-made-up"


class Login:
    def __init__(self, user, routes, **env):
        routes["/api/v1/auth/keys"] = self._exchange
        argv = [OMP, "models", "login", "openrouter"]
        self.terminal = Terminal(argv, user.project, user.env | env, columns=400)
        self.terminal.wait_for("or an API key:")
        self.asked = dict(parse_qsl(re.search(r"/auth\?(\S+)", self.terminal.text)[1]))

    def _exchange(self, body):
        proof = urlsafe_b64encode(sha256(body["code_verifier"].encode()).digest()).decode().rstrip("=")
        return {"key": KEY} if (body["code"], proof) == ("the-code", self.asked["code_challenge"]) else 403


@pytest.fixture
def start(user):
    routes = {"/api/v1/key": {}, "/api/v1/models": {"data": []}}
    logins = []

    def begin(**env):
        logins.append(Login(user, routes, **env))
        return logins[-1]

    with site(routes) as server:
        write_providers(user, openrouter={"baseUrl": f"{server.url}/api/v1"})
        yield begin
    for login in logins:
        login.terminal.close()


def test_the_browser_brings_the_code_back(user, start):
    login = start(BROWSER="true")
    callback = login.asked["callback_url"].replace("localhost", "127.0.0.1")
    assert httpx.get(callback.rpartition("/")[0] + "/?code=forged", trust_env=False).status_code == 404
    httpx.get(f"{callback}?code=the-code", trust_env=False)
    login.terminal.wait_for("The key is stored")
    assert KEY in (user.state / "credentials.json").read_text()


@pytest.mark.parametrize(
    ("pasted", "outcome"), [("the-code", "The key is stored"), ("stale", "refused the code")]
)
def test_over_ssh_the_code_is_pasted(user, start, pasted, outcome):
    login = start(SSH_CONNECTION="1 2 3 4", DISPLAY=":0")
    login.terminal.enter(pasted)
    login.terminal.wait_for(outcome)
    assert "callback_url" not in login.asked and pasted not in login.terminal.text
    assert (user.state / "credentials.json").exists() == (pasted == "the-code")
