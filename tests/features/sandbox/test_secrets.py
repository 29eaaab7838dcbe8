"""Secrets that a sandboxed command cannot read, and their grants. Every file here is the test's own."""

import asyncio
import json
import os
import shutil
from contextlib import closing, suppress
from functools import partial
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omp.base.project import Project
from omp.workspace.running.sandbox import survey
from tests.support.sandbox import bash, confined, needs_bubblewrap
from tests.support.scripted_model import call, say
from tests.support.user import eventually

pytestmark = needs_bubblewrap


def test_secret_files_are_hidden_and_cannot_be_moved_into_view(user):
    for name in (".env", "deploy/prod/server.key", ".aws/config"):
        user.write(name, "hunter2")
    user.write(".env.example", "template")
    results = confined(
        user,
        "cat .env deploy/prod/server.key .env.example; ls .aws",
        "sh -c 'ln .env hard; mv .env moved; mv deploy node_modules; echo x > .env'",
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


def test_a_running_job_loses_sight_of_a_secret_that_is_saved_or_replaced(user):
    def is_hidden(name):
        user.write("question", name)
        return (user.project / f"{name}.hidden").exists()

    def save(request):
        if len(request.results) == 1:
            eventually((user.project / "started").exists)
            for name in (".env", "late.key"):
                user.write("draft", "hunter2").replace(user.project / name)
                eventually(partial(is_hidden, name))

    user.write(".env", "A=1")
    watch = 'touch started; while sleep 0.02; do f=$(cat question); [ -r "$f" ] || touch "$f.hidden"; done'
    user.model.respond = save
    confined(user, bash(watch, background=True))
    assert (user.project / ".env.hidden").exists() and (user.project / "late.key.hidden").exists()


def test_a_folder_with_a_secret_is_moved_after_one_question_and_stays_hidden(user):
    user.write("api/.env", "hunter2")
    assert "sandbox.write" in confined(user, "mv api server")[0]
    script = [call("bash", command=each) for each in ("mv api server", "cat server/.env")]
    user.model.play([*script, say("All done.")])
    terminal = user.repl("Go.", ready="move or remove api/.env")
    terminal.enter("y")
    terminal.wait_idle("All done.")
    assert "Permission denied" in user.model.requests[-1].results[1]
    user.configure({"sandbox": {"write": ["server/.env"]}})
    confined(user, "rm -r server")
    assert os.listdir(user.project) == [".git"]


def test_git_does_not_print_what_a_secret_file_once_held(user):
    for name, content in ((".env", "A=hunter2"), ("conf/prod.key", "hunter2"), (".env", "A=new")):
        user.write(name, content)
        user.git("add", ".")
        user.git("commit", "-qm", "Change")
    log, shown = confined(user, "git log -p; git grep hunter HEAD~1", "cd conf && git show HEAD~1:.env")
    assert "prod.key" in log and "hunter2" not in log and "from git's history" in shown


def test_mounted_secrets_and_what_a_deny_rule_names_are_hidden_from_scripts(user):
    denied = ["Read(./customers/**)", "Read(*.dump)", "Read(dist/**)", "Read(*.lock)"]
    user.write(".claude/settings.json", json.dumps({"permissions": {"deny": denied}}))
    hidden = ["customers/a.csv", "db/all.dump", "secrets/database", "node_modules/.env"]
    for name in hidden:
        user.write(name, "hunter2-9f8E7d6c5b\n")
    user.write("dist/a.js", "built ")
    user.write("uv.lock", "locked ")
    user.write("look.sh", f"cat dist/a.js uv.lock {' '.join(hidden)}")
    (result,) = confined(user, "sh look.sh")
    assert result.startswith("built locked ") and result.count("Permission denied") == 4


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


def test_a_grant_for_the_session_is_asked_once_and_ends_with_it(user):
    user.write(".env", "API_KEY=k3y-v4lue-9f8e7d\n")
    reads = [call("bash", command="cat .env", needs=needs) for needs in (".env", [".env"], [])]
    user.model.play([*reads, say("All done.")])
    terminal = user.repl("Go.", ready="for this session only")
    terminal.enter("s")
    terminal.wait_idle("All done.")
    assert user.model.requests[-1].results == ["API_KEY=[masked-secret]"] * 3
    terminal.enter("/sandbox")
    terminal.wait_for("your answer, for this session")
    assert "Permission denied" in confined(user, "cat .env")[0]


def test_flasks_public_settings_are_readable(user):
    user.write(".flaskenv", "FLASK_APP=blog.py\n")
    assert confined(user, "cat .flaskenv") == ["FLASK_APP=blog.py"]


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


def test_thousands_of_key_files_are_all_hidden(user):
    for number in range(3200):
        user.write(f"keys/{number % 400}/{number}.pem", "hunter2")
    user.write("keys/0/readme", "plain")
    look = "cat keys/*/*.pem 2>/dev/null; cat keys/0/readme; umount keys/0/0.pem; eval mv keys/1 node_modules"
    result, rights = confined(user, look, "grep -h CapEff /proc/[0-9]*/status | sort -u; yes | head -1")
    assert result.startswith("plain") and "hunter2" not in result and (user.project / "keys/1").exists()
    assert rights == "CapEff:\t0000000000000000\ny"


def test_a_build_tools_settings_with_a_credential_are_withheld_until_granted(user):
    user.write(user.home / ".npmrc", "//packages.test/:_authToken=t0k3n-9f8e7d6c5b4a\n")
    user.write("npm", "#!/bin/sh\ncat ~/.npmrc 2> /dev/null; true").chmod(0o755)
    assert "ran without ~/.npmrc" in confined(user, "./npm install")[0]
    user.configure({"sandbox": {"read": ["~/.npmrc"]}})
    assert confined(user, "./npm install") == ["//packages.test/:_authToken=[masked-secret]"]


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


def test_a_home_folder_that_is_granted_keeps_its_credentials_and_omps_state_hidden(user):
    user.write(user.home / "notes", "notes")
    user.write(user.home / ".ssh/id_rsa", "hunter2")
    user.git("commit", "-q", "--allow-empty", "-m", "First")
    user.configure({"sandbox": {"read": ["~"]}})
    works, hidden = confined(
        user, "cp ~/notes a && git add a && git log --format=%s", "cat ~/.ssh/id_rsa ~/.omp/*.yml"
    )
    assert works == "First" and user.git("show", ":a") == "notes" and hidden.count("Permission denied") == 2
