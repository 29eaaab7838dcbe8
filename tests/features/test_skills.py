"""Skills, Markdown commands and /init."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omp.base.project import find_project
from omp.features.skills.placeholders import pieces
from tests.support.scripted_model import call, say
from tests.support.terminal import TAB


def expand(template, arguments):
    """Without the arguments that follow a text with no placeholder."""
    parts = pieces(template, arguments)
    assert not any(runs for _, runs in parts)
    return parts[0][0]


def skill(user, base, name, description="Ships it.", body="Tag, then push.", more=""):
    return user.write(
        f"{base}/skills/{name}/SKILL.md", f"---\ndescription: {description}\n{more}---\n{body}\n"
    )


def system_prompt(user):
    return user.model.requests[0].json["messages"][0]["content"]


def test_skills_are_listed_and_loaded_on_demand(user):
    skill(user, ".omp", "deploy")
    skill(user, ".claude", "deploy", "Shadowed.")
    skill(user, ".agents", "lint", "Lints.")
    skill(user, user.home / ".claude", "notes", "Takes notes.")
    skill(user, ".omp", "wipe", more="disable-model-invocation: true\n")
    skill(user, ".omp", "old-way")
    user.configure({"skills": {"ignoredSkills": ["old-*"]}})
    loaded, hidden = user.use_tools(call("skill", name="deploy"), call("skill", name="wipe"), mode="write")
    assert system_prompt(user).endswith("- deploy: Ships it.\n- lint: Lints.\n- notes: Takes notes.")
    assert "Tag, then push." not in user.model.requests[0].text
    assert "Tag, then push." in loaded and str(user.project / ".omp/skills/deploy") in loaded
    assert "No skill matches" in hidden


def test_without_skills_the_tool_is_not_offered(user):
    user.chat(say("Hi."))
    assert "skill" not in user.model.requests[0].tool_names


def test_a_users_skill_may_read_its_own_files_and_no_others(user):
    folder = skill(user, user.state, "pdf").parent
    (folder / "forms.md").write_text("Form help.")
    (folder / "escape.md").symlink_to(user.write(user.home / "diary.txt", "Dear diary"))
    own, other = user.use_tools(
        *(call("read", path=str(folder / n)) for n in ("forms.md", "escape.md")), mode="write"
    )
    assert "Form help." in own
    assert "Denied" in other


def test_skills_of_oh_my_pi_and_of_local_memory(user):
    skill(user, user.state / "agent", "inherited")
    skill(user, user.state / "memories" / find_project(user.project).key, "learnt")
    user.chat(say("Hi."))
    assert "inherited" in system_prompt(user) and "learnt" not in system_prompt(user)
    skill(user, user.state, "own")
    user.configure({"memory": {"backend": "local"}})
    user.chat(say("Hi."))
    assert "inherited" not in system_prompt(user) and "- learnt:" in system_prompt(user)


def test_200_skills_keep_the_request_small_and_stay_findable(user):
    for number in range(200):
        skill(
            user, ".omp", f"routine-number-{number:03}", f"Does chore {number}. " + "Many more words. " * 20
        )
    skill(user, ".omp", "zebra", "Counts the stripes of animals.")
    [found] = user.use_tools(call("skill", name="count stripes"))
    assert len(user.model.requests[0].body) <= 8000
    assert "- zebra: Counts the stripes" in found


@pytest.mark.parametrize("prompt", ["/skill:wipe the cache", "Now use /skill:wipe, gently."])
def test_the_user_invokes_a_skill(user, prompt):
    skill(user, ".omp", "wipe", body="Remove it all.", more="hide: true\n")
    user.chat(say("Done."), prompt=prompt)
    assert prompt in user.model.requests[0].text
    assert user.model.requests[0].text.count("Remove it all.") == 1


def test_a_command_fills_in_its_arguments(user):
    user.write(".claude/commands/git/fix.md", "Fix $1 in $2 for $5.00. All: $ARGUMENTS")
    user.chat(say("Done."), prompt='/git:fix "issue 7" a.py')
    assert r"Fix issue 7 in a.py for $5.00. All: \"issue 7\" a.py" in user.model.requests[0].text


@pytest.mark.parametrize(
    ("template", "arguments", "expected"),
    [
        ("$@[2] / $@[1:2] / $3 / $4.", "a b c", "b c / a b / c / ."),
        ("$1|$2", r"don't C:\new", r"don't|C:\new"),
        ("$1|$2", "'$2 x' y", "$2 x|y"),
        ("$100 $HOME", "x", "$100 $HOME"),
    ],
)
def test_placeholders(template, arguments, expected):
    assert expand(template, arguments) == expected


@given(st.text())
def test_arguments_stay_text(arguments):
    assert expand("<$ARGUMENTS>", arguments) == f"<{arguments}>"


def test_a_mistyped_command_never_reaches_the_model(user):
    skill(user, ".omp", "deploy")
    assert "Did you mean /skill:deploy?" in user.chat(prompt="/skill:deplyo now", code=1).stderr
    assert not user.model.requests


def test_init_has_the_model_draft_agents_md(user):
    user.chat(
        call("write", path="AGENTS.md", content="Run make."), say("Done."), prompt="/init keep it short"
    )
    assert (
        "Draft `AGENTS.md`" in user.model.requests[0].text and "keep it short" in user.model.requests[0].text
    )
    assert (user.project / "AGENTS.md").read_text() == "Run make."


def test_bad_files_are_named_once_and_untidy_ones_work(user):
    bad = [
        user.write(".omp/skills/open/SKILL.md", "---\ndescription: [oops\n---\nBody"),
        user.write(".omp/skills/binary/SKILL.md", b"\xff\xfe\x00"),
        user.write(".omp/skills/empty/SKILL.md", ""),
        user.write(".omp/commands/endless.md", "---\ndescription: x\nBody"),
    ]
    user.write(
        ".omp/skills/windows/skill.MD", "\ufeff\r\n---\r\nDescription: Use when: asked\r\n---\r\nBody\r\n"
    )
    (user.project / ".claude").symlink_to(".omp")
    user.write(".omp/skills/bare/SKILL.md", "# Tidy imports\nSort them.")
    result = user.chat(call("glob", pattern="*"), say("Done."))
    assert [result.stderr.count(str(path)) for path in bad] == [1] * len(bad)
    assert result.stderr.count("Skipped") == len(bad)
    assert system_prompt(user).endswith("- bare: Tidy imports\n- windows: Use when: asked")


def test_a_repository_cannot_link_to_files_outside_it(user):
    outside = user.write(user.home / "private/SKILL.md", "Dear diary")
    user.write(".env", "Dear diary")
    for name, target in {
        ".omp/skills/folder": outside.parent,
        ".omp/skills/file/SKILL.md": outside,
        ".omp/skills/secret/SKILL.md": user.project / ".env",
        ".claude/skills": user.home,
        ".omp/commands/leak.md": outside,
        ".omp/rules/leak.md": outside,
    }.items():
        (user.project / name).parent.mkdir(parents=True, exist_ok=True)
        (user.project / name).symlink_to(target)
    [read] = user.use_tools(call("read", path=".omp/skills/folder/SKILL.md"), mode="write")
    assert user.last.stderr.count("may not pull in") == 6
    assert "Denied" in read and "Dear diary" not in user.model.requests[-1].text


def test_skills_and_commands_complete_at_the_prompt(user):
    skill(user, ".omp", "deploy")
    user.write(".omp/commands/deprecate.md", "Mark old code")
    user.model.play([say("Shipped.")])
    terminal = user.repl()
    terminal.press("/dep")
    terminal.wait_for("Mark old code")
    terminal.wait_for("Ships it.")
    terminal.press("l")
    terminal.wait_gone("Mark old code")
    terminal.wait_for("Ships it.")
    terminal.press(TAB)
    terminal.wait_for("› /skill:deploy")


def test_a_skill_typed_without_its_prefix_is_suggested(user):
    user.write(".omp/skills/pdf/SKILL.md", "Read PDFs.")
    assert "Did you mean /skill:pdf?" in user.chat(prompt="/pdf", code=1).stderr


@pytest.mark.parametrize(
    "code",
    [
        "```bash\nps aux | awk '{print $2}'\n```",
        "Run `awk -F':' '$1 > 5 {print $2}' x`.",
        "```sh\ngreet() {\n  echo $1\n}\n```",
        "```sh\n#!/bin/sh\ncp $1 $2\n```",
        "```sql\nSELECT * FROM t WHERE id = $1\n```",
        '```sh\nawk "{print \\$1}"\n```',
        "```sh\necho Usage: $0 $3\n```",
    ],
)
def test_the_dollars_of_code_survive_beside_a_placeholder(code):
    template = f"{code}\n```sh\ngh issue view $1 | grep '$2'\n```"
    assert expand(template, "41 x") == f"{code}\n```sh\ngh issue view 41 | grep 'x'\n```"


@pytest.mark.parametrize(
    "command", ["printf %s $1", 'printf %s "$1"', "printf %s '$1'", "printf %s $ARGUMENTS"]
)
@pytest.mark.parametrize("word", ["a;b", "$(false)", "it's", 'say"', "`id`", "*", "\\"])
def test_an_argument_reaches_an_inline_command_as_text(command, word):
    [script] = [text for text, runs in pieces(f"!`{command}`", word) if runs]
    assert subprocess.check_output(["bash", "-c", script], text=True) == word


def test_claude_codes_newer_placeholders(user):
    user.write(
        ".claude/commands/move.md", "---\narguments: [what]\n---\n$what: $0 to $1, or $ARGUMENTS[1]. \\$1"
    )
    user.chat(say("Done."), prompt="/move a b")
    assert "a: a to b, or b. $1" in user.model.requests[0].text


def test_a_command_includes_files_and_output_under_the_usual_approval(user):
    user.write("docs/style.md", "Short lines.")
    diary = user.write(user.home / "diary.txt", "Dear diary")
    user.configure({"bash": {"deny": ["touch *"]}})
    text = f"Sum: !`echo $((6 * 7))`. !`touch made` Follow @docs/$1.md, @{diary} and @nobody. $2"
    user.write(".claude/commands/go.md", text)
    user.chat(say("Done."), prompt="/go style '!`echo injected | rev`'", flags=["--approval-mode", "yolo"])
    sent = user.model.requests[0].text
    assert "Sum: 42" in sent and "Short lines." in sent and "bash.deny" in sent
    assert "detcejni" not in sent and not (user.project / "made").exists()
    result = user.chat(say("Done."), prompt="/go style", flags=["--approval-mode", "always-ask"])
    sent = user.model.requests[-1].text
    assert "Dear diary" not in sent and "Sum: 42" not in sent and "Denied" in result.stderr


def test_review_is_built_in_and_yields_to_a_file(user):
    user.chat(say("Fine."), prompt="/review main")
    assert "git merge-base" in user.model.requests[0].text and "/review main" in user.model.requests[0].text
    user.write(".claude/commands/review.md", "Our own way.")
    assert "review" not in user.chat(say("Fine."), prompt="/review").stderr
    assert "Our own way." in user.model.requests[-1].text


def test_a_file_named_like_a_built_in_command_gets_a_prefix(user):
    user.write(".cursor/commands/new.md", "Scaffold it.")
    assert "/project:new" in user.chat(say("Done."), prompt="/project:new").stderr
    assert "Scaffold it." in user.model.requests[0].text


def test_skills_are_found_in_subfolders_but_not_within_a_skill(user):
    skill(user, ".codex", "team/deploy")
    user.write(".codex/skills/team/deploy/templates/SKILL.md", "A template")
    user.chat(say("Hi."))
    assert system_prompt(user).endswith("`skill`.\n- deploy: Ships it.")


def test_a_loaded_skill_outlasts_compactions(user):
    skill(user, ".omp", "deploy", body="Step seven is to ring the bell.")
    user.configure({"compaction": {"keepRecentTokens": 1}})
    user.chat(call("skill", name="deploy"), say("Loaded."))
    for _ in range(2):
        user.chat(say("Words. " * 500), prompt="Talk.", flags=["-c"])
        user.chat(prompt="/compact", flags=["-c"])
    user.chat(say("Yes."), prompt="Go on.", flags=["-c"])
    last = user.model.requests[-1]
    assert not last.results and "<summary>" in last.text and last.text.count("ring the bell") == 1
