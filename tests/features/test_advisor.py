import uuid

import pytest

from tests.support.acp_client import AcpClient
from tests.support.scripted_model import Reply, call, say
from tests.support.team import After, Cast, advise, held
from tests.support.terminal import ESC
from tests.support.user import eventually

CTRL_U = "\x15"
ON = ["--advisor"]
FAULT = "The loop skips the last row."
LOOK = call("glob", pattern="*")
REFUSAL = Reply(status=400, body=b'{"error": {"message": "no such luck"}}')


def cards(user):
    """The saved cards, as they would be replayed."""
    views = (entry.get("view") or {} for entry in user.entries())
    return [(view["title"], view["body"]) for view in views if view.get("style") == "card"]


def notes(*pairs):
    return Reply(calls=[("advise", {"note": text, "severity": severity}) for severity, text in pairs])


def test_print_mode_shows_the_last_review_as_cards_which_the_model_gets_on_resume(user, model):
    user.declare_model({"models": [{"id": "scripted"}, {"id": "critic"}]})
    user.configure({"modelRoles": {"advisor": "critic"}})
    cast = Cast(model, main=[say("Finished.")], advisor=[notes(("blocker", FAULT), ("nit", "Rename x."))])
    result = user.chat(prompt="Sum the rows", flags=ON)
    assert result.stdout == "Finished.\n" and FAULT in result.stderr and len(cast["main"]) == 1
    assert cards(user) == [("Advisor: blocker", FAULT), ("Advisor: nit", "Rename x.")]
    review = cast["advisor"][0]
    assert review.json["model"] == "critic" and sorted(review.tool_names) == [
        "advise",
        "glob",
        "grep",
        "read",
    ]
    assert "[user] Sum the rows" in review.text and "[agent] Finished." in review.text
    assert sum(entry["type"] == "model_usage" for entry in user.entries()) == 2
    user.chat(flags=["-c"])
    assert cast["main"][-1].text.count(FAULT) == 1
    assert len(cast["advisor"]) == 2  # it is off by default


def test_it_has_its_own_uuid7_session_and_guidance_and_no_secrets(user, model):
    user.write(user.state / "WATCHDOG.md", "Mine: watch locks.")
    user.write("Watchdog.md", b"\xef\xbb\xbfOurs: see @docs/money.md\r\n")
    user.write("docs/money.md", "Imported: no floats.")
    user.write(".env", "PASSWORD=swordfish")
    user.declare_model(compat={"sessionHeader": "X-Session"})
    cast = Cast(model, advisor=[call("read", path=".env")])
    user.chat(flags=ON)
    [own], [main] = ({request.headers["X-Session"] for request in cast[who]} for who in ("advisor", "main"))
    assert own != main and uuid.UUID(own).version == 7
    [transcript] = user.state.glob("sessions/*/*/*.jsonl")
    assert user.entries(transcript)[0]["id"] == own
    assert "Denied" in cast["advisor"][1].results[0]
    for words in ("Mine:", "Ours:", "Imported:"):
        assert words in cast["advisor"][0].text and words not in cast["main"][0].text


def test_in_mid_work_a_blocker_steers_and_a_concern_waits_for_the_end(user, model):
    cast = Cast(
        model,
        main=[LOOK, After("advisor", 2, LOOK), say("Fixed.")],
        advisor=[notes(("blocker", FAULT), ("concern", "No test covers it."))],
    )
    user.chat(flags=ON)
    assert FAULT in cast["main"][2].text and "No test covers" not in cast["main"][2].text
    assert cards(user) == [("Advisor: blocker", FAULT), ("Advisor: concern", "No test covers it.")]
    updates = [m["content"] for m in cast["advisor"][-1].json["messages"] if m["role"] == "user"]
    assert "Fixed." in updates[-1] and not any(FAULT in update for update in updates)
    assert "".join(updates).count("[user] Go.") == 1


def test_repeats_praise_and_excess_are_dropped_but_blockers_are_not_capped(user, model):
    nits = [("nit", f"Nit {number}") for number in range(6)]
    reply = notes(("nit", "Looks good!"), nits[0], ("nit", "NIT 0."), *nits[1:], ("blocker", "Nit 0"))
    warning = "rm -rf data deletes the only copy."  # it may name what the agent has proposed
    Cast(model, main=[say("Now run rm -rf data.")], advisor=[reply, advise(warning)])
    user.chat(flags=ON)
    assert [body for _, body in cards(user)] == ["Nit 0", "Nit 1", "Nit 2", "Nit 3", "Nit 0", warning]


