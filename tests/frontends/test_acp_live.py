"""`omp acp` driven by clients from npm, which share no code with the Python SDK."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.npm import npm_programs
from tests.support.scripted_model import Reply, call, say
from tests.support.user import OMP, PATIENCE

pytestmark = pytest.mark.live
SDK_VERSION = "2.14.0"


@pytest.fixture(scope="module")
def editor_script():
    folder = Path.home() / f".cache/omp-tests/acp-sdk-{SDK_VERSION}"
    if not (folder / "node_modules/.package-lock.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        packages = [f"@agentclientprotocol/sdk@{SDK_VERSION}", "zod@4", "ajv@8"]
        subprocess.run(["npm", "install", "--silent", "--prefix", folder, *packages], check=True)
    return shutil.copy(Path(__file__).with_name("acp_editor.mjs"), folder)


def test_the_typescript_sdk_drives_every_method_and_accepts_every_message(user, editor_script):
    user.write("open.txt", "saved words\n")
    user.model.play(
        [
            call("todo", todos=[{"content": "Work"}]),
            call("read", path="open.txt"),
            call("write", path="new.txt", content="text\n"),
            call("bash", command="echo live; sleep 0.2; touch ran", unconfined=True),
            call("ask", question="Name?"),
            say("Done a\u2028b."),
            Reply(["Half", " never"], hold_at=2),
            say("Resumed."),
        ]
    )
    command = ["node", editor_script, OMP, user.project]
    seen = json.loads(subprocess.check_output(command, env=user.env, cwd=user.root, timeout=PATIENCE))
    results, kinds = seen["results"], {update["sessionUpdate"] for update in seen["updates"]}
    assert seen["invalid"] == [] and seen["checked"] > 60 and seen["exit"] == 0
    reasons = [results[step]["stopReason"] for step in ("work", "command", "cancelled", "after")]
    assert reasons == ["end_turn", "end_turn", "cancelled", "end_turn"]
    assert [each["sessionId"] for each in results["list"]["sessions"]] == [results["new"]["sessionId"]]
    assert kinds == {
        *(
            "user_message_chunk",
            "agent_message_chunk",
            "tool_call",
            "tool_call_update",
            "plan",
            "usage_update",
        ),
        *("available_commands_update", "current_mode_update", "config_option_update", "session_info_update"),
    }
    texts = [update["content"]["text"] for update in seen["updates"] if "chunk" in update["sessionUpdate"]]
    assert texts.count("Done a\u2028b.") == 2 and texts.count("Work a\u2028b.") == 1
    _, buffer, _, _, answer = user.model.requests[-1].results
    assert "unsaved words" in buffer and answer == "Ada"
    assert len(seen["permissions"]) == 1 and (user.project / "ran").exists()


@pytest.fixture
def acpx(user):
    """Run acpx with omp as its agent, and return what it printed."""
    program = npm_programs("acpx", ["acpx@0.19.1"])("acpx")

    def run(*arguments):
        command = [*program, "--agent", f"{OMP} acp", "--ttl", "1", *arguments]
        finished = subprocess.run(
            command,
            env=user.env,
            cwd=user.project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        return finished.stdout + finished.stderr

    return run


def test_acpx_approves_and_denies_and_keeps_a_session(user, acpx):
    user.configure({"tools": {"approvalMode": "always-ask"}})
    user.write("a.txt", b"caf\xe9 old\n")
    edit = call("edit", path="a.txt", old_string="old", new_string="new")
    user.model.play([call("write", path="denied", content="x"), say("Denied.")])
    assert "Denied." in acpx("--deny-all", "exec", "Go.")
    assert "refused" in user.model.requests[-1].results[0] and not (user.project / "denied").exists()

    user.model.play([edit, say("Edited."), say("Remembered.")])
    acpx("sessions", "new")
    assert "Edited." in acpx("--approve-all", "prompt", "The word is numbat.")
    assert (user.project / "a.txt").read_bytes() == b"caf\xe9 new\n"
    assert "Remembered." in acpx("prompt", "And?") and "numbat" in user.model.requests[-1].text
    acpx("sessions", "close")


def test_acpx_hears_that_no_model_is_set_up(user, acpx):
    (user.state / "models.yml").unlink()
    printed = acpx("--format", "json", "exec", "Go.")
    assert '"code":-32000' in printed and "No model is set up" in printed
