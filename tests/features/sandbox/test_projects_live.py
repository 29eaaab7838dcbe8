"""A day's work in real projects, by a user who is not root, without once leaving the sandbox."""

import fcntl
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import pytest

from tests.support import user as users
from tests.support.registries import HOST, URL, registries
from tests.support.sandbox import Echo, confined, free_port, serving, stub_resolver
from tests.support.scripted_model import call, say

pytestmark = [pytest.mark.live, pytest.mark.timeout(600)]
NOBODY = 65534
CARGO = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n[dependencies]\n'
PROJECTS = {
    "python": {
        "files": {
            "app.py": "import os, shelf\ndef page(): return shelf.get(int(os.environ['REDIS']), 'greeting')",
            "test_app.py": "import app, unittest\nclass T(unittest.TestCase):\n"
            "  def test(self): assert app.page() == 'hello'",
        },
        "add": "python3 -m venv .venv && .venv/bin/pip install shelf",
        "build": "mkdir -p out && .venv/bin/python -m compileall -q app.py",
        "test": ".venv/bin/python -m unittest",
        "serve": ".venv/bin/python -c 'import app; print(app.page())' > out/index.html && "
        ".venv/bin/python -m http.server -b 127.0.0.1 -d out $PORT",
    },
    "node": {
        "files": {
            "package.json": '{"scripts": {"build": "node --check app.js", "test": "node --test"}}',
            "app.js": "exports.page = () => require('shelf').get(process.env.REDIS, 'greeting')",
            "app.test.js": "require('node:test')('page', async () => "
            "require('assert').equal(await require('./app').page(), 'hello'))",
            "serve.js": "require('http').createServer(async (_, to) => to.end(await require('./app').page()))"
            ".listen(process.env.PORT, 'localhost')",
        },
        "add": "npm install shelf",
        "build": "npm run build",
        "test": "npm test",
        "serve": "node serve.js",
    },
    "rust": {
        "files": {
            "Cargo.toml": CARGO,
            "src/main.rs": """
                use std::io::{Read, Write};
                fn port(name: &str) -> u16 { std::env::var(name).unwrap().parse().unwrap() }
                fn page() -> String { shelf::get(port("REDIS"), "greeting") }
                fn main() {
                    let listener = std::net::TcpListener::bind(("127.0.0.1", port("PORT"))).unwrap();
                    for client in listener.incoming() {
                        let mut client = client.unwrap();
                        client.read(&mut [0; 4096]).unwrap();
                        write!(client, "HTTP/1.0 200 OK\\r\\n\\r\\n{}", page()).unwrap();
                    }
                }
                #[test] fn greets() { assert_eq!(page(), "hello") }
            """,
        },
        "add": "grep -q shelf Cargo.toml || echo 'shelf = \"1\"' >> Cargo.toml; cargo fetch",
        "build": "cargo build --offline",
        "test": "cargo test",
        "serve": "cargo run",
    },
}


def rust_toolchain():
    """The machine's own, or else one from conda-forge."""
    if shutil.which("rustc"):
        return Path(subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip())
    folder = Path.home() / ".cache/omp-tests/rust"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "bin/cargo").exists():
            subprocess.run(
                ["micromamba", "create", "-y", "-p", folder, "-c", "conda-forge", "rust"], check=True
            )
    return folder


@pytest.fixture
def user(model, monkeypatch):
    """Root runs omp as `nobody`, who is shown just the programs in root's home folder."""
    toolchains = [Path(sys.base_prefix), rust_toolchain(), Path(shutil.which("node")).resolve().parents[1]]
    with tempfile.TemporaryDirectory(dir="/var/tmp") as root:
        person = users.User(Path(root).resolve(), model)
        person.env["PATH"] = os.pathsep.join(
            [*(f"{folder}/bin" for folder in toolchains), "/usr/bin", "/bin"]
        )
        if os.geteuid() == 0:
            needed = (*toolchains, Path(sys.prefix), Path(__file__).parents[3])
            shown = []
            for path in (path for path in needed if path.is_relative_to(Path.home())):
                shown += ["--dir", path, "--ro-bind", path, path]  # with `--dir`, all may enter its parents
            view = ["bwrap", "--dev-bind", "/", "/", "--die-with-parent", "--tmpfs", Path.home(), *shown]
            nobody = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", users.OMP]
            script = f'#!/bin/sh\nchown -R {NOBODY} {root}\nexec {shlex.join(map(str, view + nobody))} "$@"'
            person.write(person.root / "omp", script).chmod(0o755)
            person.write(person.home / ".gitconfig", "[safe]\ndirectory = *\n")
            monkeypatch.setattr(users, "OMP", str(person.root / "omp"))
        yield person
        person.leave()


