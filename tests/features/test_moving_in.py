"""Rules, agents and instructions that were written for other agents."""

import pytest

from omp.workspace.sources.frontmatter import split
from tests.support.scripted_model import call, say
from tests.support.team import Cast, tasks


def system_prompt(user, number=0):
    return user.model.requests[number].json["messages"][0]["content"]


def rule(user, name, body, header="alwaysApply: true"):
    return user.write(name, f"---\n{header}\n---\n{body}\n")


def test_rules_of_one_name_in_two_subfolders_both_apply(user):
    rule(user, ".cursor/rules/web/style.mdc", "Tabs on the web.")
    rule(user, ".cursor/rules/api/style.mdc", "Spaces in the API.")
    rule(user, ".claude/rules/old/style.md", "Turned off.")
    user.write(".cursor/rules/README.md", "About this folder.")
    (user.project / ".cursor/rules/web/loop").symlink_to("..")
    user.configure({"ttsr": {"disabledRules": ["old/*"]}})
    assert user.chat(say("Hi.")).stderr == ""
    prompt = system_prompt(user)
    assert prompt.count("Tabs on the web.") == prompt.count("Spaces in the API.") == 1
    assert "Turned off." not in prompt and "About this folder." not in prompt


def test_a_rule_that_another_of_its_name_hides_is_named_unless_it_is_a_copy(user):
    for tool, text in ((".claude", "One."), (".cursor", "Two.")):
        rule(user, f"{tool}/rules/general.md", text)
        rule(user, f"{tool}/rules/copied.md", "Same.")
    stderr = user.chat(say("Hi.")).stderr
    assert ".cursor/rules/general.md" in stderr and "copied" not in stderr


def test_the_rules_of_a_package_apply_when_work_reaches_it(user):
    rule(user, "web/.cursor/rules/all.mdc", "Use pnpm.")
    rule(user, "web/.cursor/rules/ts.mdc", "No any.", "globs: src/*.ts")
    rule(user, ".github/instructions/py.instructions.md", "Type hints.", "applyTo: '**/*.py'")
    names = ("src/a.ts", "web/b.css", "web/src/a.ts", "c.py")
    for name in names:
        user.write(name, "x")
    user.use_tools(*(call("read", path=name) for name in names))
    seen = [[w for w in ("Use pnpm.", "No any.", "Type hints.") if w in r.text] for r in user.model.requests]
    assert list(map(len, seen)) == [0, 0, 1, 2, 3]
    user.chat(say("Hi."), cwd=user.project / "web")
    assert "Use pnpm." in system_prompt(user, -1)


def test_other_agents_instructions_stand_in_for_agents_md(user):
    user.write("GEMINI.md", "From Gemini.")
    user.write(".github/copilot-instructions.md", "From Copilot.")
    user.write(".claude/CLAUDE.md", "From Claude.")
    user.write(user.home / ".claude/CLAUDE.md", "From home.")
    user.chat(say("Hi."))
    assert all(f"From {who}." in system_prompt(user) for who in ("Gemini", "Copilot", "Claude", "home"))
    user.write("AGENTS.md", "Shared.")
    user.write(user.state / "AGENTS.md", "Mine.")
    user.chat(say("Hi."))
    assert system_prompt(user, -1).count("From ") == 1 and "From Claude." in system_prompt(user, -1)


@pytest.mark.parametrize(
    ("header", "key", "expected"),
    [
        ('globs: "*.c", "src/{a,b}/**"', "globs", ["*.c", "src/{a,b}/**"]),
        ("globs: [*.c, **/*.h]", "globs", ["*.c", "**/*.h"]),
        ("globs:\n  - **/*\n  - !dist/**", "globs", ["**/*", "!dist/**"]),
        ("globs: {src,lib}/*.c", "globs", "{src,lib}/*.c"),
        ('argument-hint: "<a>" ["b"]', "argument-hint", '"<a>" ["b"]'),
        ('description: Use it.\n<example>\nuser: "a"\nuser: "b"\n</example>\nmodel: opus', "model", "opus"),
    ],
)
def test_a_header_that_other_agents_accept_is_read(header, key, expected):
    assert split(f"---\n{header}\n---\nBody", "a.md")[0][key] == expected


