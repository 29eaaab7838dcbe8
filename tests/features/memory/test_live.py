"""A real Hindsight server, and a real embedding model."""

import json
import os
import subprocess
import uuid
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest

from tests.support.live import SERVERS, free_port
from tests.support.scripted_model import call, say

pytestmark = pytest.mark.live
TOKEN = "live-token-4711"


class Server:
    def __init__(self):
        # As root, the database runs as `nobody`, who cannot enter root's home folder.
        cache = Path("/var/tmp") if os.geteuid() == 0 else Path.home() / ".cache"
        self.folder, self.port = cache / f"omp-hindsight-{os.geteuid()}", free_port()

    def start(self):
        command = [SERVERS / "hindsight-server", "start", self.folder, str(self.port)]
        self.url = subprocess.check_output(
            command, env=os.environ | {"HINDSIGHT_TEST_TOKEN": TOKEN}, text=True
        )

    def get(self, route, **query):
        url = f"{self.url.strip()}/v1/default/banks/{quote(self.bank, safe='')}/{route}"
        return httpx.get(
            url, params=query, headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False
        ).json()

    def everything(self):
        """All the text of the bank that the API gives."""
        documents = [self.get(f"documents/{quote(each['id'])}") for each in self.get("documents")["items"]]
        operations = self.get("operations", limit=100)["operations"]
        payloads = [self.get(f"operations/{each['id']}", include_payload=True) for each in operations]
        facts = [self.get("memories/list"), self.get("memories/list", state="invalidated")]
        return json.dumps([documents, payloads, facts, self.get("directives", active_only=False)])

    def stop(self):
        subprocess.run([SERVERS / "hindsight-server", "stop", self.folder], check=True)


@pytest.fixture(scope="module")
def real_server():
    server = Server()
    server.start()
    yield server
    server.stop()


@pytest.fixture
def real(user, real_server):
    bank = f"test {uuid.uuid4().hex} %?#é"
    settings = {"apiUrl": real_server.url.strip(), "apiToken": TOKEN, "bankId": bank, "timeoutSeconds": 120}
    user.configure({"memory": {"backend": "hindsight"}, "hindsight": settings})
    real_server.bank = bank
    return real_server


def listed(user, *flags):
    return json.loads(user.run("memory", "list", "--json", *flags).stdout)


def test_retain_recall_reflect_forget(user, real, recall):
    assert recall("staging") == recall("???") == listed(user) == []
    user.env["HINDSIGHT_BANK_MISSION"] = "Be brief"
    for _ in range(2):
        assert "Nothing is lost" not in user.run("memory", "retain", "Staging runs on port 8443").stderr
    assert recall("which port has staging? " + "staging 港 " * 900) == ["Staging runs on port 8443"]
    del user.env["HINDSIGHT_BANK_MISSION"]
    assert "omp memory retain) Staging runs" in user.run("memory", "reflect", "Staging's port?").stdout
    wrong = {"HINDSIGHT_API_TOKEN": "wrong"}
    assert "refused the token" in user.run("memory", "recall", "port", env=wrong, code=1).stderr
    user.run("memory", "forget", "..", code=1)
    user.run("memory", "forget", "0" * 12, code=1)
    [item] = listed(user)
    user.run("memory", "forget", item["id"])
    assert recall("staging port") == []


@pytest.mark.parametrize("mode", ["full-session", "last-turn"])
def test_a_short_session_reaches_a_clone_on_another_machine(user, real, mode):
    clone, elsewhere = user.root / "clone", user.root / "elsewhere"
    user.git("init", "-q", str(clone))
    user.git("remote", "add", "origin", "git@example.com:team/app.git")
    user.git("remote", "add", "origin", "https://example.com/team/app", cwd=clone)
    user.env |= {"HINDSIGHT_RETAIN_MODE": mode, "HINDSIGHT_USER_ID": "ada"}
    user.chat(say("Noted."), prompt="We deploy to the quokka cluster.")
    user.chat(say("Noted."), prompt="The deploy needs a numbat ticket.", flags=["-c"])
    user.run("memory", "sync")
    elsewhere.mkdir()
    for name in ("config.yml", "models.yml"):
        (elsewhere / name).write_bytes((user.state / name).read_bytes())
    script = call("recall", query="deploy cluster ticket"), say("There.")
    user.chat(*script, prompt="Where do we deploy?", cwd=clone, env={"OMP_HOME": str(elsewhere)})
    [found] = user.model.requests[-1].results
    assert found.count("quokka") == found.count("numbat") == 1
    teammate = {"OMP_HOME": str(elsewhere), "HINDSIGHT_USER_ID": "bob"}
    assert user.run("memory", "recall", "--json", "deploy cluster", cwd=clone, env=teammate).stdout == "[]\n"


def test_rules_edits_and_replacements(user, real, recall):
    rule = user.run("memory", "retain", "--rule", "Indent with tabs").stdout.split()[1].rstrip(".")
    user.run("memory", "edit", rule, "Indent with spaces")
    assert [each["content"] for each in real.get("directives")["items"]] == ["Indent with spaces"]
    fact = user.run("memory", "retain", "Deploys go through Argo").stdout.split()[1].rstrip(".")
    user.run("memory", "edit", fact, "Deploys go through Flux")
    assert recall("deploys go through") == ["Deploys go through Flux"] and "Argo" not in real.everything()
    user.run("memory", "edit", listed(user)[0]["id"], "Deploys go through Argo")
    assert recall("deploys go through") == ["Deploys go through Argo"] and "Flux" not in real.everything()
    assert "software project" in real.get("config")["config"]["retain_mission"]
    user.run("memory", "retain", "Staging runs on port 8443")
    user.run("memory", "retain", "Staging moved to 9000")
    assert "8443" not in str(recall("staging port"))
    user.run("memory", "retain", "Staging runs on port 8443")
    assert "8443" in str(recall("staging port"))
    user.git("remote", "add", "origin", "git@example.com:team/app.git")
    user.run("memory", "sync")
    tag = json.loads(user.run("memory", "status", "--json").stdout)["tag"]
    assert {each["tags"][0] for kind in ("documents", "directives") for each in real.get(kind)["items"]} == {
        tag
    }


