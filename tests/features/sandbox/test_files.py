"""What a sandboxed command can read and change. Every file here is the test's own."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.sandbox import HINT, PYTHON, confined, needs_bubblewrap
from tests.support.scripted_model import call, say

pytestmark = needs_bubblewrap


def test_builds_run_without_asking_and_leave_no_litter(user):
    first, second = confined(user, "mkdir out; echo built > out/a", "cat out/a; git status --short")
    assert (first, second) == ("(no output)", "built\n?? out/")
    assert sorted(os.listdir(user.project)) == [".git", "out"]
    assert not list(user.home.glob(".cache/omp/sandbox/*/session-*"))
    assert "Commands run in a sandbox" in user.model.requests[0].json["messages"][0]["content"]


def test_a_write_that_would_not_last_fails_and_says_why(user):
    user.write("dev.db", "rows")
    user.write(user.home / ".bashrc", "mine")
    targets = ["~/.bashrc", "~/new", "../x", "/var/tmp/x", "/dev/x", "/x", "~/.cache/x"]
    *results, moved = confined(user, *(f"echo x >> {target}" for target in targets), "mv dev.db ~/")
    assert all("[exit code 1]" in result and "write:PATH" in result for result in (*results, moved)), results
    assert (user.project / "dev.db").read_text() == "rows"
    assert (user.home / ".bashrc").read_text() == "mine"


def test_a_program_that_wants_a_folder_at_home_is_shown_a_way_though_a_pipe_hides_its_failure(user):
    program = "python3 -c \"import os; os.mkdir(os.path.expanduser('~/.tool')); print('ran')\" 2>&1 | tail -1"
    failed, ran = confined(user, program, f"HOME=$(mktemp -d) {program}")
    assert "HOME=$(mktemp -d)" in failed and ran == "ran"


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
    attempts = ["echo x > .git/hooks/new", "mv .git old", "mkdir -p .omp/hooks", "rmdir .omp"]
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


def test_a_folder_without_git_is_left_without(user):
    folder = user.write(user.root / "plain/a.txt", "").parent
    assert "is no repository" in confined(user, "touch .git/config", "true", cwd=folder)[0]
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
    assert log == "First" and "Read-only" in pointer and "not allowed to make the branch b" in branch
    assert "private.txt" not in main and "The sandbox hides" in main


def test_what_the_sandbox_did_is_named(user):
    user.write("api/.env", "hunter2")
    (user.project / "link").symlink_to(user.write(user.home / "notes/a", "").parent)
    moved, linked, listed = confined(user, "sh -c 'mv api server'", "cat link/a", "ps aux | grep vite")
    assert "in place, with the folders above them: api/.env" in moved
    assert "The sandbox hides ~/notes" in linked and "only its own processes" in listed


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


def test_it_works_with_a_python_that_was_built_for_an_old_c_library(user):
    user.write(".env", "API_KEY=k3y-v4lue-9f8e7d\n")
    old_build = (
        "import os\nfrom omp.agent.extension import Extension\nclass OldBuild(Extension): ...\n"
        "for name in ('memfd_create', 'pidfd_open'): vars(os).pop(name, None)\n"
    )
    user.write(user.state / "old_build.py", old_build)
    user.configure({"extensions": ["old_build.py"]})
    ran, secret = confined(user, "echo ran", "cat .env")
    assert ran == "ran" and "Permission denied" in secret