def test_an_agent_of_claude_code_gets_its_tools_and_the_sessions_model(user):
    header = "name: checker\ntools: Read, Grep, WebFetch, Bash, Jira\ndisallowedTools: Bash\nmodel: inherit"
    rule(user, ".claude/agents/team/checker.md", "Check it.", header)
    rule(user, ".claude/agents/quick.md", "Be quick.", "model: haiku\ndisallowedTools: [Write, Edit]")
    user.configure({"modelRoles": {"task": "gone/model"}})
    assignments = [{"task": "Look.", "agent": name} for name in ("checker", "quick")]
    cast = Cast(user.model, main=[tasks(*assignments), say("Done.")])
    stderr = user.run("chat", "-p", "Go.").stderr
    assert set(cast["checker-1"][0].tool_names) - {"message"} == {"read", "grep", "find_tools"}
    assert {"bash", "write", "edit"} & set(cast["quick-2"][0].tool_names) == {"bash"}
    assert "not here: jira." in stderr and "trust" not in stderr


def test_a_guard_that_is_not_in_force_is_named_at_each_start_and_the_rest_once(user):
    rule(user, ".claude/agents/db.md", "Query.", "hooks:\n  PreToolUse: [{matcher: Bash}]")
    user.write(".cursor/hooks.json", "{}")
    user.write(".codex/config.toml", "")
    user.write(".claude/commands/new.md", "Scaffold it.")
    first, second = (user.chat(say("Hi.")).stderr for _ in range(2))
    names = ("db.md", ".cursor/hooks.json", ".codex/config.toml", "new.md")
    assert [(first.count(name), second.count(name)) for name in names] == [(1, 1), (1, 1), (1, 0), (1, 0)]


def test_doctor_lists_what_is_loaded_from_where(user):
    rule(user, ".cursor/rules/web/style.mdc", "Tabs.")
    rule(user, "api/.cursor/rules/errors.mdc", "Raise.")
    rule(user, ".cursor/rules/manual.mdc", "Rarely.", "alwaysApply: false")
    rule(user, user.home / ".claude/agents/helper.md", "Help.", "name: helper")
    user.write(".claude/commands/empty.md", "")
    user.write("AGENTS.md", "Shared.")
    user.write("GEMINI.md", "Other.")
    user.write(
        ".claude/settings.json", '{"permissions": {"deny": ["Write"], "allow": ["Read"]}, "model": "x"}'
    )
    listing = user.run("doctor", code=None).stdout
    for words in (
        "Loaded: AGENTS.md",
        "Not used: GEMINI.md",
        "1 from .cursor/rules: web/style",
        "1 from api/.cursor/rules: errors",
        ".cursor/rules/manual.mdc",
        "1 from ~/.claude/agents: helper",
        "empty.md: it holds no prompt",
        "From .claude/settings.json: 1 deny rule.",
        "1 allow rule will apply after `omp trust`",
        "Not used in .claude/settings.json: model",
    ):
        assert words in listing, listing


def test_a_config_of_oh_my_pi_works_as_it_is(user):
    patterns = [{"match": "touch *", "approval": "deny"}, {"match": "*", "approval": "allow"}]
    user.configure(
        {
            "memory": {"backend": "mnemopi"},
            "advisor": {"syncBacklog": "off"},
            "compaction": {"thresholdTokens": -1},
            "edit": {"mode": "sloppy"},
            "modelRoles": {"slow": ["gone/a", "gone/b"]},
            "extensions": ["~/notify.ts"],
            "bash": {"patterns": patterns, "denny": ["rm *"]},
            "theme": dict.fromkeys("abcdefgh", "titanium"),
        }
    )
    before = (user.state / "config.yml").read_text()
    denied, passed = user.use_tools(call("bash", command="touch a"), call("bash", command="echo fine"))
    assert "bash.deny" in denied and "fine" in passed
    stderr = user.last.stderr
    assert stderr.count("config.yml") == 3 and "Did you mean bash.deny?" in stderr and "notify.ts" in stderr
    assert user.run("config", "get", "memory.backend").stdout == "local\n"
    assert user.run("config", "get", "bash.allow").stdout == "[]\n"
    assert (user.state / "config.yml").read_text() == before


def test_other_agents_guards_in_the_home_folder_are_named_once(user):
    user.write(user.home / ".codex/rules/default.rules", "")
    assert ["~/.codex/rules" in user.chat(say("Hi.")).stderr for _ in range(2)] == [True, False]
