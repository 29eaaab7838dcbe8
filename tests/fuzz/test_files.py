"""Files that people write or bring along."""

import json
from pathlib import Path

import msgspec
import pytest
from hypothesis import example
from hypothesis import strategies as st

from omp.agent import events
from omp.agent.log import context, reader, titles, usage
from omp.api.settings import SCHEMA
from omp.base import yamlfile
from omp.base.errors import OmpError
from omp.base.project import Project
from omp.features.files import notebook
from omp.features.history import export
from omp.features.history.importer import import_session
from omp.features.hooks import protocol
from omp.features.mcp import config, variables
from omp.features.rules import rule
from omp.features.skills import library, templates
from omp.features.subagents import definitions
from omp.frontends.render.renderer import Renderer
from omp.llm.modelsfile import ModelsFile
from omp.workspace.sources.places import Folder
from tests.fuzz.inputs import fuzz, may_refuse, mutated, texts
from tests.support.codec import encode, model_of
from tests.support.wire import APIS

SESSION = [json.loads(line) for line in (Path(__file__).parents[1] / "samples/oh-my-pi-session.jsonl").open()]
PLACE = {"id": "last", "parentId": SESSION[8]["id"], "timestamp": "2027-01-02T08:00:00Z"}
LAST_ENTRIES = [
    *(SESSION[number] for number in (2, 4, 5, 8)),
    {"type": "compaction", "summary": "So far", "firstKeptEntryId": SESSION[4]["id"], "tokensBefore": 9},
    {"type": "custom_message", "customType": "compaction", "content": "Hi", "display": True},
    {"type": "message", "message": {"role": "fileMention", "files": [{"path": "a", "content": "b"}]}},
    {"type": "reduction", "method": "elide", "contents": {SESSION[8]["id"]: [{"type": "text", "text": "x"}]}},
]
MODEL = {"id": "m", "contextWindow": 9, "cost": {"input": 1, "output": 2}, "compat": {"extraBody": {"a": 1}}}
PROVIDER = {
    "baseUrl": "http://unused.invalid",
    "apiKey": ["k"],
    "headers": {"a": "b"},
    "models": [MODEL, "n"],
}
SERVER = {
    "command": "a b",
    "args": ["--key=${HOME:-x}"],
    "env": {"TOKEN": "t"},
    "envFile": "",
    "timeout": 5000,
}
HEADER = {"name": "a", "description": "b", "globs": ["*.py"], "condition": ["x+"], "scope": "tool:edit(*.py)"}
HEADER |= {"tools": "read, grep", "alwaysApply": False, "interruptMode": "never", "argument-hint": ["file"]}
OUTPUT = {"text": ["a"], "data": {"text/plain": "b", "image/png": ""}, "traceback": ["c"]}
DEFINITIONS = {
    "rule": lambda folder, path: rule.read(path).text,
    "agent": definitions._read,
    "skill": library._read,
    "command": lambda folder, path: templates._command(set(), folder, path).help,
}


def use_everywhere(path):
    """What resuming, listing and exporting do with a session file."""
    transcript = reader.read_recent(path)
    renderer = Renderer(lambda lines: None, lambda: 60)
    for entry in transcript.entries:
        for event in events.events_of(entry):
            renderer.on_event(event)
    messages = context.messages(transcript.entries)
    usage.totals(transcript.entries), usage.context_tokens(messages)
    for api in APIS:
        encode(model_of(api), messages)
    title = titles.read(str(path))
    assert "".join(export.as_html(transcript, title)).encode()
    return "".join(export.as_markdown(reader.read_tree(path), title))


@pytest.mark.parametrize("imported", [True, False])
@fuzz(last=mutated(*(entry | PLACE for entry in LAST_ENTRIES)), cost=2)
def test_a_damaged_entry_costs_a_session_nothing_else(tmp_path, imported, last):
    path = tmp_path / "a.jsonl"
    path.write_text("".join(json.dumps(entry) + "\n" for entry in [*SESSION[1:9], last]))
    if imported:
        path = import_session(path, Project(tmp_path, tmp_path)).path
    assert "Make the area more precise." in use_everywhere(path)


