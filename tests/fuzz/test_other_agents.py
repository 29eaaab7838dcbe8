"""Whatever other agents' files hold, they are read or refused."""

import json

from hypothesis import strategies as st

from omp.base.project import Project
from omp.features.history import adoption
from omp.features.skills import placeholders
from omp.workspace.sources.claude import settings, tools
from tests.fuzz.inputs import fuzz, may_refuse, mutated, texts
from tests.fuzz.test_files import use_everywhere

HOOK = {"type": "command", "command": "a", "args": ["b"], "timeout": 5, "if": "Edit(*.py)"}
SETTINGS = {
    "permissions": {"ask": ["Read(~/a/**)", "WebFetch(domain:a.b)"], "allow": ["Bash(ls:*)", "mcp__a"]},
    "hooks": {"PreToolUse": [{"matcher": "Edit|Write", "hooks": [HOOK]}]},
}
CALL = {"type": "tool_use", "id": "a", "name": "Bash", "input": {"command": "ls", "timeout": 5}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "b"}]}
CLAUDE = [
    {"type": "user", "uuid": "1", "timestamp": "2026-01-01T00:00:00Z", "message": {"content": "Hi"}},
    {"type": "assistant", "uuid": "2", "parentUuid": "1", "message": {"content": [CALL]}},
    {"type": "user", "uuid": "3", "parentUuid": "2", "message": {"content": [RESULT]}},
]
ITEMS = [
    {"type": "message", "role": "user", "content": [{"text": "Hi"}]},
    {"type": "function_call", "name": "shell", "call_id": "a", "arguments": {"command": ["ls"]}},
    {"type": "function_call_output", "call_id": "a", "output": {"output": "b", "metadata": {"exit_code": 1}}},
]
CODEX = [{"type": "response_item", "payload": item} for item in ITEMS]


@fuzz(mutated(SETTINGS))
def test_a_deny_rule_holds_whatever_else_the_file_has(tmp_path, document):
    if isinstance(document, dict) and isinstance(document.get("permissions"), dict):
        document = document | {"permissions": document["permissions"] | {"deny": ["Write"]}}
        (tmp_path / ".claude").mkdir(exist_ok=True)
        (tmp_path / ".claude/settings.json").write_text(json.dumps(document))
        file = settings.load(Project(tmp_path, tmp_path))[0]
        [made] = tools.calls("write", None, {"path": "a"}, (), tmp_path)
        assert any(rule.covers(made, (tmp_path,)) for rule in file.rules["deny"])


@fuzz(mutated(CLAUDE) | mutated(CODEX), cost=3)
def test_an_imported_conversation_can_be_used_everywhere(tmp_path, records):
    lines = map(json.dumps, records if isinstance(records, list) else [records])
    (source := tmp_path / "source.jsonl").write_text("\n".join(lines))
    with may_refuse():
        use_everywhere(adoption.adopt(source, Project(tmp_path, tmp_path)).path)


@fuzz(
    texts("$1", "$ARGUMENTS", "!`", "`", "```", "\n", " ", "'", '"', "awk ", "a"),
    st.sampled_from(["!`x`", " ```!\nx\n```"]),
)
def test_an_argument_never_becomes_a_command(template, argument):
    commands = [sum(runs for _, runs in placeholders.pieces(template, given)) for given in ("", argument)]
    assert commands[0] == commands[1]