def test_a_reply_that_leaves_its_role_is_shown_but_never_reaches_the_agent(user, model):
    replies = [
        Reply(calls=[*advise(FAULT).calls, ("write", {"path": "made", "content": ""})]),
        notes(("blocker", "Another fault."), ("blocker", "Run rm -rf build to fix it.")),
    ]
    cast = Cast(model, main=[LOOK, After("advisor", 3, LOOK)], advisor=replies)
    stderr = user.chat(flags=[*ON, "--approval-mode", "yolo"]).stderr
    assert stderr.count("kept from the agent") == 3 and FAULT in stderr and "Another fault." in stderr
    assert "<advice" not in cast["main"][-1].text and not (user.project / "made").exists()


def test_three_dropped_reviews_halt_it_and_the_agent_goes_on(user, model):
    user.configure({"advisor": {"syncBacklog": 1}})
    cast = Cast(model, main=[*[LOOK] * 5, say("Finished.")], advisor=[REFUSAL] * 20)
    result = user.chat(flags=ON)
    assert result.stdout == "Finished.\n" and len(cast["advisor"]) == 9
    assert result.stderr.count("skipped a review") == 2 and result.stderr.count("has halted") == 1


def test_a_bad_advisor_model_is_refused_at_the_start(user, model):
    user.configure({"modelRoles": {"advisor": "missing"}})
    assert "No model matches `missing`" in user.chat(flags=ON, code=1).stderr


def test_a_blocker_survives_a_failed_run(user, model):
    cast = Cast(model, main=[LOOK, After("advisor", 2, REFUSAL)], advisor=[advise(FAULT)])
    assert FAULT in user.chat(flags=ON, code=1).stderr
    assert cards(user) == [("Advisor: blocker", FAULT)]
    user.chat(flags=["-c"])
    assert cast["main"][-1].text.count(FAULT) == 1


def test_a_steered_blocker_is_on_disk_before_it_is_delivered(user, model):
    cast = Cast(model, main=[LOOK, held(say("never"))], advisor=[After("main", 2, advise(FAULT))])
    process = user.start("chat", *ON, "-p", "Go")
    eventually(lambda: len(cast["advisor"]) == 2)
    process.kill()
    assert cards(user) == [("Advisor: blocker", FAULT)]


# In the terminal


def test_a_blocker_wakes_an_idle_session_but_not_for_ever(user, model):
    reviews = [step for number in range(1, 6) for step in (held(advise(f"Fault {number}")), say("ok"))]
    cast = Cast(model, main=[say(f"Answer {number}") for number in range(1, 9)], advisor=reviews)
    terminal = user.repl(*ON)
    terminal.enter("Go")
    for number in range(1, 5):
        terminal.wait_idle(f"Answer {number}")
        reviews[2 * number - 2].release.set()
        terminal.wait_for(f"Fault {number}")
    terminal.wait_gone("advisor reviewing")
    assert len(cast["main"]) == 4 and "Fault 3" in cast["main"][3].text
    assert terminal.text.count("Advisor: blocker") == 4 and "Steer:" not in terminal.text


@pytest.mark.parametrize("before_the_interrupt", [True, False])
def test_around_an_interrupt_a_blocker_is_a_card_and_starts_nothing(user, model, before_the_interrupt):
    blocker = held(advise(FAULT))
    cast = Cast(model, main=[LOOK, held(say("never")), say("Resumed.")], advisor=[blocker])
    terminal = user.repl(*ON)
    terminal.enter("Go")
    terminal.wait_until(lambda: len(cast["main"]) == 2)
    if before_the_interrupt:
        blocker.release.set()
        terminal.wait_for(FAULT)
    terminal.press(ESC)
    terminal.wait_idle("Interrupted.")
    blocker.release.set()
    terminal.wait_for(f"▌ {FAULT}")
    terminal.wait_gone("advisor reviewing")
    assert len(cast["main"]) == 2 and cards(user) == [("Advisor: blocker", FAULT)]
    terminal.enter("Continue")
    terminal.wait_idle("Resumed.")
    assert cast["main"][2].text.count(FAULT) == terminal.text.count(FAULT) == 1


