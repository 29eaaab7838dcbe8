"""What real servers expect of their client, and what they send it."""

import pytest

from omp.features.mcp import content, roots
from omp.features.mcp.config import Definition
from tests.support import mcp_server as server
from tests.support.scripted_model import call

TEXT = [{"type": "text", "text": "a"}, {"type": "text", "text": "7"}]


@pytest.mark.parametrize(
    ("structured", "added"),
    [
        ({"content": "a"}, ""),
        ({"result": 7}, ""),
        ({"result": ["a", "7"]}, ""),
        ({"output": "a\n7"}, ""),
        ({"content": TEXT}, ""),
        ({"content": "a", "lines": 7, "path": "b"}, '\n{"lines":7,"path":"b"}'),
        ({"items": []}, '\n{"items":[]}'),
    ],
)
def test_structured_content_adds_only_what_is_new(structured, added):
    assert content.of_result({"content": TEXT, "structuredContent": structured}, None) == (f"a\n7{added}", ())


@pytest.mark.parametrize(
    ("args", "offered"),
    [
        (["-y", "@scope/server", "--port=1", "--name=", ""], True),
        (["./server.js", "--config=./server.js"], True),
        (["--directory", "./notes", "run", "server"], True),
        (["server", "notes"], False),
        (["server", "--root=notes"], False),
        (["run", "-i", "image", "/inside/a/container"], False),
    ],
)
def test_roots_are_offered_unless_the_arguments_name_a_folder(tmp_path, args, offered):
    (tmp_path / "notes").mkdir()
    (tmp_path / "server.js").touch()
    assert bool(roots.offered(Definition(command="x", args=tuple(args)), [tmp_path])) == offered


def test_a_server_gets_the_desktop_and_the_home_folder_but_no_roots_over_its_own(user):
    user.configure({"mcp": {"startupWaitSeconds": 40}})
    env = {"STORE": "~/store", "VERSION": "~1.2"}
    server.declare(
        user, kit=server.definition("~", "--gate=~", env=env)
    )  # the journal is at --journal=~/journal
    desktop = {"DISPLAY": "none", "WAYLAND_DISPLAY": "none", "OPENAI_ORG": "private"}
    (seen,) = user.use_tools(call("mcp__kit_environment"), env=desktop)
    assert f"{user.home}/store" in seen and "~1.2" in seen and "private" not in seen
    assert "WAYLAND_DISPLAY" in seen and '"DISPLAY"' in seen
    (greeting,) = (entry for entry in server.journal(user.home) if entry.get("method") == "initialize")
    assert "roots" not in greeting["params"]["capabilities"]
