import re
import signal
import subprocess
import venv

import pytest

from omp.workspace import dependencies
from tests.support.scripted_model import Reply, call, say
from tests.support.team import After, Cast, held, tasks
from tests.support.user import eventually

YOLO = ["--approval-mode", "yolo"]
LINES = "".join(f"line {number}\n" for number in range(1, 10))
APART = {"task": "Edit", "isolated": True}


@pytest.fixture
def committed(user):
    path = user.write("a.txt", LINES)
    user.write(".gitignore", "*.local\n")
    user.git("add", ".")
    user.git("commit", "-qm", "First")
    return path


def edit(old, new):
    return call("edit", path="a.txt", old_string=old, new_string=new)


def leftovers(user):
    return sorted(user.state.glob("worktrees/*/*"))


def test_it_sees_uncommitted_work_and_its_changes_come_back_unstaged(user, model, committed):
    user.write("staged.txt", "staged\n")
    user.git("add", "staged.txt")
    user.write("untracked é.txt", "untracked\r\n").chmod(0o600)
    user.write(".git/hooks/post-checkout", f"#!/bin/sh\ntouch {user.root}/hooked").chmod(0o755)
    work = r"cat *.txt; printf '\0\377' > data.bin; chmod +x a.txt; rm staged.txt; git commit -qam Mine"
    seen_meanwhile = []

    def look():
        seen_meanwhile.append(committed.read_text())
        return call("edit", path="untracked é.txt", old_string="untracked", new_string="changed ")

    steps = [
        call("bash", command=work),
        edit("line 2", "two"),
        look,
        call("write", path="x.local", content="x"),
        call("bash", command="rm .git"),  # the work must come back all the same
    ]
    cast = Cast(model, main=[tasks(APART)], worker_1=steps)
    user.chat(flags=YOLO)
    assert "staged\nuntracked" in cast["worker-1"][1].results[0]
    assert seen_meanwhile == [LINES]
    assert committed.read_text() == LINES.replace("line 2", "two") and committed.stat().st_mode & 0o100
    assert (user.project / "data.bin").read_bytes() == b"\0\xff"
    assert (user.project / "untracked é.txt").read_bytes() == b"changed \r\n"
    assert (user.project / "untracked é.txt").stat().st_mode & 0o777 == 0o600
    assert (user.project / "x.local").read_text() == "x"
    assert not (user.project / "staged.txt").exists() and not (user.root / "hooked").exists()
    assert user.git("diff", "--cached", "--name-only") == "staged.txt\n"
    assert user.git("log", "--all", "--format=%s") == "First\n"
    assert not leftovers(user) and len(user.git("worktree", "list").splitlines()) == 1


def test_nearby_edits_of_one_file_are_both_merged_and_undone(user, model, committed):
    first, second = (
        After("worker-2", 1, edit("line 3", "three")),
        After("worker-1", 1, edit("line 5", "five")),
    )
    Cast(model, main=[tasks(APART, APART)], worker_1=[first], worker_2=[second])
    user.chat()
    assert committed.read_text() == LINES.replace("line 3", "three").replace("line 5", "five")
    user.chat(prompt="/undo", flags=["-c"])
    assert committed.read_text() == LINES


