"""What people do with omp. A scenario prepares a fresh user for a scale, and returns the job to time."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from tests.bench import _inputs as inputs
from tests.support import mcp_server
from tests.support.scripted_model import Reply, call, say
from tests.support.team import speaker, tasks

END = "FINIS"
DONE = say(END)
SCENARIOS = []


class Job(NamedTuple):
    label: str
    succeeded: Callable[[], object]
    replies: Sequence[Reply] = (DONE,)
    prompt: str = "Go."
    shows: str = END
    """The last thing that the user waits for."""
    resume: Path | None = None
    """A session to go on with. It is put back as it was before each run."""
    before: Callable[[], object] = lambda: None
    """Done before each run, off the clock."""


def scenario(function):
    SCENARIOS.append(function)
    return function


def results_with(user, text):
    return sum(text in result for result in user.model.requests[-1].results)


def was_sent(user, text):
    return lambda: text in user.model.requests[0].text


def answering(user, label, text):
    def is_saved():
        return any(
            text in each["message"]["content"][0]["text"] for each in user.entries()[-2:] if "message" in each
        )

    return Job(label, is_saved, [Reply([*inputs.deltas(text), f"\n\n{END}\n"])])


@scenario
def plain_answer(user, scale):
    return answering(user, "a one-line answer", "Hello.")


@scenario
def prose_answer(user, scale):
    return answering(
        user, f"an answer of {500 * scale:,} paragraphs", "\n\n".join(inputs.paragraphs(500 * scale))
    )


@scenario
def code_answer(user, scale):
    lines = 2000 * scale
    return answering(user, f"an answer with {lines:,} lines of Python", f"```python\n{inputs.code(lines)}```")


@scenario
def table_answer(user, scale):
    return answering(user, f"an answer with a table of {500 * scale:,} rows", inputs.table(500 * scale))


@scenario
def read_files(user, scale):
    """A long module is read as an outline."""
    names = inputs.write_project(user, 20 * scale)
    script = [call("read", path=name) for name in names]

    def all_read():
        return [entry.get("message", {}).get("isError") for entry in user.entries()].count(False) == len(
            names
        )

    return Job(f"reading {len(names)} modules", all_read, [*script, DONE])


@scenario
def write_files(user, scale):
    modules = inputs.modules(10 * scale)

    def are_written():
        return all((user.project / name).read_text() == text for name, text in modules)

    script = [call("write", path=name, content=text) for name, text in modules]
    label = f"writing {len(modules)} modules"
    return Job(label, are_written, [*script, DONE], before=lambda: user.git("clean", "-fdq"))


@scenario
def edit_file(user, scale):
    """Whole modules, so that the syntax check has sound code, and few enough for it to run."""
    text = "".join(f"{text}\nstep_{n} = 0\n" for n, (_, text) in enumerate(inputs.modules(5 * scale)))
    script = [
        call("edit", path="a.py", old_string=f"step_{n * scale} = 0", new_string="DONE = 1") for n in range(5)
    ]
    return Job(
        f"5 edits in {len(text.splitlines()):,} lines",
        lambda: (user.project / "a.py").read_text().count("\nDONE = 1\n") == 5,
        [*script, DONE],
        before=lambda: user.write("a.py", text),
    )


@scenario
def search(user, scale):
    files = len(inputs.write_project(user, 300 * scale))
    script = [
        call("grep", pattern=r"def \w+_header"),
        call("grep", pattern="self"),
        call("glob", pattern="*.py"),
    ]
    return Job(
        f"2 greps and a glob in {files:,} modules", lambda: results_with(user, ".py") == 3, [*script, DONE]
    )


@scenario
def structural_search(user, scale):
    files = len(inputs.write_project(user, 30 * scale))
    script = [call("ast_grep", pattern="raise NotImplementedError($A)"), DONE]
    return Job(
        f"ast_grep in {files} modules", lambda: results_with(user, "raise NotImplementedError("), script
    )


@scenario
def mention(user, scale):
    names = inputs.write_project(user, 5 * scale)
    prompt = "Compare " + " ".join(f"@{name}:1-40" for name in names) + " briefly."
    return Job(
        f"{len(names)} @ mentions",
        lambda: user.model.requests[0].text.count("\\n40\\t") == len(names),
        prompt=prompt,
    )


@scenario
def loud_command(user, scale):
    lines = 100_000 * scale
    user.write(log := user.root / "build.log", inputs.code(lines) + "Built.\n")
    script = [call("bash", command=f"cat {log}"), DONE]
    return Job(f"a command that prints {lines:,} lines", lambda: results_with(user, "Built."), script)


@scenario
def hooked_commands(user, scale):
    user.configure({"hooks": [{"event": "tool_result", "command": "echo Checked."}]})
    script = [call("bash", command=f"git status; echo {number}") for number in range(10 * scale)]
    return Job(
        f"{len(script)} commands with a hook",
        lambda: (
            user.model.requests[-1].text.count("Checked.") == results_with(user, "On branch") == len(script)
        ),
        [*script, DONE],
    )


@scenario
def recall(user, scale):
    user.run("memory", "import", inputs.write_memories(user, 2000 * scale))
    script = [call("recall", query=inputs.QUESTION), DONE]
    label = f"recall among {2000 * scale:,} memories"
    return Job(label, lambda: results_with(user, "option"), script, inputs.QUESTION)


@scenario
def export_memory(user, scale):
    number, target = 2000 * scale, user.project / "out.jsonl"
    user.run("memory", "import", inputs.write_memories(user, number))
    return Job(
        f"/memory export of {number:,}",
        lambda: target.read_bytes().count(b"\n") == number,
        prompt="/memory export out.jsonl",
        shows=f"Exported {number:,}",
        before=lambda: target.unlink(missing_ok=True),
    )


@scenario
def resume(user, scale):
    path = inputs.write_session(user, prompts := 50 * scale)
    return Job(f"resuming after {prompts} prompts", lambda: results_with(user, "1\t") == prompts, resume=path)


@scenario
def compact(user, scale):
    path = inputs.write_session(user, 50 * scale)
    user.declare_model(contextWindow=200_000)
    return Job(
        f"/compact of {50 * scale} prompts",
        lambda: any(user.model.aside in entry.get("summary", "") for entry in user.entries(path)),
        prompt="/compact",
        shows="compacted ·",
        resume=path,
    )


@scenario
def branch(user, scale):
    path = inputs.write_session(user, 50 * scale)
    return Job(
        f"/tree among {50 * scale} prompts",
        lambda: any(entry["type"] == "leaf_move" for entry in user.entries(path)),
        prompt=f"/tree {25 * scale}",
        shows="goes on after",
        resume=path,
    )


def changing(user, scale):
    """A session, the files that its last prompt changes, and a function that runs that prompt."""
    names = inputs.write_project(user, 200 * scale)[::10]
    path = inputs.write_session(user, 1)

    def change():
        user.git("checkout", "-q", ".")
        command = f"for name in {' '.join(names)}; do echo '# Reviewed' >> $name; done"
        user.chat(call("bash", command=command), DONE, flags=["-r", path])
        assert len(user.git("status", "--short").splitlines()) == len(names)

    return path, names, change


@scenario
def diff(user, scale):
    path, names, change = changing(user, scale)
    change()
    label = f"/diff of {len(names)} files"
    return Job(label, lambda: not user.model.requests, prompt="/diff", shows=f"+++ {names[-1]}", resume=path)


@scenario
def undo(user, scale):
    path, names, change = changing(user, scale)
    return Job(
        f"/undo of {len(names)} files among {len(names) * 10:,}",
        lambda: not user.git("status", "--short"),
        prompt="/undo",
        shows=f"restored {len(names)} files",
        resume=path,
        before=change,
    )


@scenario
def skill(user, scale):
    for number, (name, text) in enumerate(inputs.modules(50 * scale)):
        header = f"name: chore-{number}\ndescription: Use it when you work on {name}."
        user.write(
            f".omp/skills/chore-{number}/SKILL.md", f"---\n{header}\n---\nRule {number}:\n{text[:5000]}"
        )
    return Job(f"a skill among {50 * scale}", was_sent(user, "Rule 7:"), prompt="/skill:chore-7 now")


@scenario
def subagents(user, scale):
    [name], number = inputs.write_project(user, 1), 8 * scale

    def respond(request):
        if speaker(request) != "main":
            return say("Found.") if request.results else call("read", path=name)
        return None

    def all_finished():
        return user.model.requests[-1].results[0].count('status="done"') == number

    user.model.respond = respond
    return Job(f"{number} subagents", all_finished, [tasks(*["Read it."] * number), DONE])


@scenario
def advisor(user, scale):
    user.configure({"advisor": {"enabled": True}})
    user.model.respond = lambda request: say("ok") if speaker(request) == "advisor" else None
    script = [call("read", path=name, limit=100) for name in inputs.write_project(user, 20 * scale)]

    def was_reviewed():
        speakers = [speaker(request) for request in user.model.requests]
        return "advisor" in speakers and speakers.count("main") == len(script) + 1

    return Job(f"{len(script)} rounds with the advisor", was_reviewed, [*script, DONE])


@scenario
def mcp_calls(user, scale):
    mcp_server.declare(user, kit=mcp_server.definition(user.root, f"--tools={100 * scale}"))
    user.run("mcp", "check")
    script = [call("mcp__kit_echo", text=f"Echo: {text}") for text in inputs.paragraphs(10 * scale)]
    label = f"{len(script)} MCP calls among {100 * scale:,} tools"
    return Job(label, lambda: results_with(user, "Echo: ") == len(script), [*script, DONE])
