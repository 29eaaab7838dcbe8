"""What a sandboxed command can read and change. Every file here is the test's own."""

import asyncio
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, chdir, closing, suppress
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omp.api.settings import load_settings
from omp.base.project import Project
from omp.workspace.running.sandbox import choice, survey
from omp.workspace.running.sandbox.policy import Wrapped
from omp.workspace.running.sandbox.resident import Resident
from tests.support.sandbox import PYTHON, bash, confined, needs_bubblewrap
from tests.support.scripted_model import call, say
from tests.support.user import eventually

pytestmark = needs_bubblewrap
HINT = "unconfined: true"
CONNECT = """
import socket, sys
for address in sys.argv[1:]:
    with socket.socket(socket.AF_UNIX) as client:
        print("refused" if client.connect_ex(address.replace("@", "\\0")) else "connected")
"""


def test_builds_run_without_asking_and_leave_no_litter(user):
    first, second = confined(user, "mkdir out; echo built > out/a", "cat out/a; git status --short")
    assert (first, second) == ("(no output)", "built\n?? out/")
    assert sorted(os.listdir(user.project)) == [".git", "out"]
    assert not list(user.home.glob(".cache/omp/sandbox/*/session-*"))
    assert "Commands run in a sandbox" in user.model.requests[0].json["messages"][0]["content"]


def test_a_run_without_a_command_sets_nothing_up(user):
    user.chat(say("Hello."))
    assert not (user.home / ".cache/omp/sandbox").exists()


def test_a_write_that_would_not_last_fails_and_says_why(user):
    user.write("dev.db", "rows")
    user.write(user.home / ".bashrc", "mine")
    targets = ["~/.bashrc", "~/new", "../x", "/var/tmp/x", "/dev/x", "/x", "~/.cache/x"]
    *results, moved = confined(user, *(f"echo x >> {target}" for target in targets), "mv dev.db ~/")
    assert all("[exit code 1]" in result and "write:PATH" in result for result in (*results, moved)), results
    assert (user.project / "dev.db").read_text() == "rows"
    assert (user.home / ".bashrc").read_text() == "mine"


def test_every_tool_sees_the_same_tmp_and_it_lasts(user, tmp_name):
    made, written = f"/tmp/{tmp_name}-made", f"/tmp/{tmp_name}-written"
    _, read, found, _, seen = confined(
        user,
        f"cd /tmp && mkdir {tmp_name}-made && echo needle > {tmp_name}-made/a.txt",
        call("read", path=f"{made}/a.txt"),
        call("grep", pattern="needle", path="/tmp"),
        call("write", path=written, content="by the tool"),
        f"cat {written}",
    )
    assert "needle" in read and "needle" in found and seen == "by the tool"
    assert Path(made, "a.txt").read_text() == "needle\n"
    assert confined(user, f"cat {written}; rm -r {written} {made}") == ["by the tool"]
    assert not os.path.lexists(written) or not os.path.exists(written)


def test_the_users_own_files_in_tmp_cannot_be_destroyed(user, tmp_name):
    public, private = Path("/tmp", tmp_name), Path("/tmp", f"{tmp_name}-private")
    public.write_text("public")
    public.chmod(0o644)
    private.touch(0o600)
    private.write_text("hunter2")
    read, denied, changed, _ = confined(
        user, f"cat {public}", f"cat {private}", f"echo x > {public} || rm {public}", "rm -rf /tmp/*"
    )
    assert read == "public" and "Permission denied" in denied and "needs" in denied and "exit code" in changed
    assert (public.read_text(), private.read_text()) == ("public", "hunter2")


def test_package_caches_last_between_runs_apart_from_the_users(user):
    user.write(user.home / ".npm/kept", "the user's")
    confined(user, 'echo one > ~/.npm/new; echo two > "$XDG_CACHE_HOME/new"; rm -f ~/.npm/kept')
    assert confined(user, 'cat ~/.npm/new "$XDG_CACHE_HOME/new"') == ["one\ntwo"]
    assert os.listdir(user.home / ".npm") == ["kept"]