def test_a_conflict_is_reported_and_no_work_is_dropped(user, model, committed):
    def user_edits_too():
        committed.write_text(LINES.replace("line 3", "the user's"))
        return say("Edited.")

    steps = [edit("line 3", "the agent's"), call("write", path="new.txt", content="new\n"), user_edits_too]
    main = [tasks(APART), lambda: call("read", path=str(leftovers(user)[0]))]
    cast = Cast(model, main=main, worker_1=steps)
    stderr = user.chat(flags=["--no-session"]).stderr
    [patch] = leftovers(user)
    report, read = cast["main"][-1].results
    assert 'status="unmerged"' in report and "conflicts with other changes to a.txt" in report
    assert str(patch) in report and patch.name in stderr and "+the agent's" in read
    assert committed.read_text() == LINES.replace("line 3", "the user's")
    assert not (user.project / "new.txt").exists() and patch.stat().st_mode & 0o777 == 0o600
    assert f"[Not merged: it conflicts with other changes to a.txt. All its changes are in {patch}]" in report
    hunk = report.partition("Redo what conflicts by editing:\n")[2].partition("This applies its other")[0]
    assert "-line 3\n+the agent's" in hunk and "new.txt" not in hunk
    subprocess.run(re.search("other files: (.*)", report)[1], shell=True, env=user.env, check=True)
    (user.project / "new.txt").unlink()  # which that command made
    user.git("checkout", "a.txt")
    user.git("apply", patch)
    assert "the agent's" in committed.read_text() and (user.project / "new.txt").exists()


def test_work_that_failed_or_would_overwrite_an_ignored_file_is_kept_but_not_merged(user, model, committed):
    mine = user.write("x.local", "mine")
    Cast(
        model,
        main=[tasks(APART, APART)],
        worker_1=[edit("line 3", "half"), Reply(status=400, body=b"no")],
        worker_2=[call("write", path="x.local", content="theirs")],
    )
    assert user.chat().stderr.count("was not merged") == 2
    assert committed.read_text() == LINES and mine.read_text() == "mine"
    failed, clashing = leftovers(user)
    assert "+half" in failed.read_text() and "+theirs" in clashing.read_text()


def test_a_cancelled_agents_work_is_kept_but_not_merged(user, model, committed):
    cast = Cast(model, main=[tasks(APART)], worker_1=[edit("line 3", "half"), held(say("never"))])
    process = user.start("chat", "-p", "Go")
    eventually(lambda: len(cast["worker-1"]) == 2)
    process.send_signal(signal.SIGINT)
    stderr = process.communicate(timeout=30)[1]
    [patch] = leftovers(user)
    assert committed.read_text() == LINES and "+half" in patch.read_text() and patch.name in stderr


def test_a_nested_repository_keeps_the_whole_worktree(user, model, committed):
    work = "git init -q inner; cd inner; echo precious > f; git add f; git commit -qm x"
    Cast(model, main=[tasks(APART)], worker_1=[call("bash", command=work)])
    assert "nested repository" in user.chat(flags=YOLO).stderr
    assert (leftovers(user)[0] / "inner/f").read_text() == "precious\n"


def test_a_repository_without_commits_a_subfolder_and_the_default_approvals(user, model):
    user.configure({"bash": {"allow": ["touch *"]}})  # for systems that have no sandbox
    (folder := user.project / "empty").mkdir()
    steps = [call("bash", command="touch made; git status --short"), call("write", path="b.txt", content="b")]
    cast = Cast(model, main=[tasks(APART)], worker_1=steps)
    user.chat(cwd=folder)
    assert (folder / "b.txt").read_text() == "b"
    assert "??" in cast["worker-1"][1].results[0] and (folder / "made").exists()


def test_a_trusted_projects_rules_still_bind(user, model, committed):
    user.run("config", "set", "--project", "bash.deny", "touch *")
    cast = Cast(model, main=[tasks(APART)], worker_1=[call("bash", command="touch made")])
    user.chat(flags=YOLO)
    assert "bash.deny forbids" in cast["worker-1"][1].results[0]
    assert "changed no file" in cast["main"][1].results[0] and not leftovers(user)


@pytest.mark.parametrize(("autocrlf", "end"), [("input", "\r\n"), ("true", "\n")])
def test_files_keep_their_line_ends(user, model, committed, autocrlf, end):
    user.git("config", "core.autocrlf", autocrlf)
    committed.write_bytes(LINES.replace("\n", end).encode())
    user.git("commit", "--allow-empty", "-qam", "CRLF")
    Cast(model, main=[tasks(APART)], worker_1=[edit("line 3", "three")])
    user.chat()
    assert committed.read_bytes() == LINES.replace("line 3", "three").replace("\n", end).encode()


