"""Whatever the agent may change without a question, /undo can bring back, and /undo destroys nothing."""

import os
import random
import resource
import shutil
import stat
import time

import pytest

from tests.support.sandbox import needs_bubblewrap
from tests.support.scripted_model import call, say
from tests.support.undo import (
    YOLO,
    bash,
    commit_all,
    kept,
    plant,
    slash,
    tree,
    work,
    wreck_and_undo,
    write,
)
from tests.support.user import eventually

SEEDS = int(os.environ.get("OMP_UNDO_SEEDS", 4))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_havoc_in_a_random_tree_is_undone(user, seed):
    dice = random.Random(seed)
    plant(user, dice, crowded=seed % 2)
    wreck_and_undo(user, dice, "yolo" if seed % 4 < 2 else "write")


def test_ignored_large_and_nested_files_come_back_and_what_undo_removes_is_kept(user):
    user.write(".gitignore", "out/\ndata/\n*.log\n")
    user.git("add", "-f", user.write("tracked.log", "tracked"))
    commit_all(user)
    user.write("out/results.csv", "a week's work")
    user.write("data/rows", "rows").chmod(0o600)
    os.truncate(user.write("big.bin", "head"), 36 << 20)
    inner = user.write("libs/inner/a.txt", "committed").parent
    user.git("init", "-q", "--template=", cwd=inner)
    commit_all(user, inner)
    user.write("libs/inner/a.txt", "uncommitted")
    before = tree(user.project)
    work(user, bash("mv out/results.csv .; rm -rf data libs; echo small > big.bin; echo x > tracked.log"))
    assert "+++ tracked.log" in slash(user, "/diff")
    said = slash(user, "/undo")
    assert tree(user.project) == before and user.git("show", "HEAD:a.txt", cwd=inner) == "committed"
    [folder] = user.state.glob("undone/*")
    assert f"30 days in ~/.omp/undone/{folder.name}: big.bin, results.csv, tracked.log." in said
    assert (folder / "results.csv").read_text() == "a week's work"
    assert not [path for path in (folder, *folder.iterdir()) if stat.S_IMODE(path.stat().st_mode) & 0o077]


def test_only_what_a_tool_rebuilds_is_left_out(user):
    user.write("vendor/node_modules/patched.js", "committed")
    commit_all(user)
    covered = [
        "vendor/node_modules/patched.js",
        "build/by-hand",
        "app/main.py",
        "app/pyvenv.cfg",
        "target/notes.md",
    ]
    rebuilt = ["node_modules/a.js", "env/pyvenv.cfg", "env/lib/a.py", "target/CACHEDIR.TAG", "target/a.o"]
    for name in covered + rebuilt:
        user.write(name, name)
    work(user, bash("echo edited >> node_modules/a.js; cd env/lib && sed -i s/a/b/ *.py"))
    assert "changed in" not in slash(user, "/undo")
    assert all((user.project / name).read_text() == name for name in rebuilt)
    work(user, bash("find node_modules/ -name '*.js' -exec touch {} +"))
    assert "anything that commands changed in node_modules" in slash(user, "/undo")
    work(user, bash("touch build/CACHEDIR.TAG"), bash("rm -r ./*"))
    said = slash(user, "/undo")
    assert [name for name in covered + rebuilt if (user.project / name).exists()] == covered
    assert "node_modules (the tool that made it can make it again)" in said


def test_every_place_that_needs_no_question_is_covered(user):
    files = [user.write(user.root / name / "file", "mine") for name in ("added", "listed")]
    user.configure({"sandbox": {"write": [str(user.root / "listed")]}})
    work(user, bash("rm -r ../added/* ../listed/*"), flags=[*YOLO, "--add-dir", user.root / "added"])
    assert not any(file.exists() for file in files)
    slash(user, "/undo")
    assert [file.read_text() for file in files] == ["mine", "mine"]


def test_a_write_through_one_name_of_a_file_is_undone_for_all(user):
    file = user.write("a.txt", "mine")
    os.link(file, user.root / "elsewhere")
    work(user, bash("echo agent > a.txt"))
    slash(user, "/undo")
    assert (user.root / "elsewhere").read_text() == "mine" and file.stat().st_nlink == 2
    assert list(kept(user).values()) == [b"agent\n"]