@pytest.fixture
def redis():
    port = free_port()
    argv = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as server:
        store = ["redis-cli", "-p", str(port), "set", "greeting", "hello"]
        users.eventually(lambda: subprocess.run(store, capture_output=True).stdout == b"OK\n")
        yield port
        server.terminate()


def origin(user):
    user.write(".gitignore", ".venv\nnode_modules\ntarget\nout\n__pycache__\n")
    user.git("add", ".")
    user.git("commit", "-qm", "Start")
    bare = user.root / "origin.git"
    user.git("clone", "-q", "--bare", ".", str(bare))
    theirs = user.git("commit-tree", "-m", "Theirs", "-p", "HEAD", "HEAD^{tree}", cwd=bare).strip()
    user.git("update-ref", "HEAD", theirs, cwd=bare)
    user.git("update-server-info", cwd=bare)
    user.git("remote", "add", "origin", f"{URL}/git")
    return bare


@pytest.mark.parametrize("language", PROJECTS)
def test_a_project_is_worked_on_and_a_second_run_asks_nothing(user, redis, language):
    steps = PROJECTS[language]
    for name, text in steps["files"].items():
        user.write(name, text)
    port = free_port()
    user.env |= {"REDIS": str(redis), "PORT": str(port)}
    commit = "git add -A && git commit -q --allow-empty -m \"$(cat <<'EOF'\nAdd shelf\nEOF\n)\""
    work = ["id -u", steps["add"], "git fetch -q", steps["build"], steps["test"], commit]
    with registries(user, origin(user)) as registry, serving(Echo) as proxy:
        proxy.behind = registry.server_port
        stub_resolver(user)
        user.env["https_proxy"] = f"http://127.0.0.1:{proxy.server_port}"
        serve = call("bash", command=steps["serve"], background=True)
        user.model.play([*(call("bash", command=command) for command in work), serve, say("All done.")])
        terminal = user.repl("Go.", ready="Go.")
        for done, question in ((1, f"connect to {HOST}"), (4, f"localhost:{redis}"), (5, "add a commit")):
            wait_long(terminal, lambda done=done: len(user.model.requests) > done)
            wait_long(terminal, lambda question=question: question in terminal.text)
            terminal.enter("a")
        wait_long(terminal, lambda: f"http://localhost:{port}/" in terminal.text)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://localhost:{port}"
        ) as page:
            assert page.read().strip() == b"hello"
        first = user.model.requests[-1].results
        terminal.enter("/exit")
        terminal.wait_exit()
        second = confined(user, *work)
    assert first[0] != "0" and not any("\n[" in f"\n{result}" for result in (*first, *second)), (
        first,
        second,
    )
    assert user.git("log", "--format=%s") == "Add shelf\nAdd shelf\nStart\n" and not user.git("status", "-s")
    assert user.git("log", "-1", "--format=%s", "origin/main") == "Theirs\n"


def wait_long(terminal, check):
    """An installation or a build may outlast the terminal's own patience."""
    for _ in range(6000):
        if check() or "✗" in terminal.text:
            break
        terminal.pump(0.02)
    terminal.wait_until(check)


def test_a_job_of_an_ordinary_user_loses_sight_of_a_new_secret(user):
    def save(request):
        if len(request.results) == 1:
            users.eventually((user.project / "started").exists)
            user.write(".env", "hunter2")
            users.eventually((user.project / "hidden").exists)

    user.model.respond = save
    watch = "touch started; until [ -e .en? ] && [ ! -r .en? ]; do sleep 0.02; done; touch hidden"
    confined(user, call("bash", command=watch, background=True))
    assert (user.project / "hidden").exists()


def test_a_folder_that_is_closed_to_the_user_refuses_as_it_does_outside(user):
    look = call("bash", command="for top in /*/; do [ -r $top ] || [ -x $top ] || ls $top; done; true")
    assert confined(user, look) == user.use_tools(look)