def test_two_that_create_the_same_file_conflict_and_a_deletion_does_too(user, model, committed):
    def create(peer, text):
        return [After(peer, 1, call("write", path="new.txt", content=text))]

    def user_edits():
        committed.write_text("the user's\n")
        return call("bash", command="rm a.txt")

    scripts = {"worker_1": create("worker-2", "one\n"), "worker_2": create("worker-1", "two\n")}
    cast = Cast(model, main=[tasks(APART, APART, APART)], worker_3=[user_edits], **scripts)
    user.chat(flags=YOLO)
    assert cast["main"][1].results[0].count('status="unmerged"') == len(leftovers(user)) == 2
    assert (user.project / "new.txt").read_text() in ("one\n", "two\n")
    assert committed.read_text() == "the user's\n"


def test_ignored_files_that_a_command_made_come_back_and_replace_nothing(user, model, committed):
    user.write(".gitignore", "*.csv\nout/\n__pycache__/\n.coverage\ncoverage/\n")
    user.write(".coverage", "old")
    mine = user.write("out/b.txt", "mine")
    work = (
        "mkdir -p out __pycache__ coverage; "
        "echo new | tee .coverage coverage/lcov.info report.csv out/{a,b}.txt __pycache__/x.pyc"
    )
    cast = Cast(model, main=[tasks(APART)], worker_1=[call("bash", command=work)])
    stderr = user.chat(flags=YOLO).stderr
    assert (user.project / "report.csv").read_text() == (user.project / "out/a.txt").read_text() == "new\n"
    assert mine.read_text() == "mine" and not (user.project / "__pycache__").exists()
    [aside] = leftovers(user)
    assert (aside / "out/b.txt").read_text() == "new\n" and aside.name in stderr
    assert "coverage" not in cast["main"][1].results[0]
    assert "out/a.txt and report.csv" in cast["main"][1].results[0]


def test_an_ignored_file_in_the_projects_own_coverage_folder_comes_back(user, model, committed):
    user.write(".gitignore", "*.csv\n")
    user.write("coverage/policies.py", "LIMIT = 1\n")
    Cast(model, main=[tasks(APART)], worker_1=[call("bash", command="echo new > coverage/claims.csv")])
    user.chat(flags=YOLO)
    assert (user.project / "coverage/claims.csv").read_text() == "new\n"


def test_no_filter_runs_and_nothing_enters_the_users_git(user, model, committed):
    script = user.write("filter.sh", "tr a-z A-Z")
    user.write(".gitattributes", "*.txt filter=shout merge=mine\n")
    for key in ("filter.shout.clean", "filter.shout.smudge", "merge.mine.driver"):
        user.git("config", key, "sh filter.sh")
    user.git("config", "filter.shout.required", "true")
    user.git("add", "--renormalize", ".")
    user.git("commit", "-qm", "Filtered")
    script.write_text(f"touch {user.root}/ran; cat")
    user.write(".env", "TOKEN=not-for-git\n")
    objects = user.git("cat-file", "--batch-all-objects", "--batch-check")

    def user_edits_too():
        committed.write_text(LINES.replace("line 9", "nine"))
        return edit("line 2", "two")

    Cast(model, main=[tasks(APART)], worker_1=[user_edits_too])
    user.chat()
    assert committed.read_text() == LINES.replace("line 2", "two").replace("line 9", "nine")
    assert not (user.root / "ran").exists()
    assert user.git("cat-file", "--batch-all-objects", "--batch-check") == objects


