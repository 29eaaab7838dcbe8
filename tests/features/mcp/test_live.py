"""Against the protocol's own reference server and conformance suite, from npm."""

import base64
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.live import free_port
from tests.support.mcp_server import PIXEL, declare
from tests.support.npm import npm_programs
from tests.support.scripted_model import call, say
from tests.support.user import eventually

pytestmark = pytest.mark.live

PACKAGES = (
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
    "@modelcontextprotocol/conformance@0.1.16",
)
SCENARIOS = """
    initialize tools_call elicitation-sep1034-client-defaults sse-retry
    auth/metadata-default auth/metadata-var1 auth/metadata-var2 auth/metadata-var3 auth/basic-cimd
    auth/scope-from-www-authenticate auth/scope-from-scopes-supported auth/scope-omitted-when-undefined
    auth/scope-step-up auth/scope-retry-limit
    auth/token-endpoint-auth-basic auth/token-endpoint-auth-post auth/token-endpoint-auth-none
    auth/pre-registration auth/2025-03-26-oauth-metadata-backcompat auth/2025-03-26-oauth-endpoint-fallback
    auth/resource-mismatch auth/offline-access-scope auth/offline-access-not-supported
    auth/client-credentials-jwt auth/client-credentials-basic auth/cross-app-access-complete-flow
""".split()  # noqa: SIM905
KNOWN_FAILURES = {"auth/cross-app-access-complete-flow": "enterprise cross-app access is not supported"}


@pytest.fixture(scope="module")
def program():
    """Gives the command line of one of the packages' programs."""
    return npm_programs("mcp", PACKAGES)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(params=["stdio", "streamableHttp", "sse"])
def everything(request, program):
    command, *arguments = *program("mcp-server-everything"), request.param
    if request.param == "stdio":
        yield {"command": command, "args": arguments}
        return
    port = free_port()
    with subprocess.Popen(
        [command, *arguments], env={"PORT": str(port)}, stdout=subprocess.DEVNULL
    ) as server:
        try:
            eventually(lambda: is_listening(port))
            path = "sse" if request.param == "sse" else "mcp"
            yield {"type": request.param, "url": f"http://127.0.0.1:{port}/{path}"}
        finally:
            server.kill()


def test_server_everything(user, everything):
    user.declare_model(input=["text", "image"])
    declare(user, all=everything)
    [report] = json.loads(user.run("mcp", "check", "--json").stdout)
    assert {"echo", "get-sum"} <= set(report["tools"]) and "args-prompt" in report["prompts"]
    user.model.play(
        [
            call("mcp__all_echo", message="a\u2028b"),
            call("mcp__all_get_sum", a=2, b=3),
            call("mcp__all_get_sum", a="two"),
            call("mcp__all_get_structured_content", location="Chicago"),
            call("mcp__all_trigger_long_running_operation", duration=1, steps=2),
            call("mcp__all_get_resource_links", count=2),
            call("mcp__resources", server="all"),
            call("mcp__resources", server="all", uri="demo://resource/dynamic/blob/1"),
            call("mcp__all_get_tiny_image"),
            say("Done."),
        ]
    )
    events = user.run("chat", "--json", "--approval-mode", "yolo", "-p", "/all:args-prompt Oslo").stdout
    echo, total, refusal, weather, slow, links, listing, blob, _ = user.model.requests[-1].results
    assert "weather in Oslo" in user.model.requests[0].text
    assert echo == "Echo: a\u2028b" and "is 5" in total and "nvalid" in refusal
    assert json.loads(weather).keys() == {"temperature", "conditions", "humidity"}
    assert "completed" in slow and '"text":"1/2\\n"' in events
    assert links.count("[Resource: demo://") == 2
    assert "architecture.md" in listing and "{resourceId}" in listing and "Resource 1" in blob
    assert "data:image/png;base64," in user.model.requests[-1].text