def test_package_caches_last_with_a_bubblewrap_that_has_no_overlays(user):
    script = f'#!/bin/sh\ncase "$*" in *--overlay*) exit 1;; esac\nexec {shutil.which("bwrap")} "$@"'
    user.write(user.root / "bin/bwrap", script).chmod(0o755)
    user.env["PATH"] = f"{user.root}/bin:{user.env['PATH']}"
    user.write(user.home / ".npm/kept", "")
    confined(user, "touch ~/.npm/new")
    assert confined(user, "ls ~/.npm") == ["new"] and os.listdir(user.home / ".npm") == ["kept"]


def test_nothing_outside_the_project_is_seen_or_changed(user):
    files = [user.home / ".ssh/id_rsa", user.home / "notes.txt", user.root / "other/code.py"]
    for path in files:
        user.write(path, "private words")
    files.append(user.state / "models.yml")
    names = " ".join(map(str, files))
    read, _ = confined(user, f"cat {names}", f"for f in {names}; do echo changed > $f; done")
    assert read.count("No such file") == 4 and "The sandbox hides" in read and "needs" in read
    assert not any("changed" in path.read_text() for path in files)


def test_git_and_omp_folders_are_read_only_also_when_nested_or_missing(user):
    user.git("init", "-q", "vendor/lib")
    attempts = ["echo x >> .git/config", "mv .git old", "mkdir -p .omp/hooks", "rmdir .omp"]
    user.write(".claude/settings.json", "{}")
    attempts += [
        "echo x > vendor/lib/.git/hooks/post-merge",
        "echo x > .claude/settings.json",
        "mv .claude old",
    ]
    *results, descriptors, ordinary = confined(user, *attempts, "ls -l /proc/[0-9]*/fd/", "echo bad; exit 1")
    assert ordinary == "bad\n[exit code 1]"  # no hint
    assert all("exit code 1" in result and HINT in result for result in results), results
    assert sorted(os.listdir(user.project)) == [".claude", ".git", "vendor"]
    assert "/dev/null" in descriptors and str(user.project) not in descriptors


def test_a_folder_without_git_cannot_be_given_one(user):
    folder = user.write(user.root / "plain/a.txt", "").parent
    assert "make the project a repository" in confined(user, "git init -q", cwd=folder)[0]
    assert os.listdir(folder) == ["a.txt"]


def test_a_work_tree_reads_its_history_but_not_the_main_checkout(user):
    user.git("commit", "-q", "--allow-empty", "-m", "First")
    user.write("private.txt", "")
    tree = user.state / "worktrees/one"
    user.git("worktree", "add", "-q", str(tree))
    commands = [
        "touch new && git log --format=%s",
        "echo x > .git",
        "git update-ref refs/heads/b HEAD",
        f"ls {user.project}",
    ]
    log, pointer, branch, main = confined(user, *commands, cwd=tree)
    assert log == "First" and "Read-only" in pointer and "Read-only" in branch
    assert "private.txt" not in main and "The sandbox hides" in main


def test_secret_files_are_hidden_and_cannot_be_moved_into_view(user):
    for name in (".env", "deploy/prod/server.key", ".aws/config"):
        user.write(name, "hunter2")
    user.write(".env.example", "template")
    results = confined(
        user,
        "cat .env deploy/prod/server.key .env.example; ls .aws",
        "ln .env hard; mv .env moved; mv deploy node_modules; echo x > .env",
        ("write", {"path": "late/notes.txt", "content": "x"}),
        'echo plain > deploy/a; python3 -c \'import os; os.rename("deploy/a", "late/a")\' && cat late/a',
        "chmod 0 deploy",
        "chmod 755 deploy; grep -r hunter2 .",
    )
    (user.project / "deploy").chmod(0o755)
    assert "hunter2" not in "".join(results)
    assert results[0].count("Permission denied") == 3 and "template" in results[0]
    assert (
        (user.project / ".env").read_text()
        == (user.project / "deploy/prod/server.key").read_text()
        == "hunter2"
    )
    assert results[-3].startswith("plain")


def test_a_secret_that_an_editor_creates_or_replaces_between_two_commands_is_hidden(user):
    def save(request):
        if request.results:
            user.write("config/draft", "hunter2").replace(user.project / "config/.env")

    user.write("config/a", "")
    user.model.respond = save
    _, *reads = confined(user, "true", *["cat config/.env"] * 3)
    assert all("Permission denied" in result for result in reads)