@pytest.mark.parametrize(
    ("mode", "ignored"), [("yolo", ".venv/\nnode_modules/\n"), ("write", ".venv/\n"), ("write", "bin\nlib\n")]
)
def test_it_tests_its_own_copy_with_borrowed_packages(user, model, committed, mode, ignored):
    user.configure({"bash": {"allow": [".venv/bin/check", "cat *"]}})  # for systems that have no sandbox
    user.write(".gitignore", f"{ignored}__pycache__/\n")
    venv.create(user.project / ".venv", symlinks=True)
    [packages] = user.project.glob(".venv/lib/*/site-packages")
    user.write(packages / "library/__init__.py", "NAME = 'library'")
    user.write(packages / "__editable__.app.pth", f"{user.project}/src\n")
    check = "import app, library; print(app.NAME, library.NAME)"
    user.write(".venv/bin/check", f"#!{user.project}/.venv/bin/python\n{check}").chmod(0o755)
    user.write("src/app.py", "NAME = 'old'\n")
    user.write("node_modules/@scope/library/index.js", "module\n")
    (user.project / "node_modules/own").symlink_to("../src")
    steps = [
        call("edit", path="src/app.py", old_string="old", new_string="new"),
        call("bash", command="cat node_modules/own/app.py node_modules/@scope/library/index.js"),
        call("bash", command=".venv/bin/check"),
    ]
    cast = Cast(model, main=[tasks(APART)], worker_1=steps)
    user.chat(flags=["--approval-mode", mode])
    _, modules, checked = cast["worker-1"][-1].results
    assert modules == "NAME = 'new'\nmodule"
    assert checked == "new library"
    assert "[Merged into the working tree: src/app.py]" in cast["main"][1].results[0]
    assert (packages / "library/__init__.py").exists() and not leftovers(user)


def test_a_node_package_that_writes_beside_itself_does_so_in_the_copy(user, model, committed):
    user.write(".gitignore", "node_modules/\n")
    tool = '#!/bin/sh\ncd "$(dirname "$(readlink -f "$0")")" && echo x > state && pwd'
    user.write("node_modules/.store/tool/run", tool).chmod(0o755)
    (user.project / "node_modules/.bin").mkdir()
    (user.project / "node_modules/.bin/tool").symlink_to("../.store/tool/run")
    cast = Cast(model, main=[tasks(APART)], worker_1=[call("bash", command="node_modules/.bin/tool")])
    user.chat(flags=YOLO)
    assert cast["worker-1"][-1].results[0].startswith(str(user.state / "worktrees"))
    assert not (user.project / "node_modules/.store/tool/state").exists()


def test_packages_beyond_the_limit_are_linked(tmp_path, monkeypatch):
    monkeypatch.setattr(dependencies, "MAX_COPIED_ENTRIES", 2)
    (tmp_path / "app/node_modules/a/b/c").mkdir(parents=True)
    (tmp_path / "copy").mkdir()
    [lent] = dependencies.lend(tmp_path / "app", tmp_path / "copy")
    assert (lent / "a").is_symlink() and (lent / "a/b/c").is_dir()


def test_packages_that_git_tracks_are_part_of_the_work(user, model, committed):
    user.write("node_modules/library/index.js", "module\n")
    user.git("add", ".")
    user.git("commit", "-qm", "Vendored")
    work = call("bash", command="echo more > node_modules/library/new.js")
    Cast(model, main=[tasks(APART)], worker_1=[work])
    user.chat(flags=YOLO)
    assert (user.project / "node_modules/library/new.js").read_text() == "more\n"


def test_a_merged_file_keeps_its_other_names(user, model, committed):
    twin = user.root / "twin"
    twin.hardlink_to(committed)
    Cast(model, main=[tasks(APART)], worker_1=[edit("line 3", "changed")])
    user.chat()
    assert "changed" in twin.read_text() and twin.samefile(committed)
    assert not list(user.project.glob(".omp-*"))


def test_the_report_marks_a_deleted_file(user, model, committed):
    cast = Cast(model, main=[tasks(APART)], worker_1=[call("bash", command="mv a.txt b.txt")])
    user.chat(flags=YOLO)
    assert "a.txt (deleted) and b.txt]" in cast["main"][1].results[0]
