"""Rules, and above all those that watch the stream."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omp.features.rules import rule as rule_file
from omp.features.rules.scanner import Scanner, exposed
from omp.llm.reply import Delta
from tests.support.live import model_server
from tests.support.scripted_model import Reply, call, say, sse


def rule(user, name, header, body="Use the logger."):
    return user.write(f".omp/rules/{name}.md", f"---\n{header}\n---\n{body}\n")


def injections(user):
    return [
        entry["details"]["rules"] for entry in user.entries() if entry.get("customType") == "ttsr-injection"
    ]


def test_a_match_across_deltas_stops_the_stream_and_the_reply_is_made_again(user):
    rule(user, "no-print", r"condition: 'print\('")
    endless = Reply(["DROPPED pri", "nt(", "x)"], hold_at=3, delay=0.01)
    result = user.chat(endless, say("Logged."))
    first, second = user.model.requests
    assert result.stdout == "Logged.\n" and "Interrupted by rule: no-print" in result.stderr
    assert "Use the logger." not in first.text and "no-print" not in first.text
    assert "Use the logger." in second.text
    assert "DROPPED" not in second.text + user.sessions()[0].read_text()
    assert second.json["messages"][: len(first.json["messages"])] == first.json["messages"]


def test_the_offending_call_never_runs(user):
    rule(user, "no-print", r"""condition: '^print\("é'""")
    arguments = json.dumps({"content": 'import x\nprint("é")', "path": "a.py"})
    pieces = [{"index": 0, "id": "c", "function": {"name": "write", "arguments": ""}}]
    pieces += [{"index": 0, "function": {"arguments": character}} for character in arguments]
    frames = [{"choices": [{"delta": {"tool_calls": [piece]}}]} for piece in pieces]
    ending = {"choices": [{"delta": {}, "finish_reason": "tool_calls"}]}
    user.chat(sse(*frames, ending, "[DONE]"), say("Sorry."))
    assert injections(user) == [["no-print"]]
    assert not (user.project / "a.py").exists()


def test_scopes_and_globs_narrow_a_rule_to_new_source_in_some_files(user):
    rule(user, "scoped", "condition: TODO\nscope: tool:edit(*.{py,pyi}), thinking")
    rule(user, "globbed", "condition: TODO\nglobs: [src/**, '!src/gen/**']")
    user.write("a.py", "TODO")
    user.write("src/b.py", "b")
    user.chat(
        Reply(
            ["TODO in prose"], [("write", {"path": "TODO.py", "content": "TODO"}), ("read", {"path": "a.py"})]
        ),
        call("edit", path="a.py", old_string="TODO", new_string="done"),
        call("edit", path=str(user.project / "src/b.py"), old_string="b", new_string="TODO"),
        say("Done."),
    )
    assert injections(user) == [["globbed", "scoped"]]
    assert [(user.project / name).read_text() for name in ("TODO.py", "a.py", "src/b.py")] == [
        "TODO",
        "done",
        "b",
    ]


def test_a_rule_fires_once_even_across_a_resume(user):
    rule(user, "r", r"condition: '\bbad\b'")
    assert user.chat(say("bad"), say("bad again")).stdout == "bad again\n"
    assert user.chat(say("still bad"), flags=["-c"]).stdout == "still bad\n"
    assert injections(user) == [["r"]]


def test_a_fired_rule_outlives_a_compaction(user):
    rule(user, "r", "condition: bad")
    user.chat(say("bad"), say("Many words. " * 20_000))
    user.chat(say("Fine."), flags=["-c"])
    user.chat(prompt="/compact", flags=["-c"])
    assert user.chat(say("bad"), flags=["-c"]).stdout == "bad\n"
    assert (
        "Many words." not in user.model.requests[0].text and "Use the logger." in user.model.requests[0].text
    )


def test_after_a_gap_a_rule_fires_again(user):
    rule(user, "r", "condition: bad")
    user.configure({"ttsr": {"repeatMode": "after-gap", "repeatGap": 2}})
    look = [("glob", {"pattern": "*"})]
    result = user.chat(
        say("bad 1"), Reply(["bad 2"], look), Reply(["bad 3"], look), say("bad 4"), say("Good.")
    )
    assert result.stdout == "Good.\n"
    assert [f"bad {n}" in user.model.requests[-1].text for n in (1, 2, 3, 4)] == [False, True, True, False]


def test_a_rule_that_does_not_interrupt_follows_the_reply(user):
    rule(user, "in-tool", "condition: eval\ninterruptMode: prose-only", "No eval.")
    rule(user, "in-prose", "condition: simply\ninterruptMode: never", "No filler.")
    user.chat(call("write", path="a.py", content="eval"), say("I simply did."), say("I did."))
    _, second, third = user.model.requests
    assert (user.project / "a.py").exists() and "No eval." in second.text
    assert "I simply did." in third.text and "No filler." in third.text


def test_rules_without_a_condition(user):
    rule(user, "always", "alwaysApply: true\nglobs: '*.c'", "Be brief.")
    user.write(".claude/rules/bare.md", "\ufeffBe kind.\r\n")
    user.write(
        ".cursor/rules/python.mdc", "---\r\nglobs: *.py,*.pyi\r\nalwaysApply: false\r\n---\r\nType it."
    )
    user.write(user.state / "rules/sql.md", "---\ndescription: Migrations\n---\nNever drop.")
    rule(user, "off", "alwaysApply: true", "Be loud.")
    user.configure({"ttsr": {"disabledRules": ["off"]}})
    user.write("a.py", "")
    reads = [call("read", path=path) for path in ("~/.omp/rules/sql.md", "a.py", "a.py")]
    results = user.use_tools(*reads, mode="write")
    first = user.model.requests[0].text
    assert "Be brief." in first and "Be kind." in first and "~/.omp/rules/sql.md: Migrations" in first
    assert "Be loud." not in first and "Never drop." not in first and "Never drop." in results[0]
    assert [request.text.count("Type it.") for request in user.model.requests] == [0, 0, 1, 1]


def test_bad_rules_are_named_once_and_a_pathological_one_cannot_hang_the_stream(user):
    headers = [
        "condition: '(open'",
        "condition: '((a{999}){999}){999}'",
        r'condition: "\bany"',
        "condition: x\nscope: tols",
        "condition: x\ninterruptMode: sometimes",
        "condition: {a: b}",
        "astCondition: foo($A)",
        "condition: '(a|aa)+$'",
    ]
    bad = [rule(user, f"bad{number}", header) for number, header in enumerate(headers)]
    rule(user, "good", "condition: '!'")
    result = user.chat(say("a" * 200 + "!"), say("a" * 200 + "?"))
    assert [result.stderr.count(str(path)) for path in bad] == [1] * len(bad)
    assert result.stdout == "a" * 200 + "?\n"


@pytest.mark.parametrize("condition", [r"\bab\b", "^ba$", "ab(?!b)", r"a[\s\S]*bb", r"(a)b\1"])
def test_how_the_stream_is_cut_never_changes_the_verdict(tmp_path: Path, condition):
    (tmp_path / "r.md").write_text(f"---\ncondition: '{condition}'\n---\nRule.")
    watched = rule_file.read(tmp_path / "r.md")

    @given(st.lists(st.text("ab \n", min_size=1, max_size=3), min_size=1, max_size=8))
    def check(pieces):
        scanner = Scanner(str, pytest.fail)
        scanner.reset([watched])
        fired = any(scanner.feed(Delta("text", piece)) for piece in pieces) or scanner.everything(whole=True)
        assert bool(fired) == bool(watched.conditions[0].pattern.search("".join(pieces)))

    check()


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\ufffd")), min_size=2), st.data())
def test_cut_arguments_expose_a_prefix_of_their_strings(values, data):
    arguments = json.dumps({"first": values[0], "count": 1, "rest": {"items": values[1:]}})
    assert exposed("any", arguments) == ("\n".join(values), "")
    cut = data.draw(st.integers(0, len(arguments)))
    assert "\n".join(values).startswith(exposed("any", arguments[:cut])[0])


@pytest.mark.live
@pytest.mark.timeout(900)
def test_a_real_stream_is_cut_short_and_made_again(user):
    rule(user, "vowels", r"condition: '[aeiou]\w* \w'" + "\nscope: text, tool", "Answer in one word.")
    with model_server("--model", "135M") as url:
        user.declare_model({"baseUrl": url}, id="smollm2", maxTokens=40)
        chat = user.start("chat", "--json", "--max-turns", 1, "-p", "Explain what the sun is. Use no tool.")
        kinds = [json.loads(line)["type"] for line in chat.stdout]
    cut = kinds.index("discard")
    assert "delta" in kinds[cut:]
    assert injections(user) == [["vowels"]]
