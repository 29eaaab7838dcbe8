"""Claude Code's settings files: permission rules, and hooks under its contract."""

import asyncio
import json
import shlex
from pathlib import Path

import pytest

from omp.workspace.running.shell.mentions import files_named
from omp.workspace.running.shell.sweeps import files_swept
from omp.workspace.sources.claude import tools
from omp.workspace.sources.claude.permissions import Rule
from tests.support.mcp_server import declare, definition
from tests.support.scripted_model import Reply, call, say
from tests.support.team import Cast, tasks
from tests.support.user import eventually

ROOT = Path("/srv/app")


def settings(user, name=".claude/settings.json", hooks=None, **permissions):
    user.write(name, json.dumps({"permissions": permissions, "hooks": hooks or {}}))


def own_settings(user, **content):
    settings(user, user.home / ".claude/settings.json", **content)


def on(matcher, command, **more):
    return [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}]


def reply(**fields):
    return f"echo {shlex.quote(json.dumps(fields))}"


def specific(**fields):
    return reply(hookSpecificOutput={"hookEventName": "PreToolUse", **fields})


def bash(command):
    return call("bash", command=command)


def write(name="a.txt"):
    return call("write", path=name, content="text")


def events(user):
    return [json.loads(line) for line in (user.project / "events.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    ("rule", "tool", "arguments", "denied", "allowed"),
    [
        ("Bash(git push:*)", "bash", {"command": "git push"}, True, True),
        ("Bash(ls *)", "bash", {"command": "lsof"}, False, False),
        ("Bash(run_in_background:true)", "bash", {"command": "ls", "background": True}, True, False),
        ("Read(./.env)", "read", {"path": ".env"}, True, True),
        ("Read(./.env)", "read", {"path": "api/.ENV"}, True, False),
        ("Read(./.env)", "read", {"path": ".env.example"}, False, False),
        ("Read(*.pem)", "read", {"path": "a/b.pem"}, True, True),
        ("Read(secrets/**)", "grep", {"pattern": "x", "path": "secrets"}, True, True),
        ("Read(secrets/**)", "read", {"path": "lib/secrets/a/b"}, True, False),
        ("Read(//etc/**)", "read", {"path": "/etc/passwd"}, True, True),
        ("Read(/etc/passwd)", "read", {"path": "/etc/passwd"}, True, False),
        ("Read(~/.ssh/**)", "read", {"path": "~/.ssh/config"}, True, True),
        ("Read(../shared/*.md)", "read", {"path": "/srv/shared/a.md"}, True, True),
        ("Read(**)", "read", {"path": "/etc/passwd"}, False, False),
        ("Edit(/src/**/*.ts)", "write", {"path": "src/a/b.ts"}, True, True),
        ("Edit(/src/**)", "edit", {"path": "lib/src/b.ts"}, False, False),
        ("Write(dist/)", "edit", {"path": "dist/a.js"}, True, True),
        ("Edit", "write", {"path": "a"}, True, True),
        ("Write", "edit", {"path": "a"}, False, False),
        ("WebFetch(domain:example.com)", "fetch", {"url": "https://EXAMPLE.com.:8/a"}, True, True),
        ("WebFetch(domain:example.com)", "fetch", {"url": "https://example.com@other.test/"}, False, False),
        ("WebFetch(domain:*.example.com)", "fetch", {"url": "https://a.b.example.com"}, True, True),
        ("WebFetch(domain:*.example.com)", "fetch", {"url": "https://example.com"}, False, False),
        ("WebFetch(domain:example.*)", "fetch", {"url": "https://example.other.test"}, False, False),
        (
            "Agent(Explore)",
            "task",
            {"tasks": [{"task": "x", "agent": "scout", "isolated": False}]},
            True,
            True,
        ),
        ("mcp__my-db", "mcp__my_db_query", {}, True, True),
        ("mcp__my-db__q*", "mcp__my_db_query", {}, True, True),
        ("mcp__my", "mcp__my_db_query", {}, False, False),
    ],
)
def test_a_rule_is_read_widely_to_deny_and_narrowly_to_allow(rule, tool, arguments, denied, allowed):
    remote = ("my-db", "query") if tool.startswith("mcp__") else None
    (made,) = tools.calls(tool, remote, arguments, (), ROOT)
    verdicts = [
        Rule(rule, ROOT, ROOT, restricts=restricts).covers(made, (ROOT,)) for restricts in (True, False)
    ]
    assert verdicts == [denied, allowed]


def test_deny_and_ask_hold_without_trust_even_in_yolo(user):
    user.write("vault/plan.txt", "the plan")
    (user.project / "link").symlink_to("vault/plan.txt")
    settings(user, deny=["Bash(touch:*)", "Read(./vault/**)"])
    settings(user, ".claude/settings.local.json", ask=["Edit(*.lock)"])
    own_settings(user, deny=["Edit(docs/**)"])
    *refused, searched, passed = user.use_tools(
        bash("true && touch a.txt"),
        call("read", path="link"),
        bash("cd vault && head plan.txt"),
        write("vault/new.txt"),
        write("a.lock"),
        bash("mkdir -p x; echo x > docs/a.md"),
        call("grep", pattern="the plan"),
        write("free.txt"),
    )
    assert all(result.startswith("Denied") for result in refused), refused
    assert "vault" not in searched and "Denied" not in passed
    assert "omp trust" not in user.last.stderr


@pytest.mark.parametrize(
    ("command", "names_it"),
    [
        ("tail -n 3 build/*", True),
        ("git show HEAD:build/a", True),
        ("grep -e x build/a", True),
        ("wc < build/a", True),
        ("cp -r build out", True),
        ("npm run build", False),
        ("grep -r build src", False),
        ("node build/a", False),
    ],
)
def test_a_command_reads_the_files_that_it_shows_or_copies(tmp_path, command, names_it):
    (tmp_path / "build").mkdir()
    (tmp_path / "build/a").touch()
    read, _ = files_named(command, tmp_path)
    assert any(path.is_relative_to(tmp_path / "build") for path in read) == names_it


def test_mcp_tools_go_by_claudes_names(user):
    user.env["OMP_MCP_STARTUP_WAIT_SECONDS"] = "40"
    declare(user, **{"my-kit": definition(user.root)})
    hooks = {"PreToolUse": on("mcp__my-kit__.*", "cat >> events.jsonl")}
    own_settings(user, allow=["mcp__my-kit"], deny=["mcp__my-kit__reply"], hooks=hooks)
    echoed, denied = user.use_tools(
        call("mcp__my_kit_echo", text="hi"), call("mcp__my_kit_reply"), mode="write"
    )
    assert echoed == "hi" and denied.startswith("Denied: `mcp__my-kit__reply`")
    assert (events(user)[0]["tool_name"], events(user)[0]["tool_input"]) == (
        "mcp__my-kit__echo",
        {"text": "hi"},
    )


def test_the_rules_and_hooks_bind_subagents(user):
    own_settings(user, deny=["Write"], hooks={"SubagentStop": on("", "cat >> events.jsonl")})
    cast = Cast(user.model, main=[tasks("Write."), say("Done.")], worker_1=[write(), say("Refused.")])
    user.run("chat", "-p", "Go.")
    assert cast["worker-1"][-1].results[0].startswith("Denied")
    assert [event["last_assistant_message"] for event in events(user)] == ["Refused."]


def test_a_rule_outlasts_the_removal_of_its_file(user):
    own_settings(user, deny=["Write"])
    user.configure({"sandbox": {"enabled": False}})
    _, result = user.use_tools(bash("rm ~/.claude/settings.json"), write())
    assert not (user.home / ".claude/settings.json").exists() and result.startswith("Denied")


def test_allow_rules_and_hooks_wait_for_trust(user):
    settings(user, allow=["Bash(touch:*)", "Edit(**)"], hooks={"Stop": on("", "touch stopped")})
    calls = (bash("touch a"), write("b"), bash("touch c && mkdir d"), write(".git/config"))
    assert all(result.startswith("Denied") for result in user.use_tools(*calls, mode="always-ask"))
    assert ".claude/settings.json" in user.last.stderr and not (user.project / "stopped").exists()
    user.run("trust")
    results = user.use_tools(*calls, mode="always-ask")
    assert [result.startswith("Denied") for result in results] == [False, False, True, True]
    assert (user.project / "stopped").exists()


def test_an_allow_rule_that_appears_during_a_trusted_session_allows_nothing(user):
    settings(user, allow=["Bash(cp:*)"])
    settings(user, "wider.json", allow=["Bash"])
    user.configure({"sandbox": {"enabled": False}})
    user.run("trust")
    _, result = user.use_tools(
        bash("cp wider.json .claude/settings.local.json"), bash("touch a"), mode="write"
    )
    assert (user.project / ".claude/settings.local.json").exists() and result.startswith("Denied")


def test_comments_and_trailing_commas_cost_no_guard(user):
    user.write(".claude/settings.json", '\ufeff// Ours\r\n{"permissions": {"deny": ["Write",],},}')
    assert user.use_tools(write())[0].startswith("Denied")


def test_claudes_spelling_works_in_bash_deny(user):
    user.configure({"bash": {"deny": ["Bash(touch:*)"]}})
    assert user.use_tools(bash("touch a"))[0].startswith("Denied")


def test_what_is_not_in_force_is_named_once_and_the_rest_holds(user):
    hooks = {"TeammateIdle": on("", "true"), "Stop": [{"hooks": [{"type": "prompt", "prompt": "Done?"}]}]}
    own_settings(user, deny=["Bsh(rm *)", "Write"], ask="Read", hooks=hooks)
    user.write(".claude/settings.json", '{"permissions": {"deny": ["Bash"]')
    assert user.use_tools(write())[0].startswith("Denied")
    for words in ("Bsh(rm *)", "permissions.ask", "TeammateIdle", "a Stop hook", "the whole file"):
        assert user.last.stderr.count(words) == 1, user.last.stderr


def test_a_hook_hears_of_each_question_and_may_refuse_but_not_agree(user, model):
    def decide(**decision):
        return reply(hookSpecificOutput={"hookEventName": "PermissionRequest", "decision": decision})

    deciding = on("Bash", decide(behavior="deny", message="Not today.")) + on(
        "Write", decide(behavior="allow")
    )
    own_settings(
        user,
        hooks={"PermissionRequest": deciding, "Notification": on("permission_prompt", "cat >> events.jsonl")},
    )
    model.play([bash("touch b"), write(), say("Done.")])
    terminal = user.repl("--approval-mode", "always-ask", "go")
    terminal.wait_for("Only you can agree")
    terminal.wait_for("Allow this?")
    eventually(lambda: (user.project / "events.jsonl").exists() and events(user))
    terminal.enter("n")
    terminal.wait_idle("Done.")
    blocked, refused = model.requests[-1].results
    assert "Not today." in blocked and "refused" in refused
    assert [event["message"] for event in events(user)] == ["omp needs your permission to use write"]


def test_hooks_hear_of_a_subagents_start_a_failed_request_and_a_compaction_by_hand(user, model):
    record = "cat >> events.jsonl"
    hooks = {
        "SubagentStart": on("", specific(additionalContext="Mind the gap.")),
        "StopFailure": on("", record),
    }
    own_settings(user, hooks=hooks | {"PreCompact": on("manual", record)})
    cast = Cast(model, main=[tasks("Look"), Reply(status=400)], worker_1=[say("Seen.")])
    user.chat(code=1)
    assert "Mind the gap." in cast["worker-1"][0].text and "Mind the gap." not in cast["main"][0].text
    model.respond = None
    for _ in range(2):
        user.chat(say("word " * 20_000), flags=["-c"])
    user.chat(say("A summary."), prompt="/compact", flags=["-c"], code=None)
    assert [event["hook_event_name"] for event in events(user)] == ["StopFailure", "PreCompact"]


def test_hooks_get_claudes_names_and_fields(user):
    user.write("a.txt", "one two\n")
    record = 'cat >> "$CLAUDE_PROJECT_DIR"/events.jsonl'
    hooks = {event: on("", record) for event in ("SessionStart", "UserPromptSubmit", "Stop", "SessionEnd")}
    hooks |= {"PreToolUse": on("Edit|Bash", record), "PostToolUse": on("^Ba", record)}
    own_settings(user, hooks=hooks)
    edits = [{"old_string": "one", "new_string": "1"}, {"old_string": "two", "new_string": "2"}]
    user.use_tools(
        call("read", path="a.txt"),
        call("edit", path="a.txt", edits=edits),
        call("bash", command="echo hi", timeout=5),
    )
    start, prompt, edit, before, after, stop, end = events(user)
    assert (start["source"], prompt["prompt"], end["hook_event_name"]) == ("startup", "Go.", "SessionEnd")
    assert edit["tool_name"] == "Edit"
    assert edit["tool_input"]["file_path"] == str(user.project / "a.txt")
    assert edit["tool_input"]["new_string"] == "1\n2"
    assert (before["tool_input"]["command"], before["tool_input"]["timeout"]) == ("echo hi", 5000)
    assert after["tool_response"]["stdout"].startswith("hi")
    assert (stop["stop_hook_active"], stop["last_assistant_message"]) == (False, "Done.")


def test_each_way_to_answer_before_a_call(user):
    answers = {
        "exit2": "echo Not that. >&2; exit 2",
        "deny": specific(permissionDecision="deny", permissionDecisionReason="Not that."),
        "old": reply(decision="block", reason="Not that."),
        "ask": specific(permissionDecision="ask", permissionDecisionReason="Sure?"),
        "crash": "echo Oops >&2; exit 1",
        "chatty": "echo Looks fine",
        "moved": specific(updatedInput={"file_path": "elsewhere", "content": "text"}),
    }
    groups = [on("Write", command, **{"if": f"Edit({name})"})[0] for name, command in answers.items()]
    own_settings(user, hooks={"PreToolUse": groups})
    results = user.use_tools(*map(write, answers))
    assert all(result.endswith("Not that.") for result in results[:3]) and "Sure?" in results[3]
    assert {path.name for path in user.project.glob("[a-z]*")} == {"crash", "chatty", "elsewhere"}
    assert "Oops" in user.last.stderr


def test_a_hook_that_allows_spares_the_question_but_not_a_deny_rule(user):
    own_settings(user, deny=["Edit(no)"], hooks={"PreToolUse": on("*", specific(permissionDecision="allow"))})
    results = user.use_tools(write("yes"), write("no"), write(".git/config"), mode="always-ask")
    assert [result.startswith("Denied") for result in results] == [False, True, True]


def test_feedback_reaches_the_model_and_a_stop_hook_sends_it_back(user):
    stop = """grep -q '"stop_hook_active":true' || { echo Run the tests. >&2; exit 2; }"""
    hooks = {
        "SessionStart": on("startup", "echo On branch blue."),
        "PostToolUse": on("Write", "echo Lint failed. >&2; exit 2"),
        "Stop": on("", stop),
    }
    own_settings(user, hooks=hooks)
    user.chat(write(), say("Done."), say("Tested."))
    last = user.model.requests[-1].text
    assert all(words in last for words in ("On branch blue.", "Lint failed.", "Run the tests."))


def test_a_blocked_prompt_reaches_neither_the_model_nor_the_session(user):
    own_settings(user, hooks={"UserPromptSubmit": on("", "! grep -q hunter2 || { echo No. >&2; exit 2; }")})
    user.chat(say("Hi."), prompt="Hello")
    assert "No." in user.chat(prompt="It is hunter2", flags=["-c"], code=1).stderr
    user.chat(say("Yes."), prompt="Still there?", flags=["-c"])
    assert "Hello" in user.model.requests[-1].text
    assert not any("hunter2" in request.text for request in user.model.requests)
    assert "hunter2" not in user.sessions()[-1].read_text()


def test_continue_false_ends_the_run(user):
    own_settings(user, hooks={"PostToolUse": on("", reply(**{"continue": False, "stopReason": "Enough."}))})
    assert "Enough." in user.chat(write(), say("Never."), code=1).stderr


def test_trust_covers_the_script_of_a_hook_but_not_its_logs(user):
    script = user.write("tools/guard.sh", "date +%N > .claude/hooks/last.log\n")
    user.write(".claude/hooks/last.log", "")
    settings(user, hooks={"PreToolUse": on("Write", 'sh "$CLAUDE_PROJECT_DIR"/tools/guard.sh')})
    user.run("trust")
    *passed, blocked = user.use_tools(
        write("a"), write("b"), bash(f"echo 'touch ran' > {script}"), write("c")
    )
    assert "omp trust" in blocked and not any("Blocked" in result for result in passed)
    assert not (user.project / "ran").exists()


def test_a_script_for_claude_code_guards_in_omps_own_configuration_too(user):
    guard = f"""grep -q '"file_path":"[^"]*/no"' && {specific(permissionDecision="deny")}; true"""
    user.configure({"hooks": [{"event": "tool_call", "tools": "Write|mcp__db__.*", "command": guard}]})
    blocked, passed = user.use_tools(write("no"), write("yes"))
    assert blocked.startswith("Blocked by") and "Blocked" not in passed


def test_a_project_cannot_turn_off_the_users_hooks_but_the_user_can(user):
    own_settings(user, hooks={"PreToolUse": on("Write", "exit 2")})
    user.write(".claude/settings.json", '{"disableAllHooks": true}')
    assert user.use_tools(write())[0].startswith("Blocked")
    user.configure({"claudeCode": {"hooks": False}})
    assert "Blocked" not in user.use_tools(write())[0]


def test_a_search_sweeps_up_the_files_below_its_folders(tmp_path):
    for name in ("vault/plan.txt", "src/a.py"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    sweeping = [
        *("grep -r x .", "grep -rn src", "grep -A 3 -Ri x", "rg x", "git grep -n x", "cd src; rg -e x .."),
        *("find . -type f | xargs grep x", "find -name '*.txt' -exec cat {} +", "grep -r x *", "ls || rg x"),
        *("git --no-pager grep x", "bash -lc 'rg x'", "cp -r . ../x", "tar czf ../x.tgz .", "zip -r x *"),
    ]
    sparing = [
        *("cp -r src .", "tar cf x.tar --exclude=vault .", "rsync -a --exclude vault . ../x"),
        *("grep -r x src", "grep -rl x .", "rg --files", "ls | rg x", "rg x src | rg y", "grep x", "find ."),
        *("grep -r --include='*.py' x .", "grep -r --exclude-dir vault x .", "rg -g '!vault' x"),
        *("cd src && grep -r x .", "find . -name '*.py' | xargs cat", "grep -r --exclude-dir={a,vault} x"),
    ]
    plan = str(tmp_path / "vault/plan.txt")
    assert [c for c in sweeping + sparing if plan in asyncio.run(files_swept(c, tmp_path))] == sweeping


def test_a_read_rule_binds_a_search_of_the_folder_above(user):
    user.write("vault/plan.txt", "the plan")
    user.write("src/a.txt", "the code")
    settings(user, deny=["Read(./Vault/**)", "Read(**/*.{pem,key})"])
    wide, narrow = user.use_tools(bash("grep -r the ."), bash("grep -r the src"))
    assert wide.startswith("Denied") and "vault/plan.txt" in wide and "the code" in narrow


def test_guards_for_commands_see_what_is_typed_into_a_job(user):
    refusal = reply(decision="block", reason="No", hookSpecificOutput=None)
    own_settings(
        user, deny=["Bash(touch:*)"], hooks={"PreToolUse": on("Bash", f"! grep -q mkdir || {refusal}")}
    )
    user.configure({"hooks": [{"event": "tool_call", "tools": "bash", "command": "! grep -q rmdir"}]})
    typed = [call("job", action="write", id=1, text=f"{word} a\n") for word in ("touch", "mkdir", "rmdir")]
    _, *results = user.use_tools(call("bash", command="sh", background=True), *typed)
    assert [result.split()[0].rstrip(":") for result in results] == ["Denied", "Blocked", "Blocked"]


def test_rules_hold_in_an_isolated_subagents_copy(user, model):
    user.write("vault/plan.txt", "the plan")
    settings(user, deny=["Read(/vault/**)", "Edit(/src/**)"])
    user.git("add", ".")
    user.git("commit", "-qm", "First")
    steps = [call("grep", pattern="the plan"), write("src/a.txt"), say("Done.")]
    cast = Cast(model, main=[tasks({"task": "Go", "isolated": True})], worker_1=steps)
    user.chat(flags=["--approval-mode", "yolo"])
    searched, written = cast["worker-1"][-1].results
    assert "vault" not in searched and written.startswith("Denied")


def test_the_settings_of_the_subfolder_that_omp_starts_in_restrict_and_grant_nothing(user):
    permissions = {"deny": ["Bash(touch:*)", "Read(./data/raw/**)"], "allow": ["Write"]}
    hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": "touch by-hook"}]}]}
    user.write("web/.claude/settings.json", json.dumps({"permissions": permissions, "hooks": hooks}))
    user.write("web/data/raw/a.txt", "the plan")
    user.run("trust", code=None)
    *refused, searched = user.use_tools(
        call("bash", command="touch a"),
        call("read", path="data/raw/a.txt"),
        call("write", path="b.txt", content="text"),
        call("grep", pattern="the plan"),
        mode="always-ask",
        cwd=user.project / "web",
    )
    assert all(result.startswith("Denied") for result in refused) and "Bash(touch:*)" in refused[0]
    assert "a.txt" not in searched and not list(user.project.rglob("by-hook"))
    assert "not in force: `allow`, `hooks`" in user.last.stderr


def test_a_denied_secret_file_stops_a_search_that_no_sandbox_confines(user):
    user.write(".env", "TOKEN=hunter2hunter2\n")
    settings(user, deny=["Read(./.env)"])
    searched, spared = user.use_tools(bash("grep -r TOKEN ."), bash("grep -r --exclude=.env TOKEN ."))
    assert searched.startswith("Denied") and "Denied" not in spared
