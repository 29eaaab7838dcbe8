import json
import os
import shutil
import signal

from tests.support.scripted_model import Reply, call, say
from tests.support.team import After, Cast, held, tasks
from tests.support.terminal import ESC
from tests.support.user import eventually, is_running

YOLO = ["--approval-mode", "yolo"]


def reports(cast):
    return cast["main"][-1].results[0]


def task_tool(request):
    return next(tool for tool in request.json["tools"] if tool["function"]["name"] == "task")


def test_eight_work_at_once_in_fresh_contexts_and_report_in_order(user, model):
    scripts = {f"worker_{n}": [After(f"worker-{n % 8 + 1}", 1, say(f"Answer {n}"))] for n in range(1, 9)}
    cast = Cast(model, main=[tasks(*(f"Job {n}" for n in range(1, 9))), say("All done.")], **scripts)
    result = user.chat(prompt="The parent's secret plan")
    assert result.stdout == "All done.\n"
    assert reports(cast) == "\n\n".join(
        f'<report from="worker-{n}" status="done">\nAnswer {n}\n</report>' for n in range(1, 9)
    )
    assert "secret plan" not in cast["worker-3"][0].text
    assert cast["worker-3"][0].json["messages"][-1]["content"].endswith("Job 3")
    assert len(json.dumps(task_tool(cast["main"][0]), separators=(",", ":"))) < 700


def test_each_has_a_private_saved_transcript_and_its_spending_counts(user, model):
    main = [tasks("Look"), say("Done."), tasks("Again")]
    cast = Cast(model, main=main, worker_1=[call("glob", pattern="*"), say("Nothing here.")])
    user.chat()
    [session] = user.sessions()
    [transcript] = session.with_suffix("").glob("*.jsonl")
    assert transcript.stat().st_mode & 0o777 == 0o600
    assert user.entries(transcript)[0]["parentSession"] == user.entries()[0]["id"]
    assert "Nothing here." in user.run("sessions", "show", transcript).stdout
    assert sum(entry["type"] == "model_usage" for entry in user.entries()) == 2
    assert transcript.name in user.run("chat", "-c", "-p", "/agents").stdout
    user.chat(flags=["-c"])
    assert 'from="worker-2"' in cast["main"][-1].results[-1]  # names stay unique after a resume


def test_long_reports_share_the_room_and_one_failure_spares_the_others(user, model):
    scripts = {f"worker_{n}": [say(f"head{n} {'x' * 60_000} tail{n}")] for n in (1, 2, 3)}
    refusal = Reply(status=400, body=b'{"error": {"message": "no such luck"}}')
    cast = Cast(model, main=[tasks("A", "B", "C", "D")], worker_4=[refusal], **scripts)
    assert "worker-4 failed" in user.chat().stderr
    assert reports(cast).count('status="done"') == 3
    assert "no such luck" in reports(cast).partition('status="failed"')[2]
    assert all(f"{end}{n}" in reports(cast) for end in ("head", "tail") for n in (1, 2, 3))
    assert sum(path.stat().st_size > 60_000 for path in user.state.rglob("output-*.log")) == 3


def test_a_bad_call_starts_nothing(user, model):
    shutil.rmtree(user.project / ".git")
    cases = {
        "from 1 to 100": tasks(),
        "1 to 100 tasks": tasks(*["x"] * 101),
        "a task is empty": tasks("fine", " "),
        "Did you mean scout?": tasks("fine", {"task": "x", "agent": "scuot"}),
        "needs a git repository": tasks({"task": "x", "isolated": True}),
    }
    for error, result in zip(cases, user.use_tools(*cases.values()), strict=True):
        assert error in result
    assert len(model.requests) == len(cases) + 1


# Permissions and bounds


def test_yolo_is_inherited_but_read_only_kinds_change_nothing(user, model):
    attempts = [
        call("write", path="a", content="x"),
        call("bash", command="touch a"),
        call("bash", command="ls"),
    ]
    main = [tasks({"task": "Look", "agent": "scout"}, {"task": "Look", "agent": "reviewer"}, "Touch")]
    cast = Cast(
        model,
        main=main,
        scout_1=attempts,
        reviewer_2=attempts,
        worker_3=[call("write", path=".env", content="")],
    )
    user.write("seen.txt", "")
    user.chat(flags=YOLO)
    assert (user.project / ".env").exists() and not (user.project / "a").exists()
    for requests in (cast["scout-1"], cast["reviewer-2"]):
        assert "write" not in requests[0].tool_names and "seen.txt" in requests[-1].results[-1]


