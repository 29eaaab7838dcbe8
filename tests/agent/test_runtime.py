import asyncio
import resource

import pytest

from omp.agent.frontend import Frontend
from omp.agent.options import Options
from omp.api.runtime import Runtime
from omp.base.tasks import uninterrupted
from tests.support.scripted_model import Reply, call, say

RENAME = {"pattern": "old($A)", "rewrite": "new($A)"}


def test_a_new_session_does_not_renew_the_budget(user, model):
    user.declare_model(cost={"input": 10_000, "output": 0})
    model.play([call("read", path="."), say("Never.")])
    terminal = user.repl("--max-cost", "0.5")
    terminal.enter("One.")
    terminal.wait_for("--max-cost 0.5")
    terminal.enter("/new")
    terminal.wait_until(lambda: terminal.text.count("omp 0.") == 2)
    terminal.enter("Two.")
    terminal.wait_until(lambda: terminal.text.count("--max-cost 0.5") == 2)
    assert len(model.requests) == 1


def test_no_attribute_of_a_host_can_be_assigned(user):
    async def main():
        async with Runtime() as runtime:
            host = (await runtime.open(Options(cwd=user.project), Frontend())).host
            for name in [*(name for name in dir(host) if not name.startswith("_")), "extensions"]:
                with pytest.raises(AttributeError):
                    setattr(host, name, None)

    asyncio.run(main())


def test_a_structural_edit_fires_file_rules_and_counts_as_a_change(user):
    user.write("a.py", "old(1)\n")
    user.write(".omp/rules/python.md", "---\nglobs: '*.py'\n---\nUse tabs.")
    calls = [call("ast_edit", **RENAME), call("ast_edit", **RENAME, apply=True)]
    user.use_tools(*calls, *(call("bash", command=f"seq {n}00") for n in range(1, 4)))
    assert "Use tabs." in user.model.requests[2].text
    user.run("chat", "-c", "-p", "/compact")
    [compaction] = [entry for entry in user.entries() if entry["type"] == "compaction"]
    assert compaction["details"] == {"modifiedFiles": ["a.py"]}


def test_undo_unloads_a_tool_as_a_resume_would(user, model):
    model.play([call("find_tools", query="ast_grep"), say("Loaded."), say("Second.")])
    terminal = user.repl()
    terminal.enter("One.")
    terminal.wait_for("Loaded.")
    assert "ast_grep" in model.requests[1].tool_names
    terminal.enter("/undo")
    terminal.wait_until(lambda: any(entry["type"] == "leaf_move" for entry in user.entries()))
    terminal.enter(" Two.")
    terminal.wait_for("Second.")
    assert "ast_grep" not in model.requests[2].tool_names


def test_no_number_of_cancellations_cuts_uninterrupted_work_short():
    async def main():
        release = asyncio.Event()
        task = asyncio.create_task(uninterrupted(work := asyncio.create_task(release.wait())))
        for _ in range(5):
            await asyncio.sleep(0)
            task.cancel()
        release.set()
        await asyncio.wait([task])
        assert task.cancelled() and work.result()

    asyncio.run(main())


def test_unknown_arguments_are_named_and_json_text_is_decoded(user):
    todos = '[{"content": "a", "status": "completed", "colour": "red"}]'
    [result] = user.use_tools(call("todo", todos=todos, quietly=True))
    assert result == "1 of 1 done\n[Ignored, since todo has no such argument: todos.colour, quietly]"


def test_a_guard_sees_a_call_in_the_schemas_spelling(user):
    user.configure({"hooks": [{"event": "tool_call", "command": '! grep -q \'"path":"locked\''}]})
    assert user.use_tools(call("write", Path="locked", content="x"))[0].startswith("Blocked")


def test_hundreds_of_calls_stay_within_the_open_file_limit(user):
    user.write("a.txt", "needle\n")
    many = Reply(calls=[("grep", {"pattern": "needle"})] * 200)
    results = user.use_tools(many, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)))
    assert set(results) == {"a.txt:1:needle"}