def test_the_servers_scores_admit_a_paraphrase_and_no_unrelated_prompt(user, real):
    facts = ["Invoices are rendered as PDF every night", "Staging runs on port 8443", "Use tabs in Makefiles"]
    user.run("memory", "import", stdin=json.dumps([{"text": text} for text in facts]))
    prompts = [
        "when do billing documents get generated?",
        "write a haiku",
        "what is the best port wine for dinner?",
    ]
    runs = [user.chat(say("Ok."), prompt=prompt, flags=["--no-session"]) for prompt in prompts]
    assert [[fact for fact in facts if fact in run.stderr] for run in runs] == [facts[:1], [], []]


def test_a_file_recalls_the_facts_that_name_it(user, real):
    user.write("billing/totals.py", "")
    user.run("memory", "retain", "Invoices are rounded half up in billing/totals.py")
    user.run("memory", "retain", "--global", "I want docstrings in totals.py")
    user.run("memory", "retain", "Their totals.py is elsewhere", cwd=user.home)
    user.chat(call("read", path="billing/totals.py"), say("Ok."))
    sent = user.model.requests[-1].text
    assert "half up" in sent and "docstrings" in sent and "elsewhere" not in sent


def test_forgotten_text_is_nowhere_on_the_server(user, real, recall):
    user.chat(say("Noted."), prompt="The door code is wombat. Lunch is at noon.")
    user.run("memory", "retain", "A wombat opens the door")
    assert "wombat" in real.everything()
    user.run("memory", "forget", "--match", "wombat", "--yes")
    assert "wombat" not in real.everything() and "Lunch" in str(recall("lunch at noon"))
    user.chat(say("Yes, wombat."), prompt="Again", flags=["-c"])
    user.run("memory", "sync")
    assert "wombat" not in real.everything()
    user.chat(say("Noted."), prompt="Lunch again")
    user.run("memory", "clear", "--yes")
    assert "Lunch" not in real.everything()


@pytest.mark.parametrize("dynamic", ["false", "true"])
def test_projects_stay_apart(user, real, recall, dynamic):
    user.env |= {"HINDSIGHT_DYNAMIC_BANK_ID": dynamic, "HINDSIGHT_AGENT_NAME": uuid.uuid4().hex}
    stranger = user.root / "b" / "app"
    user.git("init", "-q", str(stranger))
    user.run("memory", "retain", "The zebra is ours")
    user.run("memory", "retain", "--global", "I like a zebra")
    assert recall("zebra", cwd=stranger) == ["I like a zebra"]
    user.run("memory", "forget", listed(user)[0]["id"], cwd=stranger, code=1)
    user.run("memory", "retain", "The zebra is ours", cwd=stranger)
    user.run("memory", "clear", "--yes", cwd=stranger)
    assert recall("zebra", cwd=stranger) == ["I like a zebra"]
    assert sorted(recall("zebra")) == ["I like a zebra", "The zebra is ours"]


def test_import_and_export(user, real):
    items = [
        {
            "text": f"Ticket {n} is closed",
            "source": f"day {n // 50}",
            "timestamp": "2026-03-01T10:00:00+00:00",
        }
        for n in range(120)
    ]
    user.run("memory", "import", stdin=json.dumps(items))
    back = [json.loads(line) for line in user.run("memory", "export").stdout.splitlines()]
    assert [{key: item[key] for key in items[0]} for item in back] == items


def test_an_outage_loses_nothing(user, real, recall):
    user.run("memory", "retain", "Before the outage came the walrus")
    real.stop()
    assert "Nothing is lost" in user.run("memory", "retain", "During the outage came the heron").stderr
    run = user.chat(say("Noted."), prompt="The outage also brought an axolotl.")
    assert run.stdout == "Noted.\n" and run.stderr.count("Cannot reach") == 1
    real.start()
    assert "Delivered 2 retains" in user.run("memory", "sync").stderr
    found = " ".join(recall("what came with the outage?"))
    assert [found.count(animal) for animal in ("walrus", "heron", "axolotl")] == [1, 1, 1]


def test_embeddings_find_a_paraphrase(user, local, recall):
    texts = [
        "Invoices are rendered as PDF every night",
        "The cat sleeps on the sofa",
        "Use tabs in Makefiles",
    ]
    user.run("memory", "import", stdin=json.dumps([{"text": text} for text in texts]))
    assert recall("billing documents") == []
    user.env = {**os.environ, **user.env, "OMP_HOME": str(user.state)}  # with the way to the model hub
    user.env.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
    user.run("config", "set", "memory.embeddings", "true")
    assert recall("billing documents") == texts[:1]
    assert recall("???") == []
    missing = {"OMP_MEMORY_EMBEDDING_MODEL": str(user.root / "nowhere")}
    assert (
        "Cannot load the embedding model" in user.run("memory", "recall", "cat", env=missing, code=1).stderr
    )
