import os
import stat

import pytest

from tests.support.scripted_model import call, say
from tests.support.terminal import ENTER
from tests.support.undo import YOLO, bash, kept, pausing, slash, tree, work, write
from tests.support.user import eventually


def context(user):
    user.chat(say("Seen."), prompt="Probe.", flags=["-c"])
    return user.model.requests[0].text


def test_undo_and_redo_restore_every_kind_of_change_exactly(user):
    user.write(".gitattributes", "* text=auto eol=lf ident\n")
    user.write("crlf.txt", b"one\r\n$Id: x $\r\n")
    user.write("run.sh", "true").chmod(0o755)
    for name in ("old/deep/a.bin", "was-file", "was-folder/x", "linked/y", os.fsdecode(b"caf\xe9\n*")):
        user.write(name, b"\0\xff" + os.fsencode(name))
    (user.project / "link").symlink_to("run.sh")
    before = tree(user.project)
    work(
        user,
        write("made/new.py", "x = 1\n"),
        bash("echo two >> crlf.txt; chmod -x run.sh; mv old moved; ln -sf crlf.txt link; rm caf*"),
        bash("rm -r was-file was-folder; mkdir was-file; touch was-file/z was-folder"),
        bash("mv linked real; ln -s real linked"),
    )
    after = tree(user.project)
    assert "commands did outside the project" in slash(user, "/undo")
    assert tree(user.project) == before and not (user.project / "made").exists()
    slash(user, "/redo")
    assert tree(user.project) == after and "Change it." in context(user)


def test_the_users_repository_is_untouched_and_the_store_is_private(user):
    user.write("a.txt", "committed")
    user.git("add", ".")
    user.git("commit", "-qm", "First")
    user.write("a.txt", "staged")
    user.git("add", ".")
    user.write("a.txt", "unstaged")
    repository = tree(user.project / ".git", git=True)
    work(user, bash("echo agent > a.txt"), env={"GIT_INDEX_FILE": str(user.project / ".git/index")})
    slash(user, "/undo")
    assert (user.project / "a.txt").read_text() == "unstaged"
    assert tree(user.project / ".git", git=True) == repository
    assert not [path for path in user.state.glob("undo/**/*") if stat.S_IMODE(path.stat().st_mode) & 0o077]


def test_several_steps_go_back_and_forth_until_a_new_prompt(user):
    file = user.write("a.txt", "0")
    for number in "123":
        work(user, bash(f"printf {number} > a.txt"), prompt=f"Prompt {number}.")
    for command, expected in [("/undo", "2"), ("/undo", "1"), ("/redo", "2"), ("/redo", "3"), ("/undo", "2")]:
        slash(user, command)
        assert file.read_text() == expected
    sent = context(user)
    assert "Prompt 2." in sent and "Prompt 3." not in sent
    assert "nothing to redo" in slash(user, "/redo", code=1)


def test_undo_keeps_the_model_and_the_cost_and_crosses_a_compaction(user):
    user.declare_model(cost={"input": 1000, "output": 0})
    work(user, prompt="First.")
    work(user, write("a.txt", "x"), prompt="Second.")
    slash(user, "/compact")
    slash(user, "/undo")
    assert not (user.project / "a.txt").exists() and "$0.4000" in slash(user, "/usage")
    sent = context(user)
    assert "First." in sent and "Second." not in sent and "<summary>" not in sent


def test_edits_to_ignored_files_and_outside_the_project_are_restored(user):
    user.write(".gitignore", "*.local\n")
    files = [user.write("a.local", "mine"), user.write(user.root / "outside.txt", "mine")]
    user.git("init", "-q", "nested")
    files.append(user.write("nested/inner.txt", "mine"))
    edits = [call("edit", path=str(file), old_string="mine", new_string="agent") for file in files]
    work(user, *edits, write("b.local", "new"))
    assert "Not restored" not in slash(user, "/undo")
    assert [file.read_text() for file in files] == ["mine"] * 3 and not (user.project / "b.local").exists()


@pytest.mark.parametrize("isolated", [False, True])
def test_a_subagents_changes_belong_to_the_prompt(user, isolated):
    file = user.write("a.txt", "mine\n")
    user.git("add", ".")
    user.git("commit", "-qm", "First")
    task = call("task", tasks=[{"task": "Change a.txt", "isolated": isolated}])
    work(user, task, bash("echo helper > a.txt"), say("Changed."))
    assert file.read_text() == "helper\n"
    slash(user, "/undo")
    assert file.read_text() == "mine\n"


def test_omps_own_state_is_left_out_when_it_lies_in_the_project(user):
    user.git("init", "-q", cwd=user.home)
    work(user, bash("touch made"), cwd=user.home)
    assert "restored 1 file: made." in slash(user, "/undo", cwd=user.home)


def test_a_file_that_is_no_longer_ignored_is_not_deleted(user):
    user.write(".gitignore", "data/\n")
    precious = user.write("data/results.csv", "a week's work")
    work(user, call("read", path=".gitignore"), write(".gitignore", ""))
    slash(user, "/undo")
    assert precious.exists() and (user.project / ".gitignore").read_text() == "data/\n"


