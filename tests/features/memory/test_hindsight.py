import json

import pytest

from omp.base.project import find_project
from omp.features.memory.hindsight.place import project_name
from tests.support.scripted_model import Reply, call, say
from tests.support.servers import proxy_to, tls_model
from tests.support.user import eventually

KEY = "sk-" + "made0up" * 5


def outbox(user):
    return list(user.state.glob("hindsight/outbox/*.json"))


def contents(server):
    return [document["content"] for document in server.documents()]


def test_a_one_turn_session_is_retained_at_exit_but_not_again_after_a_clear(user, hindsight):
    user.write("a.txt", "file content")
    run = user.chat(call("read", path="a.txt"), say("It is short."), prompt="Look at a.txt")
    [text] = contents(hindsight)
    assert "Look at a.txt" in text and "It is short." in text and "file content" not in text
    assert "Hindsight" not in run.stderr  # an unknown bank is no failure
    user.run("memory", "clear", "--yes")
    user.chat(say("Fine."), prompt="The new numbat", flags=["-c"])
    [text] = contents(hindsight)
    assert "numbat" in text and "a.txt" not in text


@pytest.mark.parametrize(("mode", "documents"), [("full-session", 1), ("last-turn", 3)])
def test_every_nth_turn_is_retained_once(user, hindsight, mode, documents):
    user.model.play(say(f"Reply {n}.") for n in range(5))
    terminal = user.repl(env={"HINDSIGHT_RETAIN_MODE": mode, "HINDSIGHT_RETAIN_EVERY_N_TURNS": "2"})
    for n in range(5):
        terminal.enter(f"Prompt {n}.")
        terminal.wait_idle(f"Reply {n}.")
        eventually(lambda n=n: len(hindsight.operations) == (n + 1) // 2)
    terminal.close()
    assert len(contents(hindsight)) == documents
    everything = " ".join(contents(hindsight))
    assert all(everything.count(f"{word} {n}.") == 1 for word in ("Prompt", "Reply") for n in range(5))


def test_compaction_loses_neither_turns_nor_what_was_recalled(user, hindsight):
    hindsight.seed("The marker is quokka")
    user.chat(say("A long answer. " * 500), prompt="The marker, first?")
    user.chat(say("Noted."), prompt="Second", flags=["-c"])
    user.run("chat", "-c", "-p", "/compact", env={"OMP_COMPACTION_KEEP_RECENT_TOKENS": "1"})
    user.chat(say("Done."), prompt="Third", flags=["-c"])
    request = user.model.requests[0].text
    assert "A long answer" not in request and request.count("quokka") == 1
    assert all(word in contents(hindsight)[1] for word in ("first", "Second", "Third"))
    user.chat(say("Done."), prompt="Fourth", flags=["-c"], env={"OMP_MEMORY_BACKEND": "off"})
    after = user.model.requests[0].text
    assert "quokka" not in after and "A long answer" not in after
    assert after.count("<summary>") == after.count("Third") == 1


def test_global_memories_follow_the_person_and_not_the_login(user, hindsight, recall):
    def machine(name, **more):
        return {"OMP_HOME": str(user.root / name), "OMP_MEMORY_BACKEND": "hindsight", **more}

    user.git("config", "--global", "user.email", "ada@example.com")
    user.run("memory", "retain", "--global", "I like a zebra")
    user.git("config", "--global", "--unset", "user.email")
    assert recall("zebra") == ["I like a zebra"]
    assert recall("zebra", env=machine("laptop", HINDSIGHT_USER_ID="Ada@example.com")) == ["I like a zebra"]
    user.run("memory", "retain", "--global", "I fear a zebra", env=machine("teammate"))
    assert recall("zebra", env=machine("another teammate")) == []
    assert "example.com" not in str(hindsight.calls)


def test_a_teammate_gets_facts_and_rules_with_their_author_but_no_conversation(user, hindsight, recall):
    teammate = {"HINDSIGHT_USER_ID": "bob"}
    user.env["HINDSIGHT_USER_ID"] = "ada"
    user.chat(say("Noted."), prompt="My zebra is private.")
    user.run("memory", "retain", "The zebra is ours")
    user.run("memory", "retain", "--rule", "Never feed it")
    [found] = json.loads(user.run("memory", "recall", "--json", "zebra", env=teammate).stdout)
    assert (found["text"], found["author"]) == ("The zebra is ours", "ada")
    assert "Never feed it" in str(hindsight.directives) and len(recall("zebra")) == 2
    user.chat(say("Noted."), prompt="My zebra is public.", env={"OMP_HINDSIGHT_SHARE_CONVERSATIONS": "1"})
    assert "public" in str(recall("zebra", env=teammate))


def test_conversations_that_a_released_omp_shared_become_their_authors_own(user, hindsight, recall):
    user.chat(say("Noted."), prompt="My zebra.")
    [mine] = hindsight.documents()
    tag = json.loads(user.run("memory", "status", "--json").stdout)["tag"]
    private = mine["tags"]
    mine |= {"tags": [tag], "metadata": {"session_id": mine["document_id"]}}
    hindsight.banks["omp"]["other"] = {
        "document_id": "other",
        "content": "[user] Their zebra.",
        "tags": [tag],
        "metadata": {"session_id": "other"},
    }
    (user.state / "hindsight/state.json").unlink()
    user.env["HINDSIGHT_USER_ID"] = "ada"
    assert "Their" not in str(recall("zebra"))
    user.run("memory", "sync")
    assert mine["tags"][0].partition(":")[0] == private[0].partition(":")[0] == "author"
    assert "My zebra" in str(recall("zebra"))


def test_forgotten_text_leaves_the_server_and_is_not_sent_again(user, hindsight):
    user.env["HINDSIGHT_USER_ID"] = "ada"
    user.chat(say("Noted."), prompt="The door code is wombat. Lunch is at noon.")
    user.run("memory", "retain", "A wombat opens the door")
    laptop = {"OMP_HOME": str(user.root / "laptop"), "OMP_MEMORY_BACKEND": "hindsight"}
    user.run("memory", "forget", "--match", "wombat", "--yes", env=laptop)
    assert "wombat" not in hindsight.everything() and "Lunch" in hindsight.everything()
    user.chat(say("Yes, wombat."), prompt="Again", flags=["-c"])
    assert "wombat" not in hindsight.everything() and "Again" in hindsight.everything()
    user.run("memory", "clear", "--yes")
    assert "Lunch" not in hindsight.everything()


def test_a_conversation_forgotten_by_its_id_is_not_sent_again(user, hindsight):
    user.chat(say("A numbat, then. Good. Fine. Done."), prompt="The door code is wombat.")
    [item] = json.loads(user.run("memory", "list", "--json").stdout)
    user.run("memory", "forget", item["id"])
    user.chat(say("Ok."), prompt="Again", flags=["-c"])
    assert "Again" in hindsight.everything() and "mbat" not in hindsight.everything()


def test_forgetting_waits_only_for_a_retain_that_holds_the_text(user, hindsight):
    user.run("memory", "retain", "A wombat opens the door")
    hindsight.outcome = "processing"
    user.env["OMP_HINDSIGHT_TIMEOUT_SECONDS"] = "1"
    user.chat(say("Noted."), prompt="Lunch is at noon.")
    user.run("memory", "forget", "--match", "wombat", "--yes")
    assert "wombat" not in hindsight.everything()
    assert "Try again" in user.run("memory", "forget", "--match", "Lunch", "--yes", code=1).stderr


def test_an_edit_leaves_none_of_the_old_words_on_the_server(user, hindsight):
    user.run("memory", "retain", "Deploys go through Argo")
    [item] = json.loads(user.run("memory", "list", "--json").stdout)
    user.run("memory", "edit", item["id"], "Deploys go through Flux")
    assert "Argo" not in hindsight.everything() and contents(hindsight) == ["Deploys go through Flux"]


def test_a_new_remote_keeps_the_memory_and_a_clear_spares_the_old_remotes_team(user, hindsight, recall):
    user.git("remote", "add", "origin", "git@example.com:team/app.git")
    user.run("memory", "retain", "The zebra is ours")
    user.run("memory", "retain", "--rule", "Never feed it")
    user.git("remote", "set-url", "origin", "git@example.com:firm/shop.git")
    user.chat(say("Ok."), prompt="Whose is the zebra?")
    assert all(text in user.model.requests[0].text for text in ("The zebra is ours", "Never feed it"))
    user.run("memory", "clear", "--yes")
    assert recall("zebra") == [] and contents(hindsight) == ["The zebra is ours"]


def test_a_higher_limit_asks_for_more(user, hindsight):
    user.run("memory", "recall", "--limit", "50", "zebra")
    assert hindsight.posted("memories/recall")[0].json["max_tokens"] == 5 * 1024


def test_retained_is_said_only_of_what_is_stored(user, hindsight):
    hindsight.finds_facts = False
    assert "stored nothing" in user.run("memory", "retain", "Hmm", code=1).stderr
    hindsight.status = 503
    assert user.run("memory", "retain", "A fact").stdout.startswith("Queued")


def test_a_rule_holds_in_an_outage(user, hindsight):
    user.run("memory", "retain", "--rule", "Never push to main")
    hindsight.status = 503
    user.chat(say("Ok."))
    assert "Never push to main" in user.model.requests[0].text


def test_a_teams_own_retain_mission_is_left_alone(user, hindsight):
    user.run("memory", "retain", "A fact")
    assert "software project" in hindsight.retain_missions["omp"]
    hindsight.retain_missions["omp"] = "Ours"
    user.run(
        "memory",
        "retain",
        "Another",
        env={"OMP_HOME": str(user.root / "other"), "OMP_MEMORY_BACKEND": "hindsight"},
    )
    assert hindsight.retain_missions["omp"] == "Ours"


def test_a_kill_loses_nothing(user, hindsight):
    user.model.play([say("never", hold_at=-1)])
    process = user.start("chat", "-p", "Remember the axolotl", env={"HINDSIGHT_AUTO_RECALL": "0"})
    eventually(lambda: user.model.requests)
    assert not hindsight.posted("memories/recall")
    user.run("memory", "sync")
    assert contents(hindsight) == []  # it is not yet the third turn
    process.kill()
    process.wait()
    user.run("memory", "sync")
    assert "axolotl" in contents(hindsight)[0] and outbox(user) == []


def test_an_outage_warns_once_and_the_next_launch_delivers(user, hindsight):
    hindsight.status = 500
    run = user.chat(call("retain", text="A fact"), say("Done."), prompt="During the outage")
    assert run.stdout == "Done.\n" and run.stderr.count("HTTP 500") == 1
    assert "Nothing is lost" in user.run("memory", "sync", code=1).stderr
    assert json.loads(user.run("memory", "status", "--json").stdout)["pending"] == 2
    hindsight.status = None
    user.repl(cwd=user.home)
    eventually(lambda: not outbox(user))
    assert len(contents(hindsight)) == 2


def test_exit_does_not_wait_for_the_next_retry(user, hindsight):
    hindsight.status = 503
    user.run("memory", "retain", "A fact")
    user.model.play([say("Hello.")])
    terminal = user.repl()
    terminal.wait_for("HTTP 503")
    terminal.enter("Hi")
    terminal.wait_idle("Hello.")
    terminal.enter("/exit")
    assert terminal.wait_exit() == 0 and len(outbox(user)) == 2


def test_a_silent_server_costs_one_warning(user, hindsight):
    hindsight.awake.clear()
    run = user.chat(say("Done."), prompt="Is anyone there?")
    assert run.stdout == "Done.\n" and run.stderr.count("\n") == 1 and len(outbox(user)) == 1


def test_a_slow_recall_is_waited_for(user, hindsight):
    hindsight.seed("The marker is quokka")
    hindsight.delay = 0.8
    user.chat(say("Done."), prompt="The marker?", env={"HINDSIGHT_AUTO_RETAIN": "false"})
    assert user.model.requests[0].text.count("quokka") == 1 and not hindsight.posted("memories")


def test_a_late_recall_joins_a_later_request(user, hindsight):
    hindsight.seed("The marker is quokka")
    hindsight.awake.clear()

    def respond(request):
        hindsight.awake.set()
        return say("Done.") if "quokka" in request.text else Reply(calls=[("todo", {"todos": []})])

    user.model.respond = respond
    run = user.chat(prompt="The marker?")
    assert "slow to answer" in run.stderr
    assert [request.text.count("quokka") for request in user.model.requests][
        :: len(user.model.requests) - 1
    ] == [0, 1]


def test_a_repeated_delivery_adds_nothing(user, hindsight):
    hindsight.status = 503
    assert "Nothing is lost" in user.run("memory", "retain", "A fact").stderr
    [path] = outbox(user)
    parcel, hindsight.status = path.read_bytes(), None
    user.run("memory", "sync")
    path.write_bytes(parcel)  # as after a kill between sending and noting it
    user.run("memory", "sync")
    assert len(hindsight.operations) == 1 and contents(hindsight) == ["A fact"]


def test_a_retain_that_fails_on_the_server_is_kept(user, hindsight):
    hindsight.outcome = "failed"
    assert "could not store a retain: no model" in user.run("memory", "retain", "A fact").stderr
    hindsight.outcome = "completed"
    user.run("memory", "sync")
    assert contents(hindsight) == ["A fact"] and outbox(user) == []


def test_another_projects_parcels_go_only_to_their_own_account(user, hindsight):
    hindsight.token = "the-right-token"
    assert "refused the token" in user.run("memory", "retain", "A fact").stderr
    assert "HINDSIGHT_API_TOKEN" in user.run("doctor", code=1).stdout
    right = {"HINDSIGHT_API_TOKEN": hindsight.token}
    user.run("memory", "sync", cwd=user.home, env=right)
    assert contents(hindsight) == []
    user.run("memory", "sync", env=right)
    assert contents(hindsight) == ["A fact"]


def test_no_secret_is_queued_or_sent(user, hindsight):
    text = f"Use {KEY} with DB_PASSWORD=hunter2 at postgres://bob:s3cret@db/app"
    user.git("remote", "add", "origin", "https://bob:s3cret@example.com/team/app.git")
    user.env |= {"HINDSIGHT_DEBUG": "1", "HINDSIGHT_BANK_MISSION": text}
    user.chat(
        *(call(tool, text=text, query=text) for tool in ("retain", "recall", "reflect")),
        say(text),
        prompt=text,
    )
    hindsight.status = 500
    user.run("memory", "import", stdin=json.dumps({"text": text, "source": text}))
    sent = " ".join(f"{each.bank} {each.route} {each.text}" for each in hindsight.calls)
    kept = " ".join(path.read_text() for path in user.state.glob("hindsight/**/*.*"))
    assert "DB_PASSWORD" in sent and "DB_PASSWORD" in kept and "/reflect: 200" in kept
    assert not [secret for secret in (KEY, "hunter2", "s3cret") if secret in sent + kept]


def test_the_environment_wins(user, hindsight):
    ignored = {"apiToken": "file-token", "agentName": "file", "recallBudget": "low", "recallMaxTokens": 5}
    user.configure({"memory": {"backend": "hindsight"}, "hindsight": ignored})
    names = {"API_TOKEN": "env-token", "AGENT_NAME": "ada", "DYNAMIC_BANK_ID": "yes", "RECALL_BUDGET": "HIGH"}
    user.env |= {f"HINDSIGHT_{name}": value for name, value in (names | {"RECALL_MAX_TOKENS": "77"}).items()}
    user.run("memory", "recall", "anything")
    own, personal = sorted(hindsight.calls, key=lambda each: each.bank)
    assert own.bank.startswith("ada::app-") and personal.bank == "ada::global"
    assert own.headers["Authorization"] == "Bearer env-token"
    assert (own.json["budget"], own.json["max_tokens"]) == ("high", 77)


def test_an_invalid_value_is_named(user, hindsight):
    for name, value in {
        "BANK_ID": "..",
        "API_URL": "127.0.0.1",
        "API_TOKEN": "a\nb",
        "DEBUG": "maybe",
    }.items():
        refusal = user.run("memory", "sync", env={f"HINDSIGHT_{name}": value}, code=1)
        assert f"HINDSIGHT_{name}" in refusal.stderr


def test_a_blanked_mission_is_cleared(user, hindsight):
    user.run("memory", "retain", "A fact", env={"HINDSIGHT_BANK_MISSION": "Be brief"})
    assert hindsight.missions == {"omp": "Be brief"}
    user.run("memory", "reflect", "Why?")
    assert hindsight.missions == {"omp": None}


def test_clones_share_a_name_and_namesakes_do_not(user):
    def name_with(url):
        user.git("config", "remote.origin.url", url)
        return project_name(find_project(user.project))

    without_remote = project_name(find_project(user.project))
    spellings = [
        "git@example.com:Team/app.git",
        "https://u:p@example.com/team/app/",
        "ssh://example.com:22/team/app",
    ]
    assert len(set(map(name_with, spellings))) == 1
    assert len({name_with(spellings[0]), name_with("git@example.com:other/app.git"), without_remote}) == 3


def test_private_authorities_and_proxies_are_honoured_and_loopback_is_direct(user, hindsight):
    trusting = {"SSL_CERT_FILE": str(user.root / "ca.pem")}
    with tls_model(trusting["SSL_CERT_FILE"]) as secure, proxy_to(secure.server_port) as proxy:
        secure.respond = lambda request: Reply(body=b'{"results": [{"text": "Secure."}]}')
        proxied = {"HTTPS_PROXY": proxy.url, "HTTP_PROXY": proxy.url}
        user.run("memory", "recall", "zebra", env=proxied)
        assert hindsight.calls and not proxy.seen
        user.env["HINDSIGHT_API_URL"] = secure.url.removesuffix("/v1")
        assert "SSL_CERT_FILE" in user.run("memory", "recall", "zebra", code=1).stderr
        assert "Secure." in user.run("memory", "recall", "zebra", env=trusting).stdout
        user.env["HINDSIGHT_API_URL"] = "https://model.test"
        assert "Secure." in user.run("memory", "recall", "zebra", env=trusting | proxied).stdout
        assert set(proxy.seen) == {"model.test:443"}