def test_neither_a_subagents_call_nor_its_task_gets_around_approval(user, model):
    user.configure({"sandbox": {"enabled": False}})
    user.write(".env", "PASSWORD=swordfish")
    make = call("bash", command='python3 -c \'open("made", "w")\'')
    cast = Cast(model, main=[tasks("See @.env", "!touch made")], worker_1=[make])
    assert "worker-1: Denied" in user.chat().stderr
    assert "swordfish" not in cast["worker-1"][0].text
    assert cast["worker-2"] and not (user.project / "made").exists()


def test_the_cost_limit_is_shared(user, model):
    user.declare_model(cost={"input": 10_000, "output": 0})  # a dollar a request
    cast = Cast(model, main=[tasks("Loop")], worker_1=[call("glob", pattern="*")] * 9)
    assert "--max-cost" in user.chat(flags=["--max-cost", "2.5"], code=1).stderr
    assert len(cast["main"]) == 1 and len(cast["worker-1"]) == 2


def test_depth_is_bounded_and_nesting_cannot_starve_the_pool(user, model):
    user.configure({"task": {"maxConcurrency": 1}})
    cast = Cast(model, main=[tasks("Outer")], worker_1=[tasks("Inner")], worker_2=[tasks("Too deep")])
    user.chat()
    assert "task" in cast["worker-1"][0].tool_names
    assert "There is no tool `task`" in cast["worker-2"][-1].results[0]
    assert not cast["worker-3"]


def test_depth_zero_removes_the_tool(user, model):
    user.chat(say("Hi."), env={"OMP_TASK_MAX_RECURSION_DEPTH": "0"})
    assert "task" not in model.requests[0].tool_names


def test_concurrency_is_bounded(user, model):
    user.configure({"task": {"maxConcurrency": 2}})
    rounds = [call("glob", pattern="*")] * 3
    cast = Cast(model, main=[tasks("A", "B", "C")], worker_1=rounds, worker_2=rounds)
    user.chat()
    assert cast["worker-3"][0].at > min(cast["worker-1"][-1].at, cast["worker-2"][-1].at)


def test_a_runaway_is_warned_and_then_stopped(user, model):
    user.configure({"task": {"softRequestBudget": 2}})
    cast = Cast(
        model, main=[tasks("Loop")], worker_1=[Reply(["So far: x"], [("glob", {"pattern": "*"})])] * 9
    )
    user.chat()
    assert ["used your budget" in request.text for request in cast["worker-1"]] == [False, False, True]
    assert "So far: x" in reports(cast) and "Stopped after 3 replies" in reports(cast)


def test_a_signal_cancels_them_and_keeps_finished_reports(user, model):
    sleeper = call("bash", command="echo $$ > pid; exec sleep 300")
    Cast(model, main=[tasks("Quick", "Slow")], worker_1=[say("Quick result")], worker_2=[sleeper])
    process = user.start("chat", *YOLO, "-p", "Go")
    pid = eventually(lambda: (path := user.project / "pid").exists() and path.read_text().strip())
    eventually(lambda: "worker-1 done" in user.sessions()[0].read_text())
    process.send_signal(signal.SIGTERM)
    assert process.wait(30) == 130
    assert not is_running(pid)
    [result] = [e["message"] for e in user.entries() if e.get("message", {}).get("role") == "toolResult"]
    assert "Quick result" in result["content"][0]["text"]
    assert 'from="worker-2" status="cancelled"' in result["content"][0]["text"]


# Definitions


def test_a_definition_gives_the_prompt_and_the_tools_however_it_is_saved(user, model):
    user.write(
        ".omp/agents/proof.md", "---\ndescription: Spelling\ntools: read, grep\n---\nMind the commas.\n"
    )
    user.write(
        ".omp/agents/other.MD",
        b"\xef\xbb\xbf---\r\nName: Saved\r\nDescription: Spelling\r\ntools: [Read, Grep]\r\n"
        b"---\r\n\r\nMind the commas.\r\n",
    )
    user.write(user.state / "agents/proof.md", "The user's, which the project's hides.")
    cast = Cast(model, main=[tasks({"task": "Check", "agent": "Proof"}, {"task": "Check", "agent": "saved"})])
    user.chat()
    for number, kind in enumerate(("proof", "saved"), 1):
        request = cast[f"{kind}-{number}"][0]
        assert f"{kind} (Spelling)" in cast["main"][0].text
        assert "Mind the commas." in request.json["messages"][0]["content"]
        assert sorted(request.tool_names) == ["grep", "message", "read"]