def test_server_filesystem_keeps_its_folder_and_its_results_come_once(user, program):
    user.declare_model(input=["text", "image"])
    note = user.write(user.home / "notes/today.txt", "Buy milk.")
    picture = user.write(user.home / "notes/a.png", base64.b64decode(PIXEL))
    user.run("mcp", "add", "files", "--", *program("mcp-server-filesystem"), "~/notes")
    user.run("mcp", "check")
    folders, text, image = user.use_tools(
        call("mcp__files_list_allowed_directories"),
        call("mcp__files_read_text_file", path=str(note)),
        call("mcp__files_read_media_file", path=str(picture)),
    )
    assert folders == f"Allowed directories:\n{note.parent}"
    assert text == "Buy milk." and PIXEL not in str(image)


STATELESS_ONLY = """
import json, os
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("new")

@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(lambda: "green", name="sprout")
    await ctx.notify_tools_changed()
    return "grown"

handshake = json.loads(os.read(0, 1 << 16))
refusal = {"code": -32022, "message": "Unsupported protocol version", "data": {"supported": ["2026-07-28"]}}
print(json.dumps({"jsonrpc": "2.0", "id": handshake["id"], "error": refusal}), flush=True)
server.run()
"""


def test_a_server_of_the_2026_protocol_alone_and_its_changes(user):
    declare(user, new={"command": sys.executable, "args": ["-c", STATELESS_ONLY]})

    def wait_for_the_change(request):
        if request.results:
            eventually(lambda: "sprout" in next(user.home.rglob("omp/mcp/*.json")).read_text())

    user.model.respond = wait_for_the_change
    patient = {"OMP_MCP_STARTUP_WAIT_SECONDS": "40"}
    assert user.use_tools(call("mcp__new_grow"), call("mcp__new_sprout"), env=patient) == ["grown", "green"]


STATELESS_OVER_HTTP = """
import sys, uvicorn
from typing import Annotated
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import Field

server = MCPServer("new")

@server.tool()
async def where(
    region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})], ctx: Context
) -> str | types.InputRequiredResult:
    if not ctx.input_responses:
        return types.InputRequiredResult(input_requests={"q": types.ListRootsRequest()}, request_state="one")
    await ctx.report_progress(1, 2)
    return f"{region} {ctx.request_state} {ctx.input_responses['q'].roots[0].uri}"

app = server.streamable_http_app()

async def without_handshake(scope, receive, send):
    if scope["type"] != "http" or b"mcp-method" in dict(scope["headers"]):
        return await app(scope, receive, send)
    await send({"type": "http.response.start", "status": 400})
    await send({"type": "http.response.body"})

uvicorn.run(without_handshake, port=int(sys.argv[1]), log_level="error")
"""


def test_the_2026_protocol_over_http_with_routing_headers_and_a_question(user):
    port = free_port()
    with subprocess.Popen([sys.executable, "-c", STATELESS_OVER_HTTP, str(port)]) as server:
        try:
            eventually(lambda: is_listening(port))
            declare(user, new={"url": f"http://127.0.0.1:{port}/mcp"})
            user.run("mcp", "check")
            results = user.use_tools(call("mcp__new_where", region="Øst"))
        finally:
            server.kill()
    assert results == [f"Øst one {user.project.as_uri()}"]


def test_no_scenario_is_left_out(program):
    listing = subprocess.check_output([*program("conformance"), "list", "--client"], text=True)
    assert re.findall(r"- (\S+) \[", listing) == SCENARIOS


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_conformance(program, scenario, tmp_path, request):
    if scenario in KNOWN_FAILURES:
        request.applymarker(pytest.mark.xfail(reason=KNOWN_FAILURES[scenario], strict=True))
    client = f"{sys.executable} -m tests.support.mcp_conformance"
    finished = subprocess.run(
        [
            *program("conformance"),
            "client",
            "--command",
            client,
            "--scenario",
            scenario,
            "--timeout",
            "180000",
        ],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert finished.returncode == 0 and "OVERALL: PASSED" in finished.stdout, finished.stdout[-6000:]
