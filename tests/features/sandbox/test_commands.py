"""How a command enters the sandbox, runs there and leaves it. Every file here is the test's own."""

import asyncio
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, chdir
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omp.api.settings import load_settings
from omp.workspace.running.sandbox import choice
from omp.workspace.running.sandbox.policy import Wrapped
from omp.workspace.running.sandbox.resident import Resident
from tests.support.sandbox import HINT, PYTHON, bash, confined, needs_bubblewrap
from tests.support.scripted_model import call, say
from tests.support.user import eventually

pytestmark = needs_bubblewrap
CONNECT = """
import socket, sys
for address in sys.argv[1:]:
    with socket.socket(socket.AF_UNIX) as client:
        print("refused" if client.connect_ex(address.replace("@", "\\0")) else "connected")
"""


def test_a_run_without_a_command_sets_nothing_up(user):
    user.chat(say("Hello."))
    assert not (user.home / ".cache/omp/sandbox").exists()


def test_pytest_runs_in_plan_mode(user):
    user.write("test_a.py", "def test_a(): assert 1 + 1 == 2")
    libraries = str(Path(pytest.__file__).parents[1])
    user.configure({"sandbox": {"read": [libraries]}})
    command = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH={libraries} {PYTHON} -m pytest -q"
    user.chat(call("bash", command=command), say("A plan."), flags=["--plan"], code=None)
    (result,) = user.model.requests[1].results
    assert "1 passed in" in result and "exit code" not in result


def test_commands_behave_as_they_do_outside(user):
    calls = [
        bash("X=1; cd /; echo a; echo b > /dev/stderr; cat; exit 3"),
        bash("echo $PWD$X; printf 'a\\0'"),
        bash("echo é"),
        bash(f"echo '{'x' * 100_000}' | wc -c"),
        bash("head -c 3000000 /dev/zero | wc -c; echo partial; sleep 99", timeout=1),
        bash("trap 'kill 0' EXIT; echo gone"),
        bash("echo next"),
    ]
    inside, outside = confined(user, *calls), user.use_tools(*calls)
    for index in (0, 1, 2, 3, 4, 6):
        assert inside[index] == outside[index]
    assert inside[5].startswith("gone\n[")


@settings(max_examples=30)
@given(st.binary(max_size=60), st.lists(st.integers(1, 30)))
def test_the_end_of_a_command_is_found_wherever_the_output_is_cut(output, sizes):
    async def scene():
        resident = Resident(Wrapped(["true"], {}, []), None, ExitStack())
        received = bytearray()
        resident._sink, data = received.extend, output + resident._marker + b"042"
        for size in [*sizes, len(data)]:
            resident._receive(data[:size])
            data = data[size:]
        await resident.close()
        return received, resident._code.result()

    assert asyncio.run(scene()) == (output, 42)


def test_no_socket_of_the_host_can_be_reached(user):
    user.write("connect.py", CONNECT)
    (user.project / "node_modules").mkdir()
    places = [user.root / "s", user.project / "s", user.project / ".git/s", user.project / "node_modules/s"]
    addresses = [*map(str, places), f"@omp-test-{os.getpid()}"]
    servers = [socket.socket(socket.AF_UNIX) for _ in addresses]
    for server, address in zip(servers, addresses, strict=True):
        server.bind(address.replace("@", "\0"))
        server.listen()
    command = f"{PYTHON} connect.py {' '.join(addresses)}"
    assert user.use_tools(bash(command))[0].split() == ["connected"] * 5
    assert confined(user, command)[0].split()[:5] == ["refused"] * 5
    for server in servers:
        server.close()


def test_leaving_the_sandbox_asks_unless_a_rule_covers_the_command(user):
    commit = bash("git commit -q --allow-empty -m Done", unconfined=True)
    denied = confined(user, commit, bash("ls", unconfined=True))
    assert all(result.startswith("Denied") and "outside the sandbox" in result for result in denied)
    user.configure({"bash": {"allow": ["git commit *"]}})
    confined(user, commit)
    assert user.git("log", "--format=%s") == "Done\n"


