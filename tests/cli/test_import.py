"""Sessions and memories of Claude Code and Codex, and the export for Harbor."""

import json
import os
import re
import subprocess

import pytest

from omp.base.project import find_project
from omp.workspace.sources import history
from tests.support.harbor import harbor_bin
from tests.support.scripted_model import call, say

KEY = "sk-ant-api03-" + "Zq7x" * 12


def save(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{each if isinstance(each, str) else json.dumps(each)}\n" for each in records))
    return path


def claude_folder(user, cwd):
    return user.home / ".claude/projects" / re.sub(r"[^A-Za-z0-9]", "-", str(cwd))


def claude_session(user, name, cwd, *turns):
    """A turn is its id, its parent's, a role, the content and perhaps more fields."""
    records = [{"type": "summary", "summary": f"About {name}"}]
    for own, parent, role, content, *more in turns:
        place = {"uuid": own, "parentUuid": parent, "cwd": str(cwd), "timestamp": "2026-03-01T10:00:00.000Z"}
        records.append({"type": role, "message": {"role": role, "content": content}, **place, **dict(*more)})
    return save(claude_folder(user, cwd) / f"{name}.jsonl", records)


def use(id, name, **input):
    return [{"type": "tool_use", "id": id, "name": name, "input": input}]


def result(id, text):
    return [{"type": "tool_result", "tool_use_id": id, "content": text}]


def codex_session(user, name, cwd, *items):
    records = [{"type": "session_meta", "payload": {"id": name, "cwd": str(cwd)}}]
    records += [item if "payload" in item else {"type": "response_item", "payload": item} for item in items]
    return save(user.home / f".codex/sessions/2026/03/01/rollout-{name}.jsonl", records)


def said(role, text):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


def continued(user, reference):
    user.chat(say("Yes."), prompt="Go on.", flags=["-r", reference])
    return user.model.requests[-1]


def test_a_session_of_claude_code_goes_on_here(user):
    source = claude_session(
        user,
        "one",
        user.project,
        ("1", None, "user", f"Fix it with {KEY}<system-reminder>Boilerplate</system-reminder>"),
        ("2", "1", "assistant", use("a", "Read", file_path="x.py")),
        ("3", "2", "assistant", use("b", "Bash", command="make")),
        ("4", "2", "user", result("a", "the source")),
        ("5", "3", "user", result("b", "the build")),
        ("6", "5", "assistant", "Fixed."),
        ("7", "6", "user", "Rewound prompt"),
        ("8", "7", "assistant", "Rewound reply"),
        ("9", None, "user", "A subagent's task", {"isSidechain": True}),
        ("10", "6", "user", "<command-name>/Boilerplate</command-name>"),
        ("11", "10", "user", "<local-command-stdout>Done</local-command-stdout>"),
        ("12", "11", "attachment", "", {"attachment": {"type": "queued_command", "prompt": "A steer"}}),
        ("13", "12", "user", "Thanks"),
    )
    with source.open("a") as file:
        file.write('{"type": "user", "mess')
    imported = user.run("sessions", "import", source)
    assert "15" in imported.stderr.replace(str(source), "").partition("Go on")[0]
    request = continued(user, imported.stdout.strip())
    assert request.results == ["the source", "the build"]
    calls = next(m["tool_calls"] for m in request.json["messages"] if "tool_calls" in m)
    assert [each["function"]["name"] for each in calls] == ["read", "bash"]
    assert "Thanks" in request.text and not re.search(f"Rewound|Boilerplate|A subagent's|{KEY}", request.text)
    assert "A steer" in request.text
    assert "About one" in user.run("sessions", "list").stdout


def test_a_compaction_stays_one(user):
    turns = [("1", None, "user", "Long ago"), ("2", "1", "assistant", "Indeed")]
    turns += [("3", None, "user", "The gist", {"isCompactSummary": True}), ("4", "3", "user", "And now")]
    reference = user.run(
        "sessions", "import", claude_session(user, "one", user.project, *turns)
    ).stdout.strip()
    text = continued(user, reference).text
    assert "The gist" in text and "And now" in text and "Long ago" not in text
    assert "Long ago" in user.run("sessions", "show", reference).stdout


def test_from_finds_this_projects_sessions_and_copies_each_once(user):
    (user.project / "sub").mkdir()
    (lookalike := user.root / "app-two").mkdir()
    for name, cwd in {"root": user.project, "sub": user.project / "sub", "other": lookalike}.items():
        source = claude_session(user, name, cwd, ("1", None, "user", "Hi"))
        os.utime(source, (1e9, 1e9))
    claude_session(user, "empty", user.project, ("1", None, "user", "Caveat", {"isMeta": True}))
    first = user.run("sessions", "import", "--from", "claude")
    assert len(first.stdout.split()) == 2 and "empty.jsonl" in first.stderr
    listing = user.run("sessions", "list").stdout
    assert "About other" not in listing and listing.count("2001-09-09") == 2
    assert user.run("sessions", "import", "--from", "claude").stdout == ""
    assert "Codex has no sessions" in user.run("sessions", "import", "--from", "codex", code=1).stderr


def test_a_session_of_codex_goes_on_here(user):
    shell = {"name": "shell", "call_id": "a", "arguments": json.dumps({"command": ["bash", "-lc", "ls -a"]})}
    output = json.dumps({"output": "a.txt", "metadata": {"exit_code": 0}})
    codex_session(user, "other", user.root, said("user", "Elsewhere"))
    codex_session(
        user,
        "one",
        user.project,
        said("developer", "Boilerplate"),
        said("user", "<environment_context>Boilerplate</environment_context>"),
        said("user", "List the files"),
        {"type": "function_call", **shell},
        {"type": "function_call_output", "call_id": "a", "output": output},
        said("assistant", "One file."),
        said("user", "Rewound"),
        {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}},
    )
    [reference] = user.run("sessions", "import", "--from", "codex").stdout.split()
    request = continued(user, reference)
    assert request.results == ["a.txt"] and not re.search("Boilerplate|Rewound", request.text)
    assert "bash ls -a" in user.run("sessions", "show", reference).stdout