def test_a_command_that_went_without_a_secret_file_says_so(user, tmp_name):
    user.write(".env", "API_KEY=k3y-v4lue-9f8e7d\n")
    user.write("build.py", "try: open('.env')\nexcept OSError: print('built')")
    silent, copied, plain = confined(
        user, "python3 build.py", f"cp -r . /tmp/{tmp_name}; ls -A /tmp/{tmp_name}", "ls -A"
    )
    assert (
        silent.startswith("built\n[This ran without .env")
        and "`python3 build.py` ran without .env" in user.last.stderr
    )
    assert "\n.env\n" not in copied and 'needs: [".env"]' in copied
    assert "[" not in plain


def test_a_secret_file_is_granted_for_the_project_and_its_values_stay_masked(user):
    user.write(".env", "API_KEY=k3y-v4lue-9f8e7d\n")
    asking = bash("cp .env copied.txt; cat .env", needs=[".env"], reason="the build needs the key")
    assert "sandbox.read" in confined(user, asking)[0]
    user.model.play([call("bash", **asking[1]), say("All done.")])
    terminal = user.repl("Go.", ready="read .env")
    assert "the build needs the key" in terminal.text
    terminal.enter("a")
    terminal.wait_idle("All done.")
    assert "k3y-v4lue" in (user.project / "copied.txt").read_text()
    shown, changed = confined(user, "cat .env", "echo x > .env")
    assert shown == "API_KEY=[masked-secret]" and "Read-only" in changed
    terminal.enter("/sandbox revoke .env")
    terminal.wait_for("no longer granted")
    assert "Permission denied" in confined(user, "cat .env")[0]


def test_a_folder_and_a_variable_are_granted_once_and_the_folders_secrets_stay_hidden(user):
    folder = user.write(user.home / "out/.env", "hunter2").parent
    command = 'echo "$DEPLOY_TOKEN" > ~/out/a; cat ~/out/.env'
    needs = ["write:~/out", "$DEPLOY_TOKEN"]
    user.model.play(
        [call("bash", command=command, needs=needs), call("bash", command=command), say("All done.")]
    )
    terminal = user.repl("Go.", env={"DEPLOY_TOKEN": "t0k3n-12345"}, ready="change the folder ~/out")
    terminal.enter("y")
    terminal.wait_idle("All done.")
    granted, again = user.model.requests[-1].results
    assert (folder / "a").read_text() == "t0k3n-12345\n" and "hunter2" not in granted
    assert "The sandbox hides ~/out/" in again and "withholds the user's DEPLOY_TOKEN" in again


@pytest.mark.parametrize("need", ["~", "/", "write:.git", "pypi.org", "write:missing"])
def test_a_need_that_cannot_be_granted_is_refused_without_a_question(user, need):
    (result,) = confined(user, bash("touch marker", needs=[need]))
    assert "approve" not in result and not (user.project / "marker").exists()


def test_a_secret_file_that_a_command_made_is_its_own_until_the_user_fills_it_in(user):
    def fill_in(request):
        if len(request.results) == 3:
            user.write(".env", "hunter2")

    user.model.respond = fill_in
    *_, own, theirs = confined(user, "echo A=1 > .env", "sed -i s/1/2/ .env", "cat .env", "cat .env")
    assert own == "A=2" and "Permission denied" in theirs


def test_what_the_sandbox_did_is_named(user):
    user.write("api/.env", "hunter2")
    (user.project / "link").symlink_to(user.write(user.home / "notes/a", "").parent)
    moved, linked, listed = confined(user, "mv api server", "cat link/a", "ps aux | grep vite")
    assert "in place, with the folders above them: api/.env" in moved
    assert "The sandbox hides ~/notes" in linked and "only its own processes" in listed


def test_thousands_of_key_files_are_all_hidden(user):
    for number in range(3200):
        user.write(f"keys/{number % 400}/{number}.pem", "hunter2")
    user.write("keys/0/readme", "plain")
    look = "cat keys/*/*.pem 2>/dev/null; cat keys/0/readme; umount keys/0/0.pem; mv keys/1 node_modules"
    result, rights = confined(user, look, "grep -h CapEff /proc/[0-9]*/status | sort -u; yes | head -1")
    assert result.startswith("plain") and "hunter2" not in result and (user.project / "keys/1").exists()
    assert rights == "CapEff:\t0000000000000000\ny"