def test_limits_in_brackets_bind_an_agent_and_its_own_subagents(user, model):
    header = "tools: Bash(touch:*, mkdir:*), Write(docs/**) Task\ndisallowedTools: Bash(touch secret*)"
    user.write(".omp/agents/narrow.md", f"---\n{header}\n---\nKeep to it.")
    commands = ["touch a && mkdir b | cat", "touch c; rm a", "touch secret", "touch $(rm a)"]
    steps = [call("bash", command=command) for command in commands]
    steps += [call("write", path=path, content="") for path in ("docs/d", "e")]
    main = [tasks({"task": "Go", "agent": "narrow"})]
    cast = Cast(model, main=main, narrow_1=[*steps, tasks("Remove a")], worker_2=[steps[1]])
    user.chat(flags=YOLO)
    assert sorted(path.name for path in user.project.glob("[!.]*")) == ["a", "b", "docs"]
    assert "only as Bash(touch:*) and Bash(mkdir:*)" in cast["worker-2"][-1].results[0]


def test_bad_definitions_are_named_once_and_skipped(user, model):
    user.write(".omp/agents/broken.md", "---\ntools: [read\n---\nText")
    user.write(".omp/agents/empty.md", "---\nname: empty\n---\n")
    user.write(".omp/agents/odd.md", '---\nname: a"b\n---\nText')
    user.write(".omp/agents/bare.md", "# Has no front matter\nText")
    os.symlink(user.write(user.root / "private.md", "Private words"), user.project / ".omp/agents/link.md")
    cast = Cast(model, main=[tasks({"task": "Go", "agent": "bare"}, "Go")])
    stderr = user.chat().stderr
    assert all(stderr.count(f"{name}.md") == 1 for name in ("broken", "empty", "odd", "link"))
    assert "bare.md" not in stderr
    assert "bare (Has no front matter)" in cast["main"][0].text
    assert "Private words" not in cast["main"][0].text


def test_many_definitions_keep_the_request_small(user, model):
    for number in range(40):
        user.write(f".omp/agents/kind{number}.md", f"---\ndescription: {'Long words. ' * 50}\n---\nText")
    user.chat(say("Hi."))
    assert len(task_tool(model.requests[0])["function"]["description"]) < 1800


def test_the_model_comes_from_the_definition_then_the_role(user, model):
    user.declare_model({"models": [{"id": name} for name in ("scripted", "small", "tasker", "named")]})
    user.configure({"modelRoles": {"smol": "small", "task": "tasker"}})
    user.write(user.state / "agents/own.md", "---\nmodel: named\n---\nText")
    user.write(".omp/agents/role.md", "---\nmodel: @smol\n---\nText")
    user.write(".omp/agents/untrusted.md", "---\nmodel: named\n---\nText")
    kinds = ("own", "role", "untrusted", "worker")
    cast = Cast(model, main=[tasks(*({"task": "Go", "agent": kind} for kind in kinds))])
    assert "ignored until you run `omp trust`" in user.chat().stderr
    used = [cast[f"{kind}-{number}"][0].json["model"] for number, kind in enumerate(kinds, 1)]
    assert used == ["named", "small", "tasker", "tasker"]


# Messages


def test_one_asks_and_waits_and_the_other_answers(user, model):
    cast = Cast(
        model,
        main=[tasks("Client", "Server")],
        worker_1=[After("worker-2", 1, call("message", to="worker-2", text="Which port?", wait=True))],
        worker_2=[
            call("message", to="worker-1", text="I am here."),
            call("message", to="all", text="Port 81."),
            say("Served."),
        ],
    )
    user.chat()
    assert "worker-2: Server" in cast["worker-1"][0].json["messages"][0]["content"]
    assert "A message follows" in cast["worker-1"][1].results[0]
    assert "I am here." in cast["worker-1"][1].text
    kinds = {
        e.get("customType") for path in user.state.glob("sessions/*/*/*.jsonl") for e in user.entries(path)
    }
    assert "irc:incoming" in kinds


def test_a_message_during_the_last_reply_is_read_and_the_report_survives(user, model):
    cast = Cast(
        model,
        main=[tasks("A", "B")],
        worker_1=[After("worker-2", 1, call("message", to="worker-2", text="Late news"))],
        worker_2=[After("worker-1", 2, say("The full report.")), say("Noted.")],
    )
    user.chat()
    assert "Late news" in cast["worker-2"][1].text
    assert "The full report.\n\nNoted." in reports(cast)