def test_without_a_terminal_later_changes_stop_the_undo(user):
    work(user, write("a.txt", "agent"), write("b.txt", "agent"))
    user.write("a.txt", "mine")
    before = tree(user.project)
    assert "not the agent's: a.txt." in slash(user, "/undo", code=1)
    assert tree(user.project) == before and "Change it." in context(user)


@pytest.mark.parametrize("key", "ko")
def test_later_changes_are_asked_about_and_are_never_lost(user, key):
    work(user, write("a.txt", "agent"), write("b.txt", "agent"))
    mine = user.write("a.txt", "mine")
    terminal = user.repl("-c")
    terminal.enter("/undo")
    terminal.wait_for("not the agent's")
    terminal.enter(key)
    terminal.wait_idle("/redo returns")
    assert mine.exists() == (key == "k") and not (user.project / "b.txt").exists()
    terminal.enter("/redo")
    terminal.wait_idle("Redid")
    assert mine.read_text() == "mine" and (user.project / "b.txt").read_text() == "agent"


def test_a_save_during_a_long_command_is_the_users_even_if_a_later_command_rewrites_it(user):
    user.write(".gitignore", "dist/\n")
    slow = "touch first; sleep 1.1; touch ../begun; until [ -e ../saved ]; do sleep 0.05; done; sleep 1.1"
    user.model.play([bash(slow), bash("echo formatted >> shared.txt"), say("Done.")])
    process = user.start("chat", *YOLO, "-p", "Go.")
    eventually((user.root / "begun").exists)
    for name in ("during.txt", "shared.txt", "dist/bundle.js", user.root / "saved"):
        user.write(name, "mine")
    assert process.wait() == 0
    assert "agent's: during.txt, shared.txt." in slash(user, "/undo", code=1)


def test_other_files_are_no_part_of_a_prompt_until_its_first_command(user):
    gone = user.write("gone.txt", "old")
    pausing(user, write("a.txt", "1"), bash("echo 2 >> a.txt; touch b.txt"), gone.unlink)
    slash(user, "/undo")
    assert tree(user.project) == {}


def test_a_save_between_an_edit_and_the_first_command_is_the_users(user):
    pausing(user, write("a.txt", "1"), bash("echo formatted > a.txt"), lambda: user.write("a.txt", "mine"))
    assert "agent's: a.txt." in slash(user, "/undo", code=1)
    slash(user, "/undo overwrite")
    assert sorted(kept(user).values()) == [b"formatted\n", b"mine"]


@pytest.mark.parametrize(
    ("edited", "command"),
    [
        ("lib/a", "mv lib/a t; mkdir lib/a; mv t lib/a/main"),
        ("lib/a", "mv lib src; ln -s src lib"),
        (".gitignore", "rm -r lib"),
    ],
)
def test_a_command_after_an_edit_is_undone_whatever_it_does_to_the_path(user, edited, command):
    user.write("lib/a", "mine")
    before = tree(user.project)
    work(user, call("read", path=edited), write(edited, "lib/\n"), bash(command))
    slash(user, "/undo")
    assert tree(user.project) == before


def test_what_a_hook_changes_after_an_edit_is_undone(user):
    user.configure({"hooks": [{"event": "tool_result", "command": "touch generated.txt"}]})
    work(user, write("a.txt", "1"))
    assert "a.txt, generated.txt" in slash(user, "/undo")
    assert tree(user.project) == {}


def test_rewind_restores_only_what_is_asked_for(user):
    file = user.write("a.txt", "0")
    for number in "12":
        work(user, bash(f"printf {number} > a.txt"), prompt=f"Prompt {number}.")
    slash(user, "/rewind 2 files")
    assert file.read_text() == "0" and "No file has changed" in slash(user, "/diff")
    slash(user, "/redo")
    slash(user, "/rewind 1 conversation")
    sent = context(user)
    assert file.read_text() == "2" and "Prompt 2." not in sent and "may have changed since: a.txt" in sent
    assert "from 1 to 2" in slash(user, "/rewind 7", code=1)
    assert "/rewind 3" in slash(user, "/undo 2", code=1)
    assert "Did you mean files?" in slash(user, "/rewind 1 file", code=1)


def test_rewind_picks_a_prompt_and_returns_it_to_the_editor_even_in_an_unsaved_session(user):
    user.model.play([write("a.txt", "1"), say("One."), write("b.txt", "2"), say("Two."), say("Three.")])
    terminal = user.repl("--no-session")
    for prompt, answer in (("Make a", "One."), ("Make b", "Two.")):
        terminal.enter(prompt)
        terminal.wait_idle(answer)
    terminal.enter("/rewind")
    terminal.wait_for("before which prompt?")
    terminal.press(ENTER)
    terminal.wait_for("Restore what?")
    terminal.press(ENTER)
    terminal.wait_idle("restored 1 file: b.txt")
    terminal.enter(" again")
    terminal.wait_idle("Three.")
    last = user.model.requests[-1]
    assert last.json["messages"][-1]["content"] == "Make b again" and "Two." not in last.text
    assert sorted(path.name for path in user.project.glob("*.txt")) == ["a.txt"]
    terminal.press("/rewind 1 conv")
    terminal.wait_for("conversation")