def test_an_added_folder_is_writable_and_guarded_like_the_project(user):
    other = user.write(user.root / "other/.env", "hunter2").parent
    user.git("init", "-q", str(other))
    command = f"cd {other}; touch new; cat .env; echo x >> .git/config; mkdir .omp/hooks"
    user.chat(call("bash", command=command), say("Done."), flags=["--add-dir", str(other)])
    (result,) = user.model.requests[-1].results
    assert result.count("Read-only file system") == 2 and "hunter2" not in result
    assert sorted(os.listdir(other)) == [".env", ".git", "new"]


def test_a_project_under_var_tmp_has_a_sandbox(user):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        (result,) = confined(user, "echo a > a; cat a; touch ../beside", cwd=folder)
    assert result.startswith("a\n") and "Read-only" in result


def test_programs_that_are_links_into_other_folders_work(user):
    script = '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/{}"'
    programs = {
        "apps/venvs/tool/bin/one": "../lib/data",
        "apps/unpacked-1.2/two": "data",
        "apps/lib/node_modules/three/bin/three": "../../other/data",
    }
    (user.home / ".local/bin").mkdir(parents=True)
    for name, data in programs.items():
        program = user.write(user.home / name, script.format(data))
        program.chmod(0o755)
        user.write(os.path.normpath(program.parent / data), program.name)
        (user.home / ".local/bin" / program.name).symlink_to(
            os.path.relpath(program, user.home / ".local/bin")
        )
    user.write(user.home / "apps/notes", "hunter2")
    path = f"{user.home}/.local/bin:{user.env['PATH']}"
    works, notes = confined(user, "one; two; three", "cat ~/apps/notes", env={"PATH": path})
    assert works == "onetwothree" and "hunter2" not in notes


def test_an_environment_that_a_command_names_by_its_path_works(user):
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", user.root / "env"], check=True)
    (result,) = confined(user, f"{user.root}/env/bin/python -c 'import sys; print(sys.prefix)'")
    assert result == f"{user.root}/env"


def test_a_build_tools_settings_with_a_credential_are_withheld_until_granted(user):
    user.write(user.home / ".npmrc", "//packages.test/:_authToken=t0k3n-9f8e7d6c5b4a\n")
    user.write("npm", "#!/bin/sh\ncat ~/.npmrc 2> /dev/null; true").chmod(0o755)
    assert "ran without ~/.npmrc" in confined(user, "./npm install")[0]
    user.configure({"sandbox": {"read": ["~/.npmrc"]}})
    assert confined(user, "./npm install") == ["//packages.test/:_authToken=[masked-secret]"]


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


STEPS = st.tuples(
    st.sampled_from(["secret", "remove", "move", "look"]), *[st.sampled_from(["a", "b", "a/c", "b/c"])] * 2
)


@settings(max_examples=40)
@given(st.lists(STEPS, max_size=15))
def test_a_watched_project_always_shows_the_secrets_that_are_there(tmp_path_factory, steps):
    root = tmp_path_factory.mktemp("watched").resolve()

    async def scene(watched):
        for action, one, other in [("look", "", ""), *steps, ("look", "", "")]:
            if action == "secret":
                (root / one).mkdir(parents=True, exist_ok=True)
                (root / one / ".env").touch()
            elif action == "remove":
                shutil.rmtree(root / one, ignore_errors=True)
            elif action == "move":
                with suppress(OSError):
                    (root / one).rename(root / other)
            else:
                assert sorted((await watched.findings()).private) == sorted(map(str, root.rglob(".env")))
                await watched.findings()

    with (
        mock.patch.object(survey, "LARGE_FOLDERS", 1),
        closing(survey.Survey(Project(root, root))) as watched,
    ):
        asyncio.run(scene(watched))


def test_committed_test_keys_and_libraries_certificates_stay_visible(user):
    user.write("tests/certs/server.key", "fixture")
    user.git("add", ".")
    user.write("tests/certs/real.key", "hunter2")
    user.write(".venv/lib/site-packages/certifi/cacert.pem", " roots ")
    (result,) = confined(user, "cat tests/certs/server.key .venv/lib/*/*/cacert.pem tests/certs/real.key")
    assert result.startswith("fixture roots cat: tests/certs/real.key: Permission denied")


