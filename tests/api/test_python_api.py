import asyncio
import dataclasses
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Annotated
from unittest.mock import patch

import pytest

import omp
from omp.agent.events import ToolStarted
from omp.llm.reply import Delta
from tests.support.scripted_model import Reply, call, say

EXAMPLES = re.findall(
    r"(?ms)^```python\n(.*?)^```", (Path(__file__).parents[2] / "docs/python.md").read_text()
)


@pytest.fixture(autouse=True)
def _as_the_user(user):
    with patch.dict(os.environ, user.env, clear=True):
        yield


def run(user, *script, **choices):
    user.model.play(script)
    return asyncio.run(omp.run("Go.", cwd=user.project, **choices))


def python(user, program, *arguments):
    command = [sys.executable, "-W", "error::ResourceWarning", "-c", program, *arguments]
    done = subprocess.run(command, cwd=user.project, env=user.env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_the_manuals_first_example(user, model):
    model.play([call("open_tickets", label="bug"), call("write", path="BUGS.md", content="x"), say("Done.")])
    assert python(user, EXAMPLES[0]) == "Done.\n['BUGS.md'] 330\n"
    assert model.requests[1].results == ['["Login fails for names with a space"]']


def test_the_manuals_session_example(user, model):
    model.play(
        [call("bash", command="touch a"), call("write", path="L", content="x"), say("Added."), say("MIT.")]
    )
    assert python(user, EXAMPLES[1]) == "write L\nAdded.\nMIT.\n"
    assert "Only writing files" in model.requests[1].results[0]
    assert "year 2030" in model.requests[-1].text


def test_the_manuals_example_of_many_sessions(user, model):
    model.play([say('{"licence": "MIT"}')] * 2)
    assert python(user, EXAMPLES[2], user.project, user.home) == "MIT\nMIT\n"


def test_importing_and_running_change_nothing_global(user, model):
    model.play([call("bash", command="true"), say("Hi.")])
    program = """
import asyncio, gc, logging, os, re, signal, sys, warnings
def state():
    hidden = [name for name, module in sys.modules.items() if module is None]
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
    places = dict(os.environ), os.getcwd(), sys.path[:], logging.root.handlers[:]
    return re.compile, gc.get_threshold(), gc.get_freeze_count(), hidden, handlers, places
before = state()
import omp
asyncio.run(omp.run("Hi", approval_mode="yolo"))
print(state() == before)
"""
    assert python(user, program) == "True\n"


def test_twenty_projects_at_once_keep_their_own_files_settings_and_logs(user, model):
    projects = [user.root / f"p{number}" for number in range(20)]
    for project in projects:
        user.write(project / "AGENTS.md", f"This is <{project.name}>.")
    user.write(projects[0] / ".omp/config.yml", "renderMermaid: {enabled: true}")
    everyone = asyncio.Barrier(20)

    async def meet() -> str:
        await everyone.wait()
        return "met"

    def respond(request):
        [name] = re.findall(r"<(p\d+)>", request.text)
        assert ("render_mermaid" in request.tool_names) == (name == "p0")
        return [call("meet"), call("write", path="name", content=name), say(name)][len(request.results)]

    async def main():
        async with omp.Runtime() as runtime:
            return await asyncio.gather(
                *(omp.run("Go.", cwd=p, tools=[meet], runtime=runtime) for p in projects)
            )

    model.respond = respond
    results = asyncio.run(main())
    assert [result.text for result in results] == [(p / "name").read_text() for p in projects]
    assert [result.changed_files for result in results] == [(p / "name",) for p in projects]
    assert len({result.session_id for result in results}) == len(user.sessions()) == 20


@dataclasses.dataclass
class Point:
    x: int
    y: int = 0


def test_a_typed_function_is_a_tool(user):
    def shift(points: list[Point], by: Annotated[int, "How far"] = 1, tags: tuple[str, ...] = ("a",)):
        """Move points."""
        return [Point(point.x // by, len(tags)) for point in points]

    calls = [call("shift", points=[{"x": 4}], by="2"), call("shift", points=[{"x": 1}], by=0), call("shift")]
    run(user, *calls, say("Done."), tools=[shift, "read"])
    last = user.model.requests[-1]
    assert last.tool_names == ["read", "shift"]
    spec = last.json["tools"][1]["function"]
    assert spec["description"] == "Move points." and spec["parameters"]["required"] == ["points"]
    assert spec["parameters"]["properties"]["by"] == {"type": "integer", "description": "How far"}
    assert last.results[0] == '[{"x":2,"y":1}]'
    assert last.results[1].startswith("ZeroDivisionError") and "missing required field" in last.results[2]


def test_plan_mode_refuses_a_function_unless_it_only_reads(user):
    tools = [
        omp.FunctionTool(lambda: "changed", name="act"),
        omp.FunctionTool(lambda: "seen", name="look", tier="read"),
    ]
    run(user, call("act"), call("look"), say("Plan."), tools=tools, plan=True)
    refused, seen = user.model.requests[-1].results
    assert "read-only" in refused and seen == "seen"


@pytest.mark.parametrize("verdict", [False, "Not now", 1 / 4, ZeroDivisionError()])
def test_only_a_yes_allows_a_call(user, verdict):
    async def approve(question):
        if isinstance(verdict, Exception):
            raise verdict
        return verdict

    result = run(
        user, call("write", path="a", content="x"), say("No."), approve=approve, approval_mode="always-ask"
    )
    assert result.changed_files == () and not (user.project / "a").exists()


def test_without_a_callback_a_denial_is_among_the_warnings(user):
    result = run(user, call("write", path="../a", content="x"), say("No."))
    assert "outside the project" in result.warnings[0]


def test_an_extension_guards_subagents_too(user):
    class NoWrites(omp.Extension):
        async def before_tool(self, use):
            if use.access.writes:
                raise omp.OmpError("No writes.")

    script = [
        call("task", tasks=[{"task": "Write."}]),
        call("write", path="a", content="x"),
        say("No."),
        say("No."),
    ]
    run(user, *script, extensions=[NoWrites])
    assert user.model.requests[2].results == ["No writes."]


def test_abort_cancel_and_going_on(user, model):
    async def main():
        async with omp.open_session(cwd=user.project, approval_mode="yolo") as session:
            model.play([call("bash", command="sleep 60"), Reply(["a", "b"], hold_at=2), say("Third.")])
            async for event in session.stream("One."):
                if isinstance(event, ToolStarted):
                    with pytest.raises(omp.OmpError, match="at work"):
                        await session.run("Too soon.")
                    session.abort()
            assert session.result.outcome == "aborted"
            events = session.stream("Two.")
            while not isinstance(await anext(events), Delta):
                pass
            await events.aclose()
            third = await session.run("Three.")
            assert (third.text, third.usage.total_tokens) == ("Third.", 110)
        with pytest.raises(omp.OmpError, match="closed"):
            await session.run("Four.")
        return session.id

    run(user, say("Again."), resume=asyncio.run(main()))
    assert "Three." in model.requests[0].text and len(user.sessions()) == 1


def test_a_failed_run_says_what_it_changed_and_a_runtime_has_one_budget(user, model):
    user.declare_model(cost={"input": 10_000, "output": 0})

    async def main():
        async with omp.Runtime(max_cost=0.5) as runtime:
            with pytest.raises(omp.RunFailed, match="max-cost") as failure:
                await omp.run("One.", cwd=user.project, runtime=runtime)
            assert failure.value.result.changed_files == (user.project / "a",)
            with pytest.raises(omp.RunFailed, match="max-cost"):
                await omp.run("Two.", cwd=user.project, runtime=runtime)

    model.play([call("write", path="a", content="x")])
    asyncio.run(main())
    assert len(model.requests) == 1


def test_an_answer_as_data(user):
    result = run(user, say("3"), say(json.dumps([3])), output_schema={"type": "array"})
    assert result.data == [3]


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"add_dirs": ["nowhere"]}, "not a folder"),
        ({"settings": {"memory.backnd": "local"}}, "Did you mean memory.backend"),
        ({"approval_mode": "sure"}, "it is one of"),
        ({"tools": [lambda: 1]}, "cannot name a tool"),
        ({"tools": [print]}, "cannot be given as JSON"),
        ({"tools": ["raed"]}, "Did you mean read"),
        ({"max_time": 0}, "above 0"),
        ({"modle": "x"}, "Did you mean model"),
    ],
)
def test_a_bad_argument_is_named_before_any_request(user, choices, message):
    with pytest.raises((omp.OmpError, TypeError), match=message):
        run(user, **choices)
    assert user.model.requests == []


def test_a_commands_output_and_the_files_that_a_shell_command_changed(user, model):
    async def main():
        async with omp.open_session(cwd=user.project, approval_mode="yolo") as session:
            assert (await session.run("Go.")).changed_files == (user.project / "made",)
            assert "made" in (await session.command("/undo")).text

    model.play([call("bash", command="echo x > made"), say("Done.")])
    asyncio.run(main())
    assert not (user.project / "made").exists()