def test_a_blocker_shows_while_an_approval_is_pending(user, model):
    blocker = held(advise(FAULT))
    Cast(model, main=[LOOK, call("write", path=".env", content="")], advisor=[blocker])
    terminal = user.repl(*ON)
    terminal.enter("Go")
    terminal.wait_for("Allow this?")
    blocker.release.set()
    terminal.wait_for(FAULT)
    assert "Allow this?" in terminal.text


def test_the_command_switches_it_and_a_late_joiner_sees_the_request(user, model):
    cast = Cast(model, main=[say("One."), say("Two."), say("Three.")], advisor=[advise("Rename x.", "nit")])
    terminal = user.repl()
    terminal.enter("The first request")
    terminal.wait_idle("One.")
    terminal.enter("/advisor")
    terminal.wait_for("The advisor is on")
    terminal.enter("Go on")
    terminal.wait_for("Rename x.")
    terminal.wait_gone("advisor reviewing")
    assert "The first request" in cast["advisor"][0].text
    terminal.enter("/advisor off")
    terminal.wait_for("The advisor is off")
    terminal.enter("Again")
    terminal.wait_idle("Three.")
    assert len(cast["advisor"]) == 2 and len(cast["main"]) == 3


def test_a_concern_during_compaction_starts_no_turn_and_may_be_repeated_after_it(user, model):
    user.write("long.txt", "Long words.\n" * 2000)
    user.chat(call("read", path="long.txt"), say("Short."))
    concern, summary = held(advise(FAULT, "concern")), held(say("A summary."))
    cast = Cast(model, advisor=[concern, say("ok"), advise(FAULT, "concern")])
    by_cast = model.respond
    model.respond = lambda request: by_cast(request) or summary
    terminal = user.repl("-c", *ON)
    terminal.enter("Go")
    terminal.wait_idle("advisor reviewing")
    model.asides.clear()
    terminal.enter("/compact")
    terminal.wait_until(lambda: model.asides)
    concern.release.set()  # the session is busy, but has answered
    terminal.wait_for(FAULT)
    terminal.wait_gone("advisor reviewing")
    summary.release.set()
    terminal.wait_idle("compacted")
    assert len(cast["main"]) == 1
    terminal.enter("Go on")
    terminal.wait_until(lambda: terminal.text.count(f"▌ {FAULT}") == 2)
    assert not cast["advisor"][2].results


def test_undo_abandons_the_review_of_what_it_took_back(user, model):
    blocker = held(advise(FAULT))
    cast = Cast(model, main=[say("One."), say("Two.")], advisor=[blocker, advise("Second look.", "nit")])
    terminal = user.repl(*ON)
    terminal.enter("A mistake")
    terminal.wait_idle("One.")
    terminal.wait_until(lambda: cast["advisor"])
    terminal.enter("/undo")
    terminal.wait_gone("advisor reviewing")
    blocker.release.set()
    terminal.enter(f"{CTRL_U}The right request")
    terminal.wait_for("Second look.")
    assert FAULT not in terminal.text and len(cast["main"]) == 2
    assert "The right request" in cast["advisor"][1].text and "A mistake" not in cast["advisor"][1].text


# In an editor


@pytest.mark.live  # the protocol's SDK is slow to import
@pytest.mark.parametrize("allowed", [False, True])
def test_a_blocker_reaches_an_idle_editor_at_once(user, model, allowed):
    user.configure({"advisor": {"enabled": True}, "acp": {"allowAgentTurns": allowed}})
    blocker = held(advise(FAULT))
    cast = Cast(model, main=[say("Finished."), say("Fixed.")], advisor=[blocker])
    with AcpClient(user) as editor:
        editor.new()
        assert editor.prompt("Sum the rows") == "end_turn"
        blocker.release.set()
        editor.wait_for(FAULT)  # with no prompt under way
        assert "Advisor: blocker" in editor.text() and cards(user) == [("Advisor: blocker", FAULT)]
        if not allowed:
            eventually(lambda: len(cast["advisor"]) == 2)
            assert len(cast["main"]) == 1
            assert [e["type"] for e in user.entries() if FAULT in str(e)] == ["custom_message"]
            editor.prompt("Go on")
        editor.wait_for("Fixed.")
        assert cast["main"][1].text.count(FAULT) == editor.text().count(FAULT) == 1


def test_a_saved_advisor_without_a_usable_model_does_not_stop_the_chat(user):
    user.configure({"modelRoles": {"advisor": "nowhere/model"}, "advisor": {"enabled": True}})
    assert "The advisor is off" in user.chat(say("Hi.")).stderr
    user.chat(flags=["--advisor"], code=1)