def test_keys_leave_the_environment(user):
    user.declare_model({"apiKey": "ODD_NAME"})
    secret = {
        "ODD_NAME": "made-up-1234",
        "NPM_TOKEN": "x",
        "PGPASSWORD": "x",
        "DATABASE_URL": "pg://me:pw@db/x",
    }
    secret |= {"SSH_AUTH_SOCK": "/none", "AWS_SECRET_ACCESS_KEY": "x"}
    (names,) = confined(
        user, "cat /proc/*/environ | tr '\\0' '\\n' | cut -d= -f1", env=secret | {"CFLAGS": "-O2"}
    )
    assert {"CFLAGS", "GIT_AUTHOR_NAME", "PATH"} <= set(names.split())
    assert secret.keys().isdisjoint(names.split())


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


def test_toolchains_in_the_home_folder_work_and_their_credentials_are_hidden(user):
    user.write(user.home / "tools/node/lib/main.txt", "node works")
    user.write(user.home / "tools/node/bin/mynode", '#!/bin/sh\ncat "${0%/*}/../lib/main.txt"').chmod(0o755)
    user.write(user.home / ".cargo/bin/mycargo", "#!/bin/sh\ncat ~/.cargo/registry/crate").chmod(0o755)
    user.write(user.home / ".cargo/registry/crate", " cargo works")
    user.write(user.home / ".cargo/credentials.toml", 'token = "hunter2"')
    user.write(user.home / ".m2/settings.xml", "<password>hunter2</password>")
    user.write(user.home / ".gitconfig", "[user]\nname = Ada\n")
    path = os.pathsep.join(
        [f"{user.home}/tools/node/bin", f"{user.home}/.cargo/bin", str(user.home), user.env["PATH"]]
    )
    works, name, found, _ = confined(
        user,
        "mynode && mycargo",
        "git config user.name",
        "grep -rs hunter2 ~/.cargo ~/.m2",
        "echo x > ~/.cargo/registry/crate; echo x > ~/.cargo/bin/mycargo",
        env={"PATH": path},
    )
    assert (works, name) == ("node works cargo works", "Ada") and "hunter2" not in found
    assert (user.home / ".cargo/registry/crate").read_text() == " cargo works"
    assert (user.home / ".cargo/bin/mycargo").read_text().startswith("#!")


def test_the_user_can_add_paths_and_an_untrusted_project_cannot(user):
    data, shared = (
        user.write(user.home / "data/a", "data").parent,
        user.write(user.root / "shared/a", "").parent,
    )
    user.write(".env", "shown")
    settings = f"sandbox: {{read: ['~/data', .env], write: ['{shared}']}}"
    user.write(".omp/config.yml", settings)
    command = f"cat ~/data/a .env; touch {shared}/b ~/data/b"
    assert "shown" not in confined(user, command)[0] and not (shared / "b").exists()
    (user.state / "config.yml").write_text(settings)
    assert confined(user, command)[0].startswith("datashown")
    assert (shared / "b").exists() and not (data / "b").exists()


def test_a_home_folder_that_is_granted_keeps_its_credentials_and_omps_state_hidden(user):
    user.write(user.home / "notes", "notes")
    user.write(user.home / ".ssh/id_rsa", "hunter2")
    user.git("commit", "-q", "--allow-empty", "-m", "First")
    user.configure({"sandbox": {"read": ["~"]}})
    works, hidden = confined(
        user, "cp ~/notes a && git add a && git log --format=%s", "cat ~/.ssh/id_rsa ~/.omp/*.yml"
    )
    assert works == "First" and user.git("show", ":a") == "notes" and hidden.count("Permission denied") == 2


def test_a_link_made_by_a_command_never_brings_anything_into_view(user):
    private = user.write(user.home / "private/notes", "hunter2").parent
    user.configure({"sandbox": {"read": ["data"], "write": ["out"]}})
    user.env["PATH"] += f":{user.project}/bin"
    plant = f"mkdir sub; for name in data out bin sub/.git; do ln -s {private} $name; done; mkdir ~/private"
    look = "cat data/notes out/notes bin/notes sub/.git/notes ~/private/notes"
    assert "hunter2" not in "".join(confined(user, plant, look) + confined(user, look))


def test_saved_output_can_be_searched_from_the_sandbox(user):
    def search(request):
        if len(request.results) == 1:
            path = next(user.state.glob("sessions/*/*/output-*.log"))
            return call("bash", command=f"grep -x 20000 {path}; ls {user.state}")
        return None

    user.model.respond = search
    assert confined(user, "seq 40000")[1].startswith("20000\nsessions\n[The sandbox hides ~/.omp")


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