def test_memory_files_become_facts_of_this_project(user, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(user.home / ".claude"))
    monkeypatch.setenv("CODEX_HOME", str(user.home / ".codex"))
    folder = claude_folder(user, user.project) / "memory"
    user.write(folder / "MEMORY.md", "# Build\n- [Role](role.md): an index line\n- Use make.\n  Not cmake.\n")
    user.write(folder / "role.md", "---\ndescription: Role\ntype: user\n---\nWrites Go.\n\nNew to React.")
    group = "# Task Group: {}\napplies_to: cwd={}; reuse_rule=x\n\n"
    group += "## Task 1: a\n- b\n\n## Lessons\n- {} [Task 1]\n"
    groups = group.format("CI", user.project, "Pin node.") + group.format("Blog", user.root, "No.")
    user.write(user.home / ".codex/memories/MEMORY.md", groups)
    notes = [
        note for agent in history.AGENTS for note in history.find_notes(agent, find_project(user.project))
    ]
    assert [(note.text, note.personal) for note in notes] == [
        ("Build: Use make.\n  Not cmake.", False),
        ("Role\nWrites Go.\n\nNew to React.", True),
        ("CI, Lessons: Pin node.", False),
    ]


def exported(user):
    user.write("a.txt", "hello\n")
    user.use_tools(call("read", path="a.txt"), call("read", path="missing"))
    user.run("sessions", "export", "-o", "trajectory.json")
    return user.project / "trajectory.json"


def test_a_trajectory_has_each_reply_with_its_results(user):
    trajectory = json.loads(exported(user).read_text())
    assert trajectory == json.loads(user.run("sessions", "export", "--format", "atif").stdout)
    prompt, good, bad, answer = [step for step in trajectory["steps"] if step["source"] != "system"]
    assert (prompt["message"], answer["message"]) == ("Go.", "Done.")
    [observed] = good["observation"]["results"]
    assert (
        observed["source_call_id"] == good["tool_calls"][0]["tool_call_id"] and "hello" in observed["content"]
    )
    assert bad["observation"]["results"][0]["extra"]["is_error"]
    tokens = sum(step["metrics"]["prompt_tokens"] for step in (good, bad, answer))
    assert trajectory["final_metrics"]["total_prompt_tokens"] == tokens > 0


@pytest.mark.live
def test_harbor_accepts_the_trajectory(user):
    path = exported(user)
    validate = [harbor_bin() / "python", "-m", "harbor.utils.trajectory_validator", path]
    assert subprocess.run(validate, env=user.env).returncode == 0
    path.write_text(path.read_text().replace('"step_id": 2,', '"step_id": 9,'))
    assert subprocess.run(validate, env=user.env).returncode == 1
