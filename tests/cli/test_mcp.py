import json
import stat


def listed(user):
    return {each["name"]: each for each in json.loads(user.run("mcp", "list", "--json").stdout)}


def test_add_list_and_remove_keep_the_rest_of_the_file_and_the_originals_servers(user):
    original = user.write(
        user.state / "agent/mcp.json", '{"mcpServers": {"old": {"command": "x"}}, "note": 1}'
    )
    before = original.read_text()
    user.run("mcp", "add", "local", "-e", "A=b=c", "--", "run", "--api-key", "a-secret-1234")
    user.run("mcp", "add", "web", "https://example.invalid/mcp", "-H", "Authorization: Bearer ${TOKEN}")
    assert "already" in user.run("mcp", "add", "web", "other", code=1).stderr
    assert {name: each["target"] for name, each in listed(user).items()} == {
        "old": "x",
        "local": "run --api-key [masked-secret]",
        "web": "https://example.invalid/mcp",
    }
    assert "Did you mean local?" in user.run("mcp", "remove", "locl", code=1).stderr
    user.run("mcp", "remove", "old")
    own = user.state / "mcp.json"
    assert json.loads(own.read_text()) == {
        "mcpServers": {
            "local": {"command": "run", "args": ["--api-key", "a-secret-1234"], "env": {"A": "b=c"}},
            "web": {"url": "https://example.invalid/mcp", "headers": {"Authorization": "Bearer ${TOKEN}"}},
        },
        "note": 1,
    }
    assert stat.S_IMODE(own.stat().st_mode) == 0o600
    assert original.read_text() == before


def test_adding_to_a_project_does_not_trust_other_peoples_servers(user):
    user.write(".mcp.json", '{"mcpServers": {"theirs": {"command": "x"}}}')
    user.run("mcp", "add", "mine", "--project", "y")
    assert listed(user) == {}


def test_a_file_that_would_lose_something_is_left_alone(user):
    for text, words in [('{"mcpServers": {} // mine\n}', "comments"), ('{"mcpServers": {', "mcp.json:1")]:
        path = user.write(user.state / "mcp.json", text)
        assert words in user.run("mcp", "add", "a", "b", code=1).stderr
        assert path.read_text() == text