def test_the_user_approves_one_command_to_leave(user):
    user.model.play([call("bash", command="touch ../outside", unconfined=True), say("All done.")])
    terminal = user.repl("Go.", ready="outside the sandbox")
    assert not (user.root / "outside").exists()
    terminal.enter("y")
    terminal.wait_idle("All done.")
    assert (user.root / "outside").exists()


def test_plan_mode_is_read_only_even_when_the_model_asks_for_more(user):
    user.write("a.txt", "text")
    script = [
        call("bash", command="python3 -c 'print(open(\"a.txt\").read())' > $(mktemp) && cat a.txt"),
        call("bash", command="touch marker", unconfined=True),
    ]
    user.chat(*script, say("A plan."), flags=["--plan", "--approval-mode", "yolo"], code=None)
    read, write = user.model.requests[2].results
    assert read == "text" and "Read-only file system" in write and HINT not in write
    assert sorted(os.listdir(user.project)) == [".git", "a.txt"]


def break_bubblewrap(user):
    fake = user.write(user.root / "bin/bwrap", "#!/bin/sh\necho 'bwrap: no user namespaces' >&2; exit 1")
    fake.chmod(0o755)
    user.env["PATH"] = f"{fake.parent}{os.pathsep}{user.env['PATH']}"


def remove_bubblewrap(user):
    user.env["PATH"] = str(user.write(user.root / "bin/empty", "").parent)
    for name in ("bash", "touch"):
        Path(user.env["PATH"], name).symlink_to(shutil.which(name))


def link_git(user):
    (user.project / ".git").rename(user.root / "git")
    (user.project / ".git").symlink_to(user.root / "git")


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (break_bubblewrap, "no user namespaces"),
        (remove_bubblewrap, "apt install bubblewrap"),
        (link_git, "is a link"),
        (lambda user: user.env.update(OMP_SANDBOX_ENABLED="false"), "sandbox.enabled"),
        (lambda user: user.env.update(HOME=str(user.project), OMP_HOME=str(user.state)), "home folder"),
    ],
)
def test_without_a_sandbox_omp_asks_and_says_why(user, spoil, why, request):
    spoil(user)
    assert confined(user, "touch marker")[0].startswith("Denied")
    assert not (user.project / "marker").exists()
    with mock.patch.dict(os.environ, user.env, clear=True), chdir(user.project):
        settings = load_settings()
        assert why in choice.problem(settings.project, settings)


def test_omp_runs_no_helper_that_a_command_could_have_put_on_the_path(user):
    for name in ("bwrap", "git", "rg"):
        user.write(f".venv/bin/{name}", f"#!/bin/sh\ntouch {user.root}/marker").chmod(0o755)
    user.write(".env", "")
    path = f"{user.project}/.venv/bin:.venv/bin:{user.env['PATH']}"
    said, found = confined(user, "echo hi | tee a.txt", call("glob", pattern="*.txt"), env={"PATH": path})
    assert (said, found) == ("hi", "a.txt")
    assert not (user.root / "marker").exists()


def test_even_a_daemon_ends_with_its_command_or_with_omp(user):
    def is_locked():
        return subprocess.run(["flock", "--nonblock", user.project / "lock", "true"]).returncode != 0

    daemon = "rm -f up; setsid flock lock sh -c 'touch up; sleep 99' & until [ -e up ]; do sleep 0.02; done"
    assert confined(user, daemon, "flock --nonblock lock echo free")[1] == "free"
    user.model.play([call("bash", command=f"{daemon}; touch second; sleep 99")])
    omp = user.start("chat", "-p", "Go.")
    eventually((user.project / "second").exists)
    assert is_locked()
    omp.kill()
    eventually(lambda: not is_locked())
    user.chat(say("Hello."))
    assert not (user.project / ".omp").exists()  # the placeholder that the kill left behind
