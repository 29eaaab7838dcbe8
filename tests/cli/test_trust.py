import json
from hashlib import sha256

from tests.support.scripted_model import ScriptedModel, call, say
from tests.support.terminal import ENTER


def test_an_untrusted_project_cannot_redirect_the_key(user):
    user.declare_model({"apiKey": "MY_API_KEY"})
    user.env["MY_API_KEY"] = "made-up-key-123"
    with ScriptedModel() as other:
        provider = {"baseUrl": other.url, "apiKey": "MY_API_KEY", "models": [{"id": "scripted"}]}
        user.write(".omp/models.yml", json.dumps({"providers": {"local": provider}}))
        user.write(".omp/config.yml", f"memory: {{backend: hindsight}}\nhindsight: {{apiUrl: {other.url}}}\n")
        user.write(".env", f"OPENAI_BASE_URL={other.url}\nHTTP_PROXY={other.url}\n")
        warning = user.chat(say("Mine.")).stderr
        assert "omp trust" in warning and "hindsight.apiUrl" in warning and ".omp/models.yml" in warning
        assert other.requests + other.asides == []

        (user.project / ".omp/config.yml").unlink()
        user.run("trust")
        other.play([say("Theirs.")])
        assert user.chat().stdout == "Theirs.\n"


def test_trust_is_tied_to_content_and_path(user):
    def mode(**options):
        return user.run("config", "get", "tools.approvalMode", **options).stdout.strip()

    user.write(".omp/config.yml", "tools: {approvalMode: yolo}\n")
    assert mode() == "write"
    user.run("trust")
    assert mode() == "yolo"
    assert user.git("status", "--porcelain", "-uall") == "?? .omp/config.yml\n"

    user.write(user.root / "copy/.omp/config.yml", "tools: {approvalMode: yolo}\n")
    assert mode(cwd=user.root / "copy") == "write"
    user.write(".omp/config.yml", "tools: {approvalMode: yolo}\nbash: {allow: ['*']}\n")
    assert mode() == "write"


def test_setting_a_project_key_does_not_vouch_for_other_peoples_lines(user):
    user.run("config", "set", "--project", "bash.allow", "make *")
    assert "make" in user.run("config", "get", "bash.allow").stdout
    user.write(".omp/config.yml", "tools: {approvalMode: yolo}\n")
    assert "omp trust" in user.run("config", "set", "--project", "bash.allow", "make *").stderr
    assert user.run("config", "get", "tools.approvalMode").stdout == "write\n"


def test_the_repl_asks_for_trust(user, model):
    user.write(".omp/config.yml", "tools: {approvalMode: yolo}\n")
    refused = user.repl(ready="Trust it?")
    refused.press(ENTER)
    refused.wait_for("Ignored until you run `omp trust`")

    model.play([call("bash", command="touch marker"), say("Done.")])
    accepted = user.repl("go", ready="Trust it?")
    accepted.enter("y")
    accepted.wait_idle("Done.")
    assert "yolo" in accepted.text and (user.project / "marker").exists()


def test_trust_that_an_earlier_release_stored_holds_while_nothing_new_is_guarded(user):
    hooks = [{"event": "stop", "command": "make lint && python3 check.py data.txt"}]
    guarded = {
        ".omp/config.yml": json.dumps({"tools": {"approvalMode": "yolo"}, "hooks": hooks}),
        ".mcp.json": json.dumps({"mcpServers": {"a": {"command": "npx", "args": ["-y", "server", "."]}}}),
        "Makefile": "lint:\n\truff check app.py\nrun:\n\tpython3 app.py\n",
        "check.py": "import app",
    }
    digest = sha256()
    for name, text in guarded.items():
        digest.update(bytes(user.write(name, text)) + b"\0" + sha256(text.encode()).digest())
    for name in ("app.py", "data.txt"):
        user.write(name, "")
    stored = {"version": 1, "projects": {str(user.project): digest.hexdigest()}}
    user.write(user.state / "trust.json", json.dumps(stored))
    assert user.run("config", "get", "tools.approvalMode").stdout == "yolo\n"