@needs_bubblewrap
def test_a_folder_that_a_command_is_let_into_once_is_covered(user):
    backup = user.write(user.home / "backup/notes", "keep")
    user.write("notes", "newer")
    user.model.play([bash("mv notes ~/backup/", needs=["write:~/backup"]), say("Moved.")])
    terminal = user.repl()
    terminal.enter("Go.")
    terminal.wait_for("Allow this?")
    terminal.enter("y")
    terminal.wait_idle("Moved.")
    assert backup.read_text() == "newer"
    terminal.enter("/undo")
    terminal.wait_idle("restored 2 files")
    assert backup.read_text() == "keep"


@needs_bubblewrap
def test_a_folder_with_a_secret_file_goes_only_after_a_yes_and_comes_back(user):
    user.write("config/.env", "TOKEN=only-in-this-file-7")
    before = tree(user.project)
    assert user.use_tools(bash("rm -rf config"), mode="write")[0].startswith("Denied")
    assert tree(user.project) == before
    user.model.play([bash("rm -rf config"), say("Removed.")])
    terminal = user.repl("Go.")
    terminal.wait_for("Allow this?")
    terminal.enter("y")
    terminal.wait_idle("Removed.")
    assert not (user.project / "config").exists()
    terminal.enter("/undo overwrite")
    terminal.wait_idle("Went back")
    assert tree(user.project) == before


def test_a_secret_file_is_stored_only_once_the_agent_has_changed_it(user):
    secret = user.write(".env", "TOKEN=only-in-this-file-7")
    for number in range(2):
        work(user, bash(f"touch {number}"))
        assert not [path for path, (_, data) in tree(user.state).items() if data and b"only-in" in data]
    work(user, bash("rm .env"))
    slash(user, "/undo")
    assert secret.read_text() == "TOKEN=only-in-this-file-7"


def test_a_large_file_that_the_agent_has_just_made_raises_no_question(user):
    user.configure({"undo": {"maxStoreMb": 1}, "bash": {"allow": ["truncate *", "rm *"]}})
    results = user.use_tools(bash("truncate -s 2M made.bin"), bash("rm made.bin"), mode="write")
    assert "Denied" not in str(results) and not (user.project / "made.bin").exists()


def test_what_does_not_fit_asks_first_and_always_settles_it(user):
    user.configure({"undo": {"maxStoreMb": 1}, "bash": {"allow": ["rm *"]}})
    large = user.write("data/large.bin", bytes(2 << 20))
    small = user.write("small.txt", "mine")
    refused, listed = user.use_tools(bash("rm -r data"), bash("ls"), mode="write")
    assert "data/large.bin, which /undo cannot bring back" in refused and "undo.maxStoreMb" in refused
    assert large.exists() and "small.txt" in listed
    user.model.play([bash("rm small.txt"), bash("rm -r data"), say("Removed.")])
    terminal = user.repl()
    terminal.enter("Go.")
    terminal.wait_for("cannot bring")
    terminal.enter("a")
    terminal.wait_idle("Removed.")
    terminal.enter("/undo")
    terminal.wait_idle("no copy of it")
    assert small.exists() and not large.exists()


def test_an_edit_asks_too_if_its_file_cannot_be_copied(user):
    user.configure({"undo": {"maxStoreMb": 1}})
    user.write("large.txt", "first\n" + "line\n" * 300_000)
    user.write("small.txt", "first\n")
    edits = [
        call("edit", path=name, old_string="first", new_string="1st") for name in ("large.txt", "small.txt")
    ]
    refused, done = user.use_tools(*edits, mode="write")
    assert "large.txt, which /undo cannot bring back" in refused and "Denied" not in done


def test_a_file_without_a_copy_is_moved_back(user):
    user.configure({"undo": {"maxStoreMb": 1}})
    user.write("data/large.bin", bytes(2 << 20))
    before = tree(user.project)
    assert "Going ahead, though" in work(user, bash("mv data elsewhere")).stderr
    slash(user, "/undo")
    assert tree(user.project) == before


@pytest.mark.parametrize("damage", ["empty", "garble", "remove"])
def test_a_damaged_store_is_repaired(user, damage):
    file = user.write("a.txt", "mine")
    work(user, bash("touch first"))
    for path in [path for path in user.state.glob("undo/**/*") if path.is_file()]:
        if damage == "remove" and path.parent.name == "blobs":
            path.unlink()
        elif damage != "remove":
            path.write_bytes(b"" if damage == "empty" else b"\x93garbage")
    work(user, bash("rm a.txt"))
    slash(user, "/undo")
    assert file.read_text() == "mine"


