import base64
import io
import re
from pathlib import Path

import pytest

from omp.features.compaction.tokens import stated_window
from tests.support.live import model_server
from tests.support.scripted_model import Reply, call, say
from tests.support.terminal import ESC
from tests.support.windows import OVERFLOW, assert_paired, limit, size_of


def prose(tokens, word="lorem"):
    return "\n".join(f"{word} {number:05} ipsum dolor sit amet, elit" for number in range(tokens // 10))


def of_type(user, kind):
    return [entry for entry in user.entries() if entry["type"] == kind]


def reads(user, rounds, tokens=700):
    for number in range(rounds):
        user.write(f"f{number}.txt", prose(tokens, f"file{number}"))
    return [call("read", path=f"f{number}.txt") for number in range(rounds)]


def picture(user, name):
    from PIL import Image

    Image.new("RGB", (8, 8), "red").save(data := io.BytesIO(), "PNG")
    return user.write(name, data.getvalue())


@pytest.mark.parametrize("window", [8000, 32_000])
def test_a_long_run_is_compacted_between_rounds_and_never_overflows(user, window):
    user.declare_model(contextWindow=window)
    refused = limit(user.model, window, [*reads(user, 24, window // 12), say("All read.")])
    done = user.run("chat", "-p", "Read every file.")
    assert done.stdout == "All read.\n" and not refused
    compactions = of_type(user, "compaction")
    assert 2 <= len(compactions) <= 8
    assert all(entry["tokensAfter"] < entry["tokensBefore"] * 0.8 for entry in compactions)
    assert len(re.findall(r"compacted · \S+ → \S+ tokens", done.stderr)) == len(compactions)
    for request in user.model.requests:
        assert_paired(request.json["messages"])
        assert {"role": "user", "content": "Read every file."} in request.json["messages"]
    assert "<notes>\nA short note.\n</notes>" in user.model.asides[-1].json["messages"][-1]["content"]


def test_budgets_scale_to_a_million_tokens(user):
    user.declare_model(contextWindow=1_000_000)
    user.chat(say(prose(400_000)))
    user.chat(say(prose(400_000)), flags=["-c"])
    assert not of_type(user, "compaction")
    refused = limit(user.model, 1_000_000, [say("Fine.")])
    user.run("chat", "-c", "-p", stdin=prose(100_000))
    [entry] = of_type(user, "compaction")
    assert not refused and entry["tokensBefore"] > 850_000 and entry["tokensAfter"] < 130_000


def test_rules_request_todos_and_files_survive_a_useless_summary(user):
    user.declare_model(contextWindow=8000)
    user.write("AGENTS.md", "Always use MARKER-RULE.")
    user.model.aside = "ok"
    user.chat(say("A is done."), prompt="Do task A.")
    request = "Do task B:\n  keep   this  ünïcode, exactly."
    todo = call("todo", todos=[{"content": "Finish the parser"}])
    limit(user.model, 8000, [todo, call("write", path="new.py", content="x"), *reads(user, 16), say("B.")])
    user.run("chat", "-c", "-p", request)
    last = user.model.requests[-1]
    system, summary, pinned = last.json["messages"][:3]
    assert len(of_type(user, "compaction")) > 1 and "Do task A." not in last.text
    assert "MARKER-RULE" in system["content"] and pinned == {"role": "user", "content": request}
    for expected in ("Finish the parser", "Files changed: new.py", "Files read: f0.txt", "Working directory"):
        assert expected in summary["content"]


def test_a_task_outlives_the_message_that_resumes_it(user):
    user.declare_model(contextWindow=8000)
    user.chat(*reads(user, 1), prompt="Port the lexer.", flags=["--max-turns", "1"], code=1)
    user.chat(*reads(user, 14), say("Done."), prompt="go on", flags=["-c"])
    assert [m["content"] for m in user.model.requests[-1].json["messages"][2:4]] == [
        "Port the lexer.",
        "go on",
    ]


def test_the_model_can_search_what_was_removed_without_approval(user):
    user.declare_model(contextWindow=8000)
    user.chat(*reads(user, 10), say("Done."))
    last = user.model.requests[-1].text
    folder = re.search(r"removed messages in (\S+?)\\n", last)[1]
    assert "file0 00042" not in last
    user.chat(call("grep", pattern="file0 00042", path=folder), say("Found."), flags=["-c"])
    assert "file0 00042 ipsum" in user.model.requests[-1].results[-1]


def test_resume_gives_the_same_context_and_keeps_the_cost(user):
    user.declare_model(contextWindow=8000, cost={"input": 1000, "output": 0})
    user.chat(*reads(user, 14), say("Done."))
    live, requests = user.model.requests[-1].json["messages"], len(user.model.requests + user.model.asides)
    assert f"${requests / 10:.4f}" in user.run("chat", "-c", "-p", "/usage").stdout
    user.chat(say("Again."), flags=["-c"])
    assert user.model.requests[0].json["messages"][: len(live)] == live


def test_a_high_count_from_the_provider_compacts_after_the_turn(user):
    user.chat(say("One."))
    user.chat(say("Two.", prompt_tokens=120_000), flags=["-c"])
    [entry] = of_type(user, "compaction")
    assert entry["tokensBefore"] == 120_010 and "warning" not in entry


def test_a_long_request_that_was_answered_is_no_dead_end(user):
    user.declare_model(contextWindow=16_000)
    user.chat(say(prose(3000)), prompt=prose(9500))
    assert not of_type(user, "compaction") and not of_type(user, "reduction")
    user.chat(say("Fine."), flags=["-c"])
    assert size_of(user.model.requests[0]) < 8000


def test_an_overflow_is_compacted_and_retried(user):
    user.chat(say("One."), prompt="First.")
    assert user.chat(OVERFLOW, say("Two."), prompt="Second.", flags=["-c"]).stdout == "Two.\n"
    assert "First." not in user.model.requests[1].text and "A short note." in user.model.requests[1].text


@pytest.mark.parametrize(
    ("refusal", "window"),
    [
        ("request (9021 tokens) exceeds the available context size (8192 tokens), try increasing it", 8192),
        ("This model's maximum context length is 32768 tokens. However, you requested 40000 tokens", 32_768),
        ("Prompt contains 40000 tokens, too large for model with 32768 maximum context length", 32_768),
        ("prompt is too long: 213000 tokens > 200000 maximum", 200_000),
        ("input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000", 200_000),
        ("token count (1200000) exceeds the maximum number of tokens allowed (1048575)", 1_048_575),
        ("This model's maximum prompt length is 131,072 but the request contains 140,000 tokens", 131_072),
        ("greater than the context length (n_keep: 5000>= n_ctx: 4096)", 4096),
        ("The provider answered 400: Your input of 140000 tokens exceeds the context window", 0),
    ],
)
def test_the_limit_is_read_from_a_refusal(refusal, window):
    assert stated_window(refusal) == window


def test_a_stated_limit_becomes_the_window_and_spares_further_refusals(user):
    for number in range(4):
        user.chat(say(prose(8000, f"part{number}")), flags=["-c"])
    refusal = Reply(status=400, body=b'{"error":"prompt is too long: 33000 tokens > 10000 maximum"}')
    refused = limit(user.model, 10_000, [*reads(user, 6, 5000), say("Done.")], refusal)
    terminal = user.repl("-c")
    terminal.enter("Read on.")
    terminal.wait_idle("Done.")
    assert len(refused) == 1 and "% of 10k" in terminal.text


def test_endless_overflow_ends(user):
    user.chat(say("One."))
    done = user.chat(*[OVERFLOW] * 20, flags=["-c"], code=1)
    assert len(user.model.requests) <= 3 and "cannot free enough" in done.stderr


def test_switched_off_it_leaves_the_context_alone(user):
    user.configure({"compaction": {"enabled": False}})
    user.chat(say("One.", prompt_tokens=127_000))
    assert "no longer fits" in user.chat(OVERFLOW, flags=["-c"], code=1).stderr
    assert not of_type(user, "compaction")


def test_usage_that_never_falls_stops_the_run(user):
    script = reads(user, 30, 50)
    for reply in script:
        reply.prompt_tokens = 125_000
    done = user.chat(*script, code=1)
    assert len(user.model.requests) <= 4 and len(user.model.asides) <= 2
    assert (
        "cannot free enough" in done.stderr and "contextWindow" in of_type(user, "compaction")[-1]["warning"]
    )


def test_a_system_prompt_over_the_threshold_stops_once_and_does_not_wedge(user):
    user.declare_model(contextWindow=40_000)
    user.write("AGENTS.md", prose(33_000))
    assert "instructions and tools alone" in user.chat(say("Never."), code=1).stderr
    assert not user.model.requests and not user.model.asides
    assert user.chat(say("It fits."), flags=["-c"]).stdout == "It fits.\n"
    assert "Warning: Compaction cannot free enough" in user.model.requests[0].text


@pytest.mark.parametrize("declared", [8000, 128_000])
def test_a_history_too_long_for_one_summary_goes_in_pieces(user, declared):
    for number in range(4):
        user.chat(say(prose(5000, f"part{number}")), flags=["-c"])
    before = user.sessions()[0].read_bytes()
    user.declare_model(contextWindow=declared)
    refused = limit(user.model, 8000, [say("Recovered.")])
    assert user.run("chat", "-c", "-p", "More.").stdout == "Recovered.\n"
    summarised = "".join(request.text for request in user.model.asides if request not in refused)
    assert all(f"part{number} 00250" in summarised for number in range(4))
    assert len(refused) <= (0 if declared == 8000 else 3)
    assert user.sessions()[0].read_bytes().startswith(before)


def test_an_outline_stands_in_when_the_model_fails(user):
    user.chat(*reads(user, 2), say("Both read."), prompt="Read the two files.")
    user.chat(say("Fine."), flags=["-c"])
    user.model.respond = lambda request: None if request.tool_names else Reply(status=400, body=b"{}")
    assert "without a model" in user.run("chat", "-c", "-p", "/compact").stderr
    [entry] = of_type(user, "compaction")
    assert entry["summary"].startswith("- User: Read the two files.\n- Ran: read f0.txt")


def test_a_summary_that_is_cut_off_is_completed_by_an_outline(user):
    user.chat(*reads(user, 2), say("Both read."), prompt="Read the two files.")
    user.chat(say("Fine."), flags=["-c"])
    user.model.respond = lambda request: None if request.tool_names else say("Goal: to", finish="length")
    user.run("chat", "-c", "-p", "/compact")
    [entry] = of_type(user, "compaction")
    assert entry["summary"].startswith("Goal: to\n- User: Read the two files.\n- Ran: read f0.txt")


def test_elide_rescues_one_huge_round_and_spares_the_images(user):
    user.declare_model(contextWindow=12_000, input=["text", "image"])
    picture(user, "a.png")
    calls = [each.calls[0] for each in reads(user, 6, 2000)] + [("read", {"path": "a.png"})]
    done = user.chat(Reply(calls=calls), say("Done."))
    assert "Rescue by elide freed" in done.stderr and "dropImages" not in done.stderr
    last = user.model.requests[-1]
    assert size_of(last) < 9000 and "image_url" in last.text
    assert "file0 00100" in Path(re.search(r"ranges of, (\S+)\]", last.results[0])[1]).read_text()
    assert "file0 00100" in user.sessions()[0].read_text()


def test_a_result_that_fits_is_not_elided_before_the_model_has_seen_it(user):
    user.declare_model(contextWindow=8000)
    user.chat(say("Hello."), flags=["--no-session"])
    user.write("AGENTS.md", "x" * 4 * (3800 - size_of(user.model.requests[0])))
    user.chat(*reads(user, 3, 1700), say("Done."))
    assert all("00150 ipsum" in request.results[-1] for request in user.model.requests[1:])
    assert 5500 < of_type(user, "compaction")[0]["tokensAfter"] < 6000  # between target and threshold


def test_elide_shrinks_the_arguments_of_a_huge_write(user):
    user.declare_model(contextWindow=8000)
    user.chat(call("write", path="big.txt", content=prose(9000)), say("Done."))
    assert size_of(user.model.requests[-1]) < 4000 and (user.project / "big.txt").read_text() == prose(9000)


def test_images_go_when_elide_is_not_enough_and_both_tiers_are_reported(user):
    user.declare_model(contextWindow=8000, input=["text", "image"])
    files = [picture(user, f"{number}.png") for number in range(5)]
    calls = [("read", {"path": path.name}) for path in files] + reads(user, 1)[0].calls
    done = user.chat(Reply(calls=calls), say("Done."))
    assert re.search(
        r"(?s)Rescue by elide.*Rescue by dropImages freed about \S+ tokens: moved 5", done.stderr
    )
    assert "image_url" not in user.model.requests[-1].text
    assert [entry["method"] for entry in of_type(user, "reduction")] == ["elide", "dropImages"]
    saved = Path(re.search(r"It is in (\S+)\]", user.model.requests[-1].results[0])[1])
    assert base64.b64encode(saved.read_bytes()) in user.sessions()[0].read_bytes()


def test_a_dead_end_reports_its_tiers_is_saved_and_is_left_by_the_next_prompt(user):
    user.declare_model(contextWindow=8000)
    done = user.chat(say("Never."), prompt=prose(9000), stdin=prose(1000), code=1)
    assert "Rescue by elide" in done.stderr and not user.model.requests
    [entry] = of_type(user, "compaction")
    assert "the latest request is too large" in entry["warning"]
    assert entry["warning"] in user.run("chat", "-c", "-p", "/compaction").stdout
    terminal = user.repl("-c", columns=200)
    assert "⚠ not compacted" in terminal.text and entry["warning"] in terminal.text
    terminal.close()
    refused = limit(user.model, 8000, [say("Better.")])
    assert user.run("chat", "-c", "-p", "A short one.").stdout == "Better.\n" and not refused


def test_nothing_is_elided_if_it_cannot_be_saved(user):
    user.declare_model(contextWindow=8000)
    user.chat(say("One."))
    user.write(user.sessions()[0].with_suffix("") / "removed", "in the way")
    done = user.chat(say("Never."), stdin=prose(9000), flags=["-c"], code=1)
    assert "Rescue by elide failed" in done.stderr and not of_type(user, "reduction")


def test_compact_takes_a_focus_and_typing_waits_with_its_chip(user):
    for prompt in ("First.", "Second."):
        user.chat(say(prose(200)), prompt=prompt, flags=["-c"])
    summary = say("## Goal\nParse things.", hold_at=-1)
    user.model.play([say("Flushed.")])
    user.model.respond = lambda request: None if request.tool_names else summary
    terminal = user.repl("-c")
    terminal.enter("/compact the parser")
    terminal.wait_for("Compacting…")
    terminal.enter("meanwhile")
    terminal.wait_for("Steer: meanwhile")
    summary.release.set()
    terminal.wait_idle("Flushed.")
    assert "Steer:" not in terminal.text and re.search(r"── compacted · \S+ → \S+ tokens", terminal.text)
    assert (
        "focus on: the parser" in user.model.asides[0].text and "Parse things." in user.model.requests[0].text
    )
    terminal.enter("/compaction")
    terminal.wait_for("Parse things.")


def test_an_interrupted_compaction_changes_nothing(user):
    for _ in range(2):
        user.chat(say("Fine."), flags=["-c"])
    user.model.respond = lambda request: say("Late.", hold_at=-1)
    terminal = user.repl("-c")
    terminal.enter("/compact")
    terminal.wait_until(lambda: user.model.asides)
    terminal.press(ESC)
    terminal.wait_idle("Interrupted.")
    assert "Compacting" not in terminal.text and not of_type(user, "compaction")


def test_a_new_session_has_nothing_to_compact(user):
    assert "nothing to compact" in user.run("chat", "-p", "/compact").stderr
    assert "has not been compacted" in user.run("chat", "-p", "/compaction", code=1).stderr


def test_context_shows_a_bar_whose_categories_add_up(user):
    user.declare_model(contextWindow=20_000)
    user.chat(*reads(user, 1, 4000), say("Done.", prompt_tokens=9990))
    title, bar, *rows, footer = user.run("chat", "-c", "-p", "/context").stdout.splitlines()
    sizes = {
        m[1]: int(m[2].replace(",", "")) for m in (re.match(r". (\D+?) +([\d,]+) ", row) for row in rows)
    }
    assert "10,000 of 20,000" in title and "15,000" in footer and bar.endswith("·" * 25)
    assert sum(sizes.values()) == pytest.approx(20_000, abs=5)
    assert sizes["Tool results"] > sizes["Tool definitions"] > sizes["Your messages"] > 0


@pytest.mark.live
@pytest.mark.timeout(900)
def test_llama_cpp_overflows_and_recovers(user):
    """The server's window is far smaller than the declared one, so only its error can start compaction."""
    for number in range(2):
        user.chat(say(prose(1200, f"part{number}")), flags=["-c"])
    with model_server("--model", "135M", "--ctx", "4096") as url:
        user.declare_model({"baseUrl": url}, id="smollm2", maxTokens=48)
        process = user.start("chat", "-c", "-p", "Say hello.", "--max-turns", "1")
        _, stderr = process.communicate(timeout=600)
    replies = [e["message"] for e in of_type(user, "message") if e["message"].get("model") == "smollm2"]
    assert "exceeds the available context size" in replies[0]["errorMessage"], stderr
    assert of_type(user, "compaction") and not any(
        "warning" in entry for entry in of_type(user, "compaction")
    )
    assert replies[-1]["stopReason"] != "error" and 0 < replies[-1]["usage"]["totalTokens"] <= 4096, stderr
