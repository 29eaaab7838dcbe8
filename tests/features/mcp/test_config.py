"""Definitions, names and arguments, without any server."""

import asyncio
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omp.base import paths, secrets
from omp.base.errors import OmpError
from omp.base.project import find_project
from omp.features.mcp import config, schemas, variables
from omp.features.mcp.catalog import Catalog, CatalogCache, PromptInfo
from omp.features.mcp.prompts import arguments_for
from omp.features.mcp.stdio import Lines
from omp.features.mcp.tools import tool_names
from omp.workspace import trust

VS_CODE = """\ufeff{\r
  // asked for at the start\r
  "inputs": [{"type": "promptString", "id": "api-key", "password": true}],\r
  "servers": {\r
    "search": {\r
      "type": "stdio",\r
      "command": "${userHome}${/}bin/search",\r
      "args": ["${workspaceFolder}", "http://a//b", 8080],\r
      "env": {"KEY": "${input:api-key}", "REGION": "${env:REGION}", "GONE": null},\r
      "envFile": "${workspaceFolder}/.env",\r
    },\r
  },\r
}"""


def load(user):
    project = find_project(user.project)
    trust.set_trusted(project, True)
    return config.load(project)


def test_a_file_as_vs_code_writes_it(user, monkeypatch):
    for name, value in {"HOME": "/home/me", "API_KEY": "k", "REGION": "eu"}.items():
        monkeypatch.setenv(name, value)
    user.write(".vscode/mcp.json", VS_CODE)
    user.write(".env", "\ufeffexport DEPTH='2'\r\nREGION=us # loses\r\n")
    definition = variables.expanded(load(user).servers["search"], user.project)
    assert definition.command == "/home/me/bin/search"
    assert definition.args == (str(user.project), "http://a//b", 8080)
    assert variables.as_strings(definition.env) == {"DEPTH": "2", "KEY": "k", "REGION": "eu"}


def test_a_whole_line_as_the_command_is_split_and_a_path_is_not(user):
    def words(command):
        declared = config.Declared("a", config.Definition(command=command, args=("last",)), user.project)
        definition = variables.expanded(declared, user.project)
        return [definition.command, *definition.args]

    assert words("npx -y 'a b' ${workspaceFolder}") == ["npx", "-y", "a b", str(user.project), "last"]
    assert words("/My Tools/serve") == ["/My Tools/serve", "last"]


def test_the_nearest_definition_wins_and_the_user_can_switch_any_off(user):
    def servers(*names, command):
        return {"mcpServers": {name: {"command": command} for name in names}}

    user.write(user.state / "agent/mcp.json", json.dumps(servers("hidden", command="original")))
    user.write(
        user.state / "mcp.json", json.dumps(servers("a", "b", command="user") | {"disabledServers": ["c"]})
    )
    user.write(".mcp.json", json.dumps(servers("a", "c", command="project")))
    found = {name: (each.definition.command, each.enabled) for name, each in load(user).servers.items()}
    assert found == {"a": ("project", True), "b": ("user", True), "c": ("project", False)}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{\n"mcpServers": {\n"a" 1}}', "mcp.json:3: "),
        ("[]", "must hold an object"),
        ('{"mcpServer": {"a": {}}}', 'belong under "mcpServers"'),
        ('{"mcpServers": ["a"]}', "Expected `object`"),
        ('{"mcpServers": {"a": {"comand": "x"}}}', 'needs "command" or "url", but has comand'),
        ('{"mcpServers": {"a": {"command": "x", "url": "y"}}}', "Remove one"),
        ('{"mcpServers": {"a": {"command": "x", "args": "-v"}}}', "args"),
        ('{"mcpServers": {"a": {"type": "ws", "url": "y"}}}', "stdio, http or sse"),
        ('{"mcpServers": {"a": {"url": "y", "timeout": -1}}}', "timeout"),
        ('{"mcpServers": {"a": {"url": "y", "timeout": 60}}}', "For 60 s, write 60000"),
        ("[" * 100_000, "mcp.json"),
        (b"\xff\xfe{\0", "not UTF-8"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_named_and_costs_only_its_own_servers(user, text, words):
    user.write(".mcp.json", '{"mcpServers": {"good": {"command": "x"}}}')
    user.write(user.state / "mcp.json", text)
    found = load(user)
    assert list(found.servers) == ["good"]
    assert len(found.problems) == 1 and words in found.problems[0]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=40)
