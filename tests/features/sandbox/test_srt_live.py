"""The same policy through the real `srt`, on Linux."""

import os
import shlex

import pytest

from tests.support.npm import npm_programs
from tests.support.sandbox import Echo, confined, serving, stub_resolver
from tests.support.scripted_model import call, say

pytestmark = pytest.mark.live


@pytest.fixture(autouse=True)
def _srt_and_no_bubblewrap(user):
    """On Linux srt itself runs bubblewrap, so it gets the PATH that omp is denied."""
    node, srt = npm_programs("srt", ["@anthropic-ai/sandbox-runtime@0.0.78"])("srt")
    folder = user.root / "bin"
    script = f'#!/bin/sh\nPATH={shlex.quote(os.environ["PATH"])} exec {shlex.join([node, srt])} "$@"'
    user.write(folder / "srt", script).chmod(0o755)
    for name in ("bash", "git", "cat", "curl", "mkdir", "rm", "ls", "touch", "sh"):
        (folder / name).symlink_to(f"/usr/bin/{name}")
    user.env["PATH"] = str(folder)
    (folder / "package").symlink_to(srt)  # as `npm install -g` links it, which brings its files into view


def test_files_are_guarded_as_with_bubblewrap(user):
    user.write(".env", "hunter2")
    user.write(user.home / "notes.txt", "hunter2")
    refused = ["cat .env", "cat ~/notes.txt", "echo x > ~/.bashrc", "touch ../x", "echo x >> .git/config"]
    built, *results = confined(
        user, 'echo built > a; echo t > "$TMPDIR/t"; cat a "$TMPDIR/t"; ls -A', *refused, "mkdir .omp/hooks"
    )
    assert built == "built\nt\n.env\n.git\n.omp\na"
    assert all("[exit code 1]" in result and "hunter2" not in result for result in results), results
    assert sorted(os.listdir(user.project)) == [".env", ".git", "a"]
    user.chat(call("bash", command="touch b"), say("A plan."), flags=["--plan"], code=None)
    assert "Read-only" in user.model.requests[1].results[0]


def test_only_granted_hosts_are_reached(user):
    with serving(Echo) as site, serving(Echo) as proxy:
        proxy.behind = site.server_port
        stub_resolver(user)
        user.env["https_proxy"] = f"http://127.0.0.1:{proxy.server_port}"
        user.configure({"sandbox": {"network": ["packages.test", f"localhost:{site.server_port}"]}})
        urls = ["http://packages.test/a", f"http://localhost:{site.server_port}/b", "http://other.test/"]
        remote, local, refused = confined(user, *(f"curl -sp {url}" for url in urls))
    assert (remote, local) == ("got /a", "got /b") and 'add "other.test"' in refused


def test_git_stages_and_commits(user):
    user.configure({"bash": {"allow": ["git commit *"]}})
    *_, refused = confined(
        user,
        "touch a; git add a",
        "git commit -qm First",
        "touch b; git add b",
        "git update-ref -d refs/heads/main",
    )
    assert "not allowed to delete" in refused
    assert (user.git("log", "--format=%s"), user.git("status", "--short")) == ("First\n", "A  b\n")