def test_mail_waits_for_a_queued_agent_and_an_ended_one_answers_with_its_report(user, model):
    user.configure({"task": {"maxConcurrency": 1}})
    cast = Cast(
        model,
        main=[tasks("A", "B")],
        worker_1=[
            *(call("message", to=name, text="For later") for name in ("worker-2", "parent")),
            say("First report"),
        ],
        worker_2=[call("message", to=name, text="Hello") for name in ("worker-1", "worker-2", "nobody")],
    )
    events = [json.loads(line) for line in user.chat(flags=["--json"]).stdout.split("\n") if line]
    assert any(event.get("message", {}).get("customType") == "irc:incoming" for event in events)
    assert not any(event["type"] == "queue" for event in events)
    assert "For later" in cast["worker-2"][0].text
    ended, itself, unknown = cast["worker-2"][-1].results
    assert "has ended" in ended and "First report" in ended
    assert itself == unknown == "Not sent. You can write to: parent."


def test_waiting_ends_when_nobody_is_left_to_answer(user, model):
    question = After("worker-2", 1, call("message", to="worker-2", text="Anyone?", wait=True))

    def once_sent():
        eventually(lambda: any("Anyone?" in p.read_text() for p in user.state.glob("sessions/*/*/*.jsonl")))
        return say("Bye.")

    cast = Cast(model, main=[tasks("A", "B")], worker_1=[question], worker_2=[once_sent])
    user.chat()
    assert "No answer came" in cast["worker-1"][1].results[0]


# On the screen


def test_each_has_one_live_line_and_escape_cancels_them(user, model):
    first, second = held(say("never")), held(say("never"))
    cast = Cast(
        model,
        main=[tasks("Map the parser", "Map the lexer")],
        worker_1=[call("glob", pattern="*.py"), call("glob", pattern="*.md"), first],
        worker_2=[second],
    )
    terminal = user.repl()
    terminal.enter("Go")
    terminal.wait_for("worker-1 · Map the parser · 2 calls · glob *.md")
    terminal.wait_for("worker-2 · Map the lexer · starting")
    assert terminal.text.count("worker-1") == 1
    terminal.press(ESC)
    terminal.wait_idle("Interrupted.")
    assert "worker-1 cancelled" in terminal.text and "worker-2 cancelled" in terminal.text
    assert "starting" not in terminal.text and len(cast["main"]) == 1


def test_their_questions_reach_the_user_and_one_always_serves_all(user, model):
    user.configure({"tools": {"approvalMode": "always-ask"}})
    cast = Cast(
        model,
        main=[tasks("A", "B"), say("Both done.")],
        worker_1=[call("ask", question="Tabs?"), call("write", path="a", content="")],
        worker_2=[After("worker-1", 2, call("write", path="b", content=""))],
    )
    terminal = user.repl()
    terminal.enter("Go")
    terminal.wait_for("worker-1: Tabs?")
    terminal.enter("Spaces")
    terminal.wait_for(": Allow this?")
    terminal.enter("a")
    terminal.wait_idle("Both done.")
    assert cast["worker-1"][1].results == ["Spaces"]
    assert (user.project / "a").exists() and (user.project / "b").exists()


def test_an_irc_message_has_no_chip_and_does_not_redraw_the_pending_area(user, model):
    mail, last = held(call("message", to="parent", text="Heads up")), held(say("Report."))
    cast = Cast(
        model, main=[tasks("Work"), say("Thanks.")], worker_1=[mail, call("glob", pattern="*.zz"), last]
    )
    terminal = user.repl()
    terminal.enter("Go")
    terminal.wait_for("starting")
    terminal.enter("typed meanwhile")
    terminal.wait_until(lambda: "Steer: typed meanwhile" in terminal.text and "› typed" not in terminal.text)
    drawn = len(terminal.raw)
    mail.release.set()
    terminal.wait_for("glob *.zz")  # by now the message waits in the parent's inbox
    assert b"meanwhile" not in terminal.raw[drawn:] and b"\x1b[J" not in terminal.raw[drawn:]
    assert (
        terminal.text.count("Steer:") == 1
        and "Aside" not in terminal.text
        and "Heads up" not in terminal.text
    )
    last.release.set()
    terminal.wait_idle("Thanks.")
    assert "worker-1 → parent: Heads up" in terminal.text and "Steer:" not in terminal.text
    assert "Heads up" in cast["main"][1].text


def test_a_task_in_another_agents_spelling_starts(user):
    theirs = call("task", description="Find it", prompt="Find the parser.", subagent_type="Explore")
    user.chat(theirs, say("In a.py."), say("Done."))
    [report] = user.model.requests[-1].results
    assert 'from="scout-1"' in report and "In a.py." in report and "Ignored" not in report