def with_full_disk():
    """Files of omp's own can grow to this size, and a session is smaller."""
    limit = 100_000
    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        "env": {"PYTHONDONTWRITEBYTECODE": "1"},
    }


def test_a_full_disk_stops_the_command_and_leaves_no_litter_and_no_half_file(user):
    user.configure({"bash": {"allow": ["rm *"]}})
    file = user.write("a.bin", bytes(300_000))
    [refused] = user.use_tools(bash("rm a.bin"), mode="write", **with_full_disk())
    assert "cannot bring back" in refused and file.exists() and not list(user.state.glob("undo/*/*/draft*"))
    before = tree(user.project)
    work(user, bash("echo agent > a.bin; touch b.txt"))
    after = tree(user.project)
    assert "give the command again" in slash(user, "/undo", code=1, **with_full_disk())
    assert file.read_text() == "agent\n"
    assert set(tree(user.project)) == {str(file)}
    slash(user, "/undo")
    assert tree(user.project) == before
    slash(user, "/redo")
    assert tree(user.project) == after


def test_a_large_clone_is_borrowed_from_git_exactly_and_outlasts_its_repository(user):
    user.write(".gitattributes", "*.txt text=auto\n*.rot filter=rot\n")
    user.git("config", "core.safecrlf", "false")
    user.git("config", "filter.rot.clean", "tr a-m n-z")
    for number in range(250):
        user.write(f"many/{number}.txt", f"{number}\n")
    for name, content in (("mixed.txt", "a\r\nb\n"), ("a.rot", "abc"), ("hidden", "old"), ("dirty", "old")):
        user.write(name, content)
    commit_all(user)
    user.git("update-index", "--assume-unchanged", "hidden")
    for name in ("hidden", "dirty"):
        user.write(name, "new")
    (user.project / "many/1.txt").chmod(0o600)
    before = tree(user.project)
    work(user, bash("touch first; rm first"))
    assert len(list(user.state.glob("undo/*/blobs/*"))) < 20
    user.git("rm", "-q", "--cached", "many/2.txt")
    user.git("commit", "-q", "--amend", "-m", "Rewritten")
    user.git("reflog", "expire", "--expire=now", "--all")
    user.git("gc", "-q", "--prune=now")
    work(user, bash("mv .git ../moved.git; rm -r ./*"))
    shutil.move(user.root / "moved.git", user.project / ".git")
    slash(user, "/undo")
    assert tree(user.project) == before


def test_a_large_file_that_changes_in_each_round_does_not_overfill_the_store(user):
    user.configure({"undo": {"maxStoreMb": 2}})
    file = user.write("dev.db", bytes(400_000))
    used = "du -sk ../home/.omp/undo | cut -f1"
    work(user, *(bash(f"echo {number} >> dev.db; {used}") for number in range(12)))
    assert max(int(result) for result in user.model.requests[-1].results) < 2600
    slash(user, "/undo overwrite")
    assert file.read_bytes() == bytes(400_000)


def test_line_ends_from_a_past_autocrlf_come_back_in_a_repository_of_loose_objects(user):
    for number in range(210):
        user.write(f"many/{number}.txt", f"{number}\r\n")
    user.git("-c", "core.autocrlf=true", "add", ".")
    for number in range(100):  # git judges how many there are by this folder
        user.write(f".git/objects/17/{number}", "")
    os.utime(user.project / ".git/index", (time.time() + 5,) * 2)  # so git trusts the files' times
    before = tree(user.project)
    work(user, bash("rm -r many"))
    slash(user, "/undo")
    assert tree(user.project) == before


def test_a_run_that_is_killed_in_a_command_is_undone(user):
    user.write("data/a.txt", "mine")
    user.write("data/.env", "TOKEN=only-in-this-file-7")
    before = tree(user.project)
    user.model.play([bash("echo 1 > first"), bash("rm -r data; echo 2 > second; touch ../begun; sleep 60")])
    process = user.start("chat", *YOLO, "-p", "Go.")
    eventually((user.root / "begun").exists)
    process.kill()
    process.wait()
    slash(user, "/undo overwrite")
    assert tree(user.project) == before


