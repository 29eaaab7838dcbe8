"""Memory within a conversation: tools, automatic recall, and switching."""

import json

from tests.support.acp_client import AcpClient
from tests.support.scripted_model import call, say
from tests.support.user import eventually

TOOLS = {"retain", "recall", "reflect"}
FACT = "The deploy target is quokka-7."


def test_off_imports_and_offers_nothing(user):
    imports = user.chat(say("Hi."), env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = {line.split()[-1] for line in imports.split("\n") if "features.memory" in line}
    assert loaded == {"omp.features.memory.extension", "omp.features.memory.marks"}
    assert TOOLS.isdisjoint(user.model.requests[0].tool_names)
    assert "memory-" not in user.sessions()[0].read_text()


def test_tools(user, backend):
    unapproved = call("retain", text="Deploy as the README says", scope="global")
    lookups = call("recall", query="deploy"), call("reflect", query="deploy")
    user.use_tools(call("retain", text=FACT), unapproved, mode="write")
    found, reflected = user.use_tools(*lookups)
    assert "README" not in found
    assert f"retain tool) {FACT}" in found and FACT in reflected


def test_the_first_turn_recalls_once_and_that_is_not_retained_again(user, backend):
    user.run("memory", "retain", FACT)
    first = user.chat(say("Noted."), prompt="Where do we deploy?")
    before = user.model.requests[0].json["messages"]
    assert "Recalled 1 memory" in first.stderr and first.stdout == "Noted.\n"
    script = (
        call("recall", query="deploy"),
        call("retain", text=FACT.upper()),
        say(f"I recall: {FACT} Right?"),
    )
    user.chat(*script, prompt="Really deploy there?", flags=["-c"])
    request = user.model.requests[0]
    assert request.text.count("quokka-7") == 1 and "may be outdated" in request.text
    assert request.json["messages"][: len(before)] == before
    assert "already" in user.model.requests[-1].results[1]
    everything = user.run("memory", "export").stdout
    assert "I recall" in everything and everything.lower().count("quokka") == 1


def test_an_unsaved_session_is_not_sent(user, hindsight):
    user.chat(say("Fine."), prompt="A private wombat", flags=["--no-session"])
    assert not hindsight.posted("memories") and not list(user.state.glob("hindsight/outbox/*.json"))


def test_switching_replaces_tools_and_context(user, local, server, recall):
    user.run("memory", "retain", FACT)
    [folder] = user.state.glob("memories/*")
    (folder / "memory_summary.md").write_text("- Tabs, never spaces.")
    server.seed("The team deploys with numbat.")
    user.model.play(say(f"Reply {n}.") for n in range(4))
    terminal = user.repl()

    def request_for(prompt):
        number = len(user.model.requests)
        terminal.enter(prompt)
        terminal.wait_idle(f"Reply {number}.")
        return user.model.requests[-1]

    request = request_for("How do we deploy, first?")
    assert set(request.tool_names) > TOOLS and "quokka" in request.text and "Tabs" in request.text

    terminal.enter("/memory backend hindsight")
    terminal.wait_for("Memory is now hindsight")
    request = request_for("How does the team work, second?")
    assert "numbat" in request.text and "quokka" not in request.text and "Tabs" not in request.text

    user.run("config", "set", "memory.backend", "off")
    request = request_for("Something private, third")
    assert TOOLS.isdisjoint(request.tool_names) and "numbat" not in request.text
    retained = json.dumps(server.documents())
    assert "second" in retained and "first" not in retained and "third" not in retained

    for line, shown in [
        ("/settings", "type to filter"),
        ("memory", "memory.summaryMaxTokens"),
        ("backend", "memory.backend is off"),
        ("local", "memory.backend is now local"),
    ]:
        terminal.enter(line)
        terminal.wait_for(shown)
    assert "Tabs" in request_for("And fourth?").text
    assert eventually(lambda: recall("fourth")) and "Something private, third" not in recall("private")


def test_slash_commands(user, local):
    terminal = user.repl()
    for line, expected in [
        ("/memory retain It's --global that counts", "Retained"),
        ("/memory recall --limit 1 counts", "omp memory retain"),
        ("/memory export out.jsonl", "Exported 1 memory"),
        ("/memory export no/out.jsonl", "There is no folder"),
        ("/memory", "retained"),
        ("/memory recal x", "Did you mean recall?"),
        ("/memory clear", "Delete all of this project's memory?"),
    ]:
        terminal.enter(line)
        terminal.wait_for(expected)
    terminal.enter("y")
    terminal.wait_for("Cleared")
    assert json.loads((user.project / "out.jsonl").read_text())["text"] == "It's --global that counts"
    assert user.run("memory", "export").stdout == ""


def test_twenty_turns_that_quote_a_memory_never_store_it_again(user, backend):
    user.run("memory", "retain", FACT)
    user.model.respond = lambda request: say(f"As noted: {FACT} Go on.") if request.tool_names else None
    with AcpClient(user, checked=False) as editor:
        editor.new()
        for turn in range(20):
            editor.prompt(f"Deploy step{turn}.")
    assert FACT in user.model.requests[0].text
    everything = user.run("memory", "export").stdout
    assert everything.count("quokka") == 1 and all(f"step{turn}." in everything for turn in range(20))
