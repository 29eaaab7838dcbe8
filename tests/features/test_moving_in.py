"""Rules, agents and instructions that were written for other agents."""

from tests.support.scripted_model import call, say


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
