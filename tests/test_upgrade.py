"""What the released omp stored opens whole with today's code."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
from platformdirs import user_cache_path

from tests.support import user as users
from tests.support.hindsight import FakeHindsight
from tests.support.scripted_model import call, say

pytestmark = pytest.mark.live
RELEASE = "b4727e1"
KEY = "released-key-0123456789"


@pytest.fixture(scope="module")
def released():
    """Within `with released():` the user runs that commit."""
    folder = user_cache_path("omp-tests") / f"release-{RELEASE}"
    if not (folder / "venv/bin/omp").exists():
        (folder / "source").mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parent.parent)
        subprocess.run(["tar", "-x", "-C", folder / "source"], input=archive, check=True)
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        subprocess.run([folder / "venv/bin/pip", "install", "--quiet", folder / "source"], check=True)

    @contextmanager
    def running():
        with patch.object(users, "OMP", str(folder / "venv/bin/omp")):
            yield

    return running


@pytest.fixture
def user(tmp_path, model):
    person = users.User(tmp_path.resolve(), model)
    person.write("a.txt", "one\n")
    person.git("add", "a.txt")
    person.git("commit", "-qm", "Begin")
    yield person
    person.leave()


def test_sessions_and_undo_steps(user, released):
    with released():
        user.chat(call("read", path="a.txt"), say("It says one."), prompt="First prompt")
        user.run("chat", "-c", "-p", "/name Kept title")
        edit = call("edit", path="a.txt", old_string="one", new_string="two")
        user.chat(edit, call("bash", command="echo new > b.txt"), say("Changed."), flags=["-c"])
        before = user.model.requests[-1].json["messages"][1:]
        [stored] = (path.read_bytes() for path in user.sessions())
    [listed] = json.loads(user.run("sessions", "list", "--json").stdout)
    assert listed["title"] == "Kept title"
    assert "Changed." in user.run("sessions", "export", listed["id"], "--format", "html").stdout
    user.chat(say("Still here."), flags=["-c"])
    assert user.model.requests[0].json["messages"][1 : len(before) + 1] == before
    assert user.sessions()[0].read_bytes().startswith(stored)
    for _ in range(2):
        user.run("chat", "-c", "-p", "/undo")
    assert user.git("status", "--short") == ""


def test_local_memories(user, released):
    user.configure({"memory": {"backend": "local"}})
    with released():
        user.run("memory", "retain", "Staging runs on port 8443")
        user.run("memory", "retain", "--global", "I indent with tabs")
        before = json.loads(user.run("memory", "recall", "--json", "staging tabs").stdout)
    assert len(before) == 2
    for item in before:
        found = json.loads(user.run("memory", "recall", "--json", item["text"]).stdout)[0]
        assert (found["id"], found["text"]) == (item["id"], item["text"])


def test_an_outbox(user, released):
    user.configure({"memory": {"backend": "hindsight"}})
    with FakeHindsight() as server:
        user.env["HINDSIGHT_API_URL"] = server.url
        server.status = 500
        with released():
            user.chat(call("retain", text="Deploys need the VPN"), say("Noted."), prompt="During the outage")
        server.status = None
        user.run("memory", "sync")
        delivered = json.dumps(server.documents())
        assert "Deploys need the VPN" in delivered and "During the outage" in delivered


def test_keys_grants_and_trust(user, model, released):
    user.write(
        ".omp/config.yml", "sandbox: {enabled: false}\nhooks: [{event: prompt, command: sh hook.sh}]\n"
    )
    user.write("hook.sh", "echo The trusted hook ran")
    with released():
        user.run("models", "login", "local", stdin=KEY)
        user.run("trust")
        model.play([call("bash", command="touch one"), say("Touched.")])
        terminal = user.repl("Go.")
        terminal.wait_for("Always allow")
        terminal.child.send("a\r")
        terminal.wait_for("Touched.")
        terminal.close()
    user.chat(call("bash", command="touch two"), say("Done."))
    assert (user.project / "two").exists()
    assert model.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert "The trusted hook ran" in model.requests[0].text