def test_after_a_kill_between_calls_later_changes_are_the_users(user):
    user.model.play([bash("echo agent > a.txt"), say("Never.", hold_at=-1)])
    process = user.start("chat", *YOLO, "-p", "Go.")
    eventually(lambda: len(user.model.requests) == 2)
    process.kill()
    process.wait()
    user.write("later.txt", "mine")
    assert "restored 1 file: a.txt." in slash(user, "/undo")


def test_what_a_job_deletes_between_prompts_comes_back(user):
    file = user.write("data/a.txt", "mine")
    job = "until [ -e ../go ]; do sleep 0.05; done; rm -r data; sleep 60"
    user.model.play([bash(job, background=True), say("Started.")])
    terminal = user.repl(*YOLO)
    terminal.enter("Go.")
    terminal.wait_idle("Started.")
    (user.root / "go").touch()
    eventually(lambda: not file.parent.exists())
    terminal.enter("/undo")
    terminal.wait_idle("restored 1 file")
    assert file.read_text() == "mine" and "stopped because its prompt" in terminal.text


def test_a_job_of_an_earlier_prompt_goes_on_and_is_still_recorded(user):
    file = user.write("a.txt", "mine")
    job = "until [ -e ../go ]; do sleep 0.05; done; rm a.txt; sleep 60"
    user.model.play([bash(job, background=True), say("Started."), say("Second.")])
    terminal = user.repl(*YOLO)
    for line, answer in (("Go.", "Started."), ("More.", "Second."), ("/undo", "before “More.”")):
        terminal.enter(line)
        terminal.wait_idle(answer)
    (user.root / "go").touch()
    eventually(lambda: not file.exists())
    terminal.enter("/undo")
    terminal.wait_idle("restored 1 file")
    assert file.read_text() == "mine"


def test_another_omps_edit_during_a_command_is_not_taken_back(user):
    waiting = bash("touch ours ../begun; until [ -e ../go ]; do sleep 0.02; done")
    user.model.play([waiting, write("theirs.txt", "theirs"), say("Wrote."), say("Waited.")])
    first = user.start("chat", *YOLO, "-p", "Wait.")
    eventually((user.root / "begun").exists)
    [session] = user.sessions()
    user.run("chat", "-p", "Write.")
    (user.root / "go").touch()
    assert first.wait() == 0
    done = user.run("chat", "-r", user.entries(session)[0]["id"], "-p", "/undo")
    assert "restored 1 file: ours." in done.stdout + done.stderr
    assert (user.project / "theirs.txt").exists()


def test_a_run_without_a_session_can_be_undone(user):
    file = user.write("a.txt", "mine")
    user.chat(bash("rm a.txt"), say("Done."), flags=["--no-session", *YOLO])
    assert "/undo unsaved" in user.run("chat", "-p", "/undo", code=1).stderr
    user.run("chat", "-p", "/undo unsaved")
    assert file.read_text() == "mine"
    user.run("chat", "-p", "/undo unsaved", code=1)


def test_kept_files_go_after_thirty_days(user):
    old, recent = (user.write(user.state / "undone" / name / "a.txt", "kept") for name in ("old", "recent"))
    for file, days in ((old, 31), (recent, 29)):
        moment = file.stat().st_mtime - days * 86400
        os.utime(file.parent, (moment, moment))
    work(user, call("write", path="b.txt", content="x"))
    assert recent.exists() and not old.exists()


def test_a_script_that_undo_puts_back_is_still_known_for_the_models(user):
    user.configure({"sandbox": {"enabled": False}, "bash": {"allow": ["sh run.sh"]}})
    user.write("run.sh", "echo the users")
    for words in ("first", "second"):
        work(user, bash(f"echo echo {words} > run.sh"))
    slash(user, "/undo")
    assert "Denied" in user.chat(bash("sh run.sh"), say("Done."), flags=["--no-session"]).stderr
    slash(user, "/undo")
    assert user.use_tools(bash("sh run.sh"), mode="write") == ["the users"]


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="Python reads extended attributes only on Linux")
def test_a_restored_file_keeps_its_extended_attributes(user):
    file = user.write("a.txt", "mine")
    try:
        os.setxattr(file, "user.tag", b"red")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    work(user, bash("echo changed > a.txt"))
    slash(user, "/undo")
    assert file.read_text() == "mine" and os.getxattr(file, "user.tag") == b"red"