@fuzz(preamble=mutated(SESSION[:2]), cost=2)
def test_a_session_with_a_damaged_header_is_imported_whole_or_refused(tmp_path, preamble):
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, preamble + SESSION[2:6])))
    with may_refuse():
        assert "I'll look first." in use_everywhere(import_session(path, Project(tmp_path, tmp_path)).path)


@fuzz(
    provider=mutated(PROVIDER | {"modelOverrides": {"m": {"maxTokens": 5}}, "discovery": {"type": "ollama"}})
)
def test_a_faulty_provider_costs_only_itself(tmp_path, provider):
    (path := tmp_path / "models.yml").write_text(
        json.dumps({"providers": {"odd": provider, "good": PROVIDER}}, ensure_ascii=False)
    )
    with may_refuse():
        file = ModelsFile(path, {})
        assert "good" in file.providers and ("odd" in file.providers) != ("odd" in file.disabled)


@fuzz(
    st.sampled_from(list(SCHEMA.values())),
    mutated({"a": ["b"]}, ["a"]) | texts("[", "]", "{", "}", "a", ": ", ",", "!!bool ", "!!int ", "on", "1"),
)
@example(SCHEMA["lsp.servers"], "a: !!bool maybe")
def test_a_setting_that_is_accepted_can_be_saved_and_read_again(setting, value):
    with may_refuse():
        accepted = setting.convert(value)
        assert setting.convert(json.loads(msgspec.json.encode(accepted))) == accepted


@pytest.mark.parametrize("kind", DEFINITIONS)
@fuzz(header=mutated(HEADER), cost=2)
def test_a_definition_is_read_alike_however_it_is_saved(tmp_path, kind, header):
    text, outcomes = f"---\n{json.dumps(header, ensure_ascii=False, indent=1)}\n---\nBody\n", []
    for saved in (text, "\ufeff" + text.replace("\n", "\r\n")):
        (path := tmp_path / "a.md").write_bytes(saved.encode())
        with may_refuse():
            outcomes.append(DEFINITIONS[kind](Folder(tmp_path), path))
    assert outcomes in ([], outcomes[:1] * 2)


@fuzz(
    texts(
        *"()[]{}*+?|\\^$a,", "(?", "P<n>", "<=", "{9", "\\p{L}", "\\N{", "(?V1)", "(?a)", "(?u)", "(?L)", "e<"
    )
)
def test_any_condition_is_compiled_or_refused(source):
    with may_refuse():
        assert rule._condition(source).pattern.pattern == source.removesuffix("\n")


@fuzz(mutated({"mcpServers": {"a": SERVER}}), st.sampled_from(["{}", "// Mine\n{}", "{} /* */"]), cost=2)
@example({"mcpServers": {"a": SERVER | {"envFile": "\0"}}}, "{}")
def test_an_mcp_file_is_read_alike_with_comments(document, layout):
    with may_refuse():
        parsed = config.parse(layout.format(json.dumps(document)), Path("mcp.json"))
        assert parsed == document
        for name, entry in parsed[config.section_of(parsed, Path("mcp.json"))].items():
            declared = config.Declared(name, config.define(entry, name), Path("mcp.json"))
            variables.address_of(variables.expanded(declared, Path("/nowhere")))


@fuzz(mutated({"cells": [{"cell_type": "code", "source": ["x"], "outputs": [OUTPUT]}]}))
def test_a_notebook_has_all_its_cells_or_is_read_as_text(document):
    cells = notebook.cells(json.dumps(document).encode())
    assert cells is None or len(cells) == len(document["cells"])


@fuzz(mutated({"block": "No", "arguments": {"path": "a"}, "message": "Hm"}))
def test_a_guard_that_says_block_never_lets_a_call_pass(reply):
    with may_refuse():
        assert bool(protocol._verdict(json.dumps(reply), "tool_call").block) == bool(reply.get("block"))


@fuzz(st.integers(0, 2), st.sampled_from([(": ", ":\xa0"), ("  ", "\xa0\xa0")]), cost=5)
@example(1, (": ", ":\xa0"))
def test_yaml_that_a_pasted_no_break_space_spoils_names_its_line(number, change):
    lines = ["  a: 1", "  b: 2", "  c: 3"]
    lines[number] = lines[number].replace(*change)
    try:
        yamlfile.parse("\n".join(["top:", *lines, "  d: 4"]), "a.yml")
    except OmpError as error:
        assert f"Line {number + 2} has a no-break space" in str(error)