def test_the_store_drops_its_oldest_steps_and_says_so(user):
    user.configure({"undo": {"maxStoreMb": 1}})
    for _ in range(6):
        work(user, bash("head -c 250000 /dev/urandom > noise.bin"))
    assert sum(path.stat().st_size for path in user.state.glob("undo/*/blobs/*")) < 1 << 20
    assert "restored 1 file" in slash(user, "/undo")
    assert "no longer stored" in slash(user, "/rewind 5 files")


def test_what_the_user_changes_between_calls_stays_and_between_prompts_is_asked_about(user):
    gone = user.write("gone.txt", "old")
    shared = user.write("shared.txt", "old\n")

    def meanwhile():
        gone.unlink()
        user.write("during.txt", "mine")
        shared.write_text("mine\n")

    pausing(user, bash("touch a.txt"), bash("echo agent > shared.txt"), meanwhile)
    assert "restored 2 files: a.txt, shared.txt." in slash(user, "/undo")
    assert shared.read_text() == "mine\n" and (user.project / "during.txt").exists() and not gone.exists()
    slash(user, "/redo")
    user.write("a.txt", "mine")
    work(user, bash("echo 2 >> a.txt"))
    assert "agent's: a.txt." in slash(user, "/rewind 2", code=1)
    slash(user, "/rewind 2 keep")
    assert (user.project / "a.txt").read_text() == "mine2\n" and shared.read_text() == "mine\n"


def test_undo_puts_the_prompt_back_in_the_editor(user):
    user.model.play([write("a.txt", "1"), say("One."), say("Two.")])
    terminal = user.repl()
    terminal.enter("Make a")
    terminal.wait_idle("One.")
    terminal.enter("/undo")
    terminal.wait_idle("restored 1 file")
    terminal.enter(" again")
    terminal.wait_idle("Two.")
    assert user.model.requests[-1].json["messages"][-1]["content"] == "Make a again"


def test_diff_sums_up_by_file_and_shows_renames_but_no_secret(user):
    user.write("a.txt", "one\ntwo\n")
    user.write("old.py", "".join(f"line {number}\n" for number in range(20)))
    user.write("same.py", "unchanged\n")
    user.write(".env", "WORD=short\nTOKEN=hunter2hunter2hunter2\n")
    moves = (
        "mv same.py moved.py; mv old.py new.py; echo more >> new.py; echo B=c >> .env; tail -2 .env > leak"
    )
    work(user, bash(f"sed -i.bak s/two/2/ a.txt; rm a.txt.bak; printf '\\0' > b.bin; {moves}"))
    user.write("mine.txt", "mine")
    work(user, write("c.txt", "key sk-" + "a1" * 20))
    shown = slash(user, "/diff")
    summary = [" ".join(line.split()) for line in shown.partition("---")[0].strip().splitlines()]
    assert summary == [
        "7 files changed",
        "changed .env may hold secrets",
        "changed a.txt +1 -1",
        "added b.bin binary",
        "added c.txt +1 -0",
        "added leak +2 -0",
        "renamed same.py → moved.py same content",
        "renamed old.py → new.py +1 -0",
    ]
    assert "-two\n+2" in shown and not any(word in shown for word in ("mine", "a1a1", "short", "hunter2"))
    assert "a.txt" not in slash(user, "/diff last")


def test_diff_only_sums_up_a_builds_ignored_output(user):
    user.write(".gitignore", "dist/\n")
    work(user, bash("mkdir dist; echo minified | tee dist/a.js dist/b.js; echo source > a.js"))
    shown = slash(user, "/diff")
    assert "dist/  2 files, ignored by git" in shown and "+source" in shown and "minified" not in shown
    assert "+minified" in slash(user, "/diff dist")


def test_diff_says_what_it_leaves_out_and_how_to_see_it(user):
    work(user, bash("for n in $(seq 10 25); do seq 9000 > f$n; done"))
    shown = slash(user, "/diff")
    assert "more lines. /diff f10 shows all.]" in shown and "more files. /diff PATH" in shown
    assert shown.count("+9000 -0") == 16
    whole = slash(user, "/diff f25")
    assert "+9000\n" in whole and "Not shown" not in whole and "f24" not in whole


def test_reading_records_nothing_and_undo_needs_no_git(user):
    work(user, bash("ls"), call("read", path="."))
    assert not (user.state / "undo").exists()
    no_git = {"PATH": "/nonexistent"}
    work(user, write("a.txt", "x"), env=no_git)
    assert "restored 1 file" in slash(user, "/undo", env=no_git)