@given(st.dictionaries(st.sampled_from(config.Definition.__struct_encode_fields__), JSON, max_size=3))
def test_any_entry_is_usable_or_refused_in_words(entry):
    try:
        definition = config.define(entry, "here")
    except OmpError as error:
        assert str(error).startswith("here")
    else:
        assert definition.command if definition.transport == "stdio" else definition.url


def test_schemas_that_providers_refuse_are_loosened():
    text, bare = {"type": "string"}, {"type": "array"}
    schema = {
        "anyOf": [{"properties": {"to": text, "tags": bare}, "required": ["to"]}, {"$ref": "#/$defs/other"}],
        "$defs": {"other": {"properties": {"to": {"type": "null"}}}},
    }
    assert schemas.portable(schema) == {
        "type": "object",
        "properties": {"to": {"anyOf": [text, {"type": "null"}]}, "tags": bare | {"items": {}}},
        "$defs": schema["$defs"],
    }


@settings(max_examples=40)
@given(st.dictionaries(st.sampled_from(["anyOf", "properties", "items", "type", "$defs"]), JSON))
def test_any_schema_becomes_a_plain_object(schema):
    loosened = schemas.portable(schema)
    assert loosened["type"] == "object" and "anyOf" not in loosened


def test_secrets_are_masked_and_ordinary_values_are_not(tmp_path):
    entry = {
        "command": "x",
        "args": ["--api-key", "secret-value-1", "--token=secret-value-2", "--name", "plain-value-1"],
        "env": {
            "DB": "postgres://me:secret-value-3@db/x",
            "KEY_FILE": str(tmp_path),
            "PATH": "plain-value-2",
        },
        "headers": {"Authorization": "Bearer secret-value-4"},
    }
    variables.expanded(config.Declared("a", config.define(entry, "a"), None), tmp_path)
    assert [secrets.mask(f"secret-value-{n}") for n in range(1, 5)] == [secrets.MASK] * 4
    assert secrets.MASK not in secrets.mask(f"plain-value-1 plain-value-2 {tmp_path}")


def test_the_originals_indirect_values(monkeypatch):
    monkeypatch.setenv("SOME_NAME", "looked up")
    definition = config.Definition(env={"A": "SOME_NAME", "B": "!echo ran", "C": "as it is"})
    assert asyncio.run(variables.looked_up(definition)).env == {"A": "looked up", "B": "ran", "C": "as it is"}


def test_the_cache_lapses_when_the_definition_or_its_program_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "cache_dir", lambda: tmp_path / "cache")
    definition, catalog = config.Definition(command="python", args=("server.py",)), Catalog(instructions="Hi")
    CatalogCache("a", definition, tmp_path).write(catalog)
    assert CatalogCache("a", definition, tmp_path).read() == catalog
    assert CatalogCache("a", config.Definition(command="node"), tmp_path).read() is None
    (tmp_path / "server.py").touch()
    assert CatalogCache("a", definition, tmp_path).read() is None


NAMES = st.lists(st.text(max_size=80) | st.text("aB_-.", max_size=5), unique=True, max_size=4)


@settings(max_examples=40)
@given(NAMES, NAMES)
def test_tool_names_are_distinct_and_suit_every_provider(servers, tools):
    names = [name for server in servers for name in tool_names(server, tools, servers).values()]
    assert len(set(names)) == len(servers) * len(tools)
    assert all(re.fullmatch(r"mcp__[a-z0-9_]{1,59}", name) for name in names)


def test_a_tool_cannot_take_the_name_and_approval_of_another_servers():
    servers = ["git", "Git-Hub"]
    assert list(tool_names("Git-Hub", ["git_hub.Get Issue"], servers).values()) == ["mcp__git_hub_get_issue"]
    assert tool_names("git", ["hub_get_issue"], servers)["hub_get_issue"] != "mcp__git_hub_get_issue"


@given(st.lists(st.binary(max_size=20) | st.sampled_from([b"\n", "\u2028\x85\r".encode()])))
def test_lines_end_at_line_feeds_however_the_bytes_arrive(chunks):
    lines = Lines()
    found = [line for chunk in chunks for line in lines.feed(chunk)]
    assert [*found, lines.rest] == b"".join(chunks).split(b"\n")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("a.py", {"file": "a.py"}),
        ('"my file.py" what\'s x=1', {"file": "my file.py", "focus": "what's x=1"}),
        ('focus="speed, size" a.py', {"file": "a.py", "focus": "speed, size"}),
    ],
)
def test_prompt_arguments(line, expected):
    assert arguments_for(PromptInfo("review", "", {"file": True, "focus": False}), line) == expected
