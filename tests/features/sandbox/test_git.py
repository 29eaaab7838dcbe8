"""Git in the sandbox: staging is free, history asks, and nothing can be damaged."""

import shutil
import threading

import pytest

from omp.agent.grants import Grants
from omp.base.project import find_project
from omp.workspace.running.sandbox.git.verbs import verbs_in
from tests.support.sandbox import confined, needs_bubblewrap
from tests.support.scripted_model import call, say
from tests.support.user import eventually

pytestmark = needs_bubblewrap


@pytest.fixture(autouse=True)
def _history(user):
    for name in ("a.txt", "b.txt"):
        user.write(name, f"{name}\n")
        user.git("add", name)
        user.git("commit", "-qm", f"Add {name}")


def allow(user, *verbs):
    Grants(find_project(user.project)).save([("sandboxed git", f"git {verb}") for verb in verbs])


def subjects(user, *revisions):
    return user.git("log", "--format=%s", *revisions).splitlines()


def test_staging_needs_no_question_and_lasts(user):
    results = confined(
        user,
        "echo new > c.txt; echo later > d.txt; git add c.txt && git add -N d.txt && git mv a.txt moved.txt",
        "echo x > b.txt && git diff --name-only && git restore b.txt && git status --short",
    )
    assert results[1] == "b.txt\nd.txt\nA  c.txt\n A d.txt\nR  a.txt -> moved.txt"
    assert user.git("status", "--short") == "A  c.txt\n A d.txt\nR  a.txt -> moved.txt\n"
    assert user.git("show", ":c.txt") == "new\n" and not user.git("fsck", "--no-dangling")


def test_a_split_index_is_staged_in_too(user):
    user.git("config", "core.splitIndex", "true")
    user.git("update-index", "--split-index")
    assert confined(user, "touch c d e && git add c && git add d e") == ["(no output)"]
    assert user.git("ls-files").split() == ["a.txt", "b.txt", "c", "d", "e"]


def test_what_the_user_stages_or_commits_between_two_commands_is_seen(user):
    def commit(request):
        if len(request.results) == 1:
            user.git("switch", "-qc", "other")
            user.git("commit", "-qm", "By the user")

    user.model.respond = commit
    _, seen = confined(user, "touch c && git add c", "git status -sb; git log -1 --format=%s")
    assert seen == "## other\nBy the user"


def test_the_user_may_stage_while_a_command_only_looks(user):
    def commit():
        eventually((user.project / "started").exists)
        user.write("c.txt", "")
        user.git("add", "c.txt")
        user.write("go", "")

    meanwhile = threading.Thread(target=commit)
    meanwhile.start()
    wait = "touch a.txt started; git status > /dev/null; until [ -e go ]; do sleep 0.02; done"
    assert confined(user, wait) == ["(no output)"]
    meanwhile.join()
    assert "A  c.txt" in user.git("status", "--short")


def test_a_commit_asks_once_and_its_hooks_are_confined(user):
    user.write(".git/hooks/pre-commit", "#!/bin/sh\ntouch hooked ../outside; true").chmod(0o755)
    commit = "git add -A && git commit -q -m \"$(cat <<'EOF'\n{}\n\nIt's (the) body.\nEOF\n)\""
    script = [call("bash", command=f"touch {name}; {commit.format(name)}") for name in ("One", "Two")]
    user.model.play([*script, say("All done.")])
    terminal = user.repl("Go.", ready="add a commit to the current branch")
    terminal.enter("a")
    terminal.wait_idle("All done.")
    assert subjects(user)[:3] == ["Two", "One", "Add b.txt"]
    assert (user.project / "hooked").exists() and not (user.root / "outside").exists()
    assert user.git("status", "--short") == "" and "commit: Two" in user.git("reflog", "-1")


def test_without_a_terminal_a_commit_takes_a_rule(user):
    commit = "git commit -q --allow-empty -m Done"
    assert "bash.allow" in confined(user, commit)[0]
    user.configure({"bash": {"allow": ["git commit *"]}})
    confined(user, commit)
    assert subjects(user)[0] == "Done"


def snapshot(user):
    files = (path for path in (user.project / ".git").rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if path.name not in ("ORIG_HEAD", "FETCH_HEAD")}


DAMAGE = [
    "rm -rf .git",
    "rm -rf .git/objects",
    "rm .git/index",
    "echo junk > .git/index",
    "git update-ref refs/heads/main HEAD~1",
    "git update-ref refs/replace/$(git rev-parse HEAD) HEAD~1",
    "sh -c 'git branch -D kept'",
    "sh -c 'git tag -d v1'",
    "git config core.pager evil",
    "echo evil > .git/hooks/pre-commit",
    "echo /tmp > .git/commondir",
    "echo junk > .git/HEAD",
    "mkdir .git/objects/ab && echo junk > .git/objects/ab/" + "c" * 38,
    "git update-index --add --cacheinfo 100644," + "d" * 40 + ",ghost",
    "git update-index --add --cacheinfo 160000," + "d" * 40 + ",nested",
]


@pytest.mark.parametrize("first", ["true", "git fetch -h", "git commit -h"])
def test_the_repository_cannot_be_damaged_even_beside_a_verb_that_is_allowed(user, first):
    user.git("branch", "kept")
    user.git("tag", "v1")
    allow(user, "commit")
    before = snapshot(user)
    results = confined(user, *(f"{first} > /dev/null; {command}" for command in DAMAGE))
    assert [
        command for command, result in zip(DAMAGE, results, strict=True) if "[exit code" not in result
    ] == []
    assert snapshot(user) == before


def test_branches_merges_and_the_stash_are_kept(user):
    allow(user, "commit", "commit --amend", "switch", "merge", "stash", "tag")
    *_, conflict, _, _, _ = results = confined(
        user,
        "git checkout -qb side && echo side > a.txt && git commit -qam Typo",
        "git commit -q --amend -m Side && git tag v2",
        "git switch -q - && echo main > a.txt && git commit -qam Main",
        "git merge side",
        "echo both > a.txt && git commit -qam Merged",
        "echo one > b.txt && git stash -q && echo two > b.txt && git stash push -qm Two",
        "git stash pop -q",
    )
    assert "CONFLICT" in conflict and "not all changes" not in "".join(results), results
    assert subjects(user, "--no-walk=unsorted", "HEAD", "HEAD^1", "HEAD^2", "v2^") == [
        "Merged",
        "Main",
        "Side",
        "Add b.txt",
    ]
    assert (
        user.git("status", "-sb") == "## main\n M b.txt\n" and not (user.project / ".git/MERGE_HEAD").exists()
    )
    assert user.git("show", "stash:b.txt") == "one\n" and user.git("stash", "list").count("\n") == 1


def test_what_would_fail_halfway_changes_nothing(user):
    user.write(".env.local", "hunter2")
    tree, listed, added = confined(user, "touch c; git worktree add c", "git worktree list", "git add -A")
    assert "Not run" in tree and "[main]" in listed and "Add it to .gitignore" in added
    assert user.git("status", "--short") == "?? .env.local\n"


def test_a_rebase_asks_once_and_the_user_sees_it_halfway(user):
    user.git("switch", "-qc", "side", "HEAD~1")
    user.write("b.txt", "side\n")
    user.git("add", ".")
    user.git("commit", "-qm", "Side")
    halfway = []
    user.model.respond = lambda request: halfway.append(user.git("status"))
    commands = ["git rebase main", "echo both > b.txt; git add b.txt", "git rebase --continue"]
    user.model.play([*(call("bash", command=each) for each in commands), say("All done.")])
    terminal = user.repl("Go.", ready="rewrite the commits")
    terminal.enter("y")
    terminal.wait_idle("All done.")
    assert "rebase in progress" in halfway[1] and subjects(user) == ["Side", "Add b.txt", "Add a.txt"]
    assert user.git("status") == "On branch side\nnothing to commit, working tree clean\n"


def test_a_rebase_leaves_no_command_for_the_users_git_to_run(user):
    allow(user, "rebase")
    (result,) = confined(user, "git rebase -q --root --exec 'exit 1'")
    assert "not allowed to leave `exec exit 1`" in result and not list(user.project.glob(".git/rebase-*"))


def test_bisecting_and_tidying_branches_stay_in_the_sandbox(user):
    allow(user, "bisect", "branch -d", "branch", "switch")
    user.git("commit", "-q", "--allow-empty", "-m", "Last")
    *results, found, _, _ = confined(
        user,
        "git branch old && git switch -qc topic --track main",
        "git bisect start HEAD HEAD~2",
        "git bisect run test ! -e b.txt",
        "git bisect reset",
        "git branch -d old && git branch -m feature",
    )
    assert "Add b.txt" in found and "exit code" not in "".join(results)
    assert user.git("status", "-sb") == "## feature...main\n"
    assert user.git("for-each-ref", "--format=%(refname:short)").split() == ["feature", "main"]
    assert not list(user.project.glob(".git/BISECT*"))


def test_what_a_script_does_in_git_is_asked_about_afterwards(user):
    user.write("release.sh", "echo 2 > a.txt; git commit -qam Release; git tag v2")
    user.write(".git/info/exclude", "*.sh")
    (refused,) = confined(user, "sh release.sh")
    assert "not allowed to add commits to main" in refused and "bash.allow" in refused
    assert subjects(user)[0] == "Add b.txt" and user.git("status", "--short") == "M  a.txt\n"
    user.model.play([call("bash", command="sh release.sh"), say("All done.")])
    terminal = user.repl("Go.", ready="make the tag v2")
    terminal.enter("y")
    terminal.wait_idle("All done.")
    assert subjects(user, "v2")[0] == "Release" and user.git("status", "--short") == ""


def test_a_rule_covers_plain_settings_and_never_one_that_names_a_program(user):
    user.configure({"bash": {"allow": ["git config *"]}})
    plain = "git config user.name Ada && git remote add up https://git.test/a.git"
    kept, dropped = confined(user, plain, "git config core.fsmonitor ./mine")
    assert kept == "(no output)" and "not allowed to set core.fsmonitor to `./mine`" in dropped
    settings = user.git("config", "--local", "--list")
    assert "user.name=Ada" in settings and "git.test" in settings and "mine" not in settings


def test_a_folder_becomes_a_repository_without_the_commands_hooks(user):
    folder = user.write(user.root / "plain/a.txt", "").parent
    user.configure({"bash": {"allow": ["git commit *"]}})
    first = "git init -qb trunk && git add . && git commit -qm First; echo x > .git/hooks/pre-commit"
    _, made, second = confined(user, "ls", first, "touch b; git add b; git commit -qm Second", cwd=folder)
    assert "hooks/pre-commit cannot be written" in made and second == "(no output)"
    assert user.git("log", "--format=%s", "trunk", cwd=folder) == "Second\nFirst\n"
    assert user.git("status", "--short", cwd=folder) == ""
    assert not (folder / ".git/hooks/pre-commit").exists()


def test_submodules_are_added_cloned_updated_and_committed_in(user):
    library = user.root / "library"
    user.git("clone", "-q", ".", str(library))
    user.write(user.home / ".gitconfig", '[protocol "file"]\nallow = always\n')
    user.configure({"sandbox": {"read": [str(library)]}, "bash": {"allow": ["git *"]}})
    results = confined(
        user,
        f"git submodule add -q {library} vendor/lib && git commit -qm Library",
        "cd vendor/lib && touch c && git add c && git commit -qm Inner",
        "git submodule update -q",
    )
    inner = user.project / "vendor/lib"
    assert results == ["(no output)"] * 3 and user.git("status", "--short") == ""
    assert user.git("log", "-1", "--format=%s", "main", cwd=inner) == "Inner\n" and not (inner / "c").exists()
    clone = user.root / "clone"
    user.git("clone", "-q", ".", str(clone))
    assert confined(user, "git submodule update -q --init", cwd=clone) == ["(no output)"]
    assert user.git("submodule", "status", cwd=clone).startswith(" ")
    assert user.git("status", "--short", cwd=clone / "vendor/lib") == ""


def test_an_inner_repository_cannot_send_omps_git_elsewhere(user):
    private = user.write(user.home / "notes", "")
    user.git("clone", "-q", ".", "linked")
    (user.project / "linked/.git/logs/HEAD").unlink()
    (user.project / "linked/.git/logs/HEAD").symlink_to(private)
    user.git("clone", "-q", ".", str(user.root / "other"))
    user.write("pointer/.git", f"gitdir: {user.root}/other/.git")
    allow(user, "commit")
    results = confined(user, *(f"git -C {name} commit --allow-empty -m x" for name in ("linked", "pointer")))
    assert all("[exit code" in result for result in results) and private.read_text() == ""


def test_a_fetch_needs_no_question(user):
    origin = user.root / "origin"
    user.git("clone", "-q", str(user.project), str(origin))
    user.git("commit", "-q", "--allow-empty", "-m", "Theirs", cwd=origin)
    user.git("remote", "add", "origin", str(origin))
    user.git("config", "fetch.unpackLimit", "1")
    user.configure({"sandbox": {"read": [str(origin)]}})
    assert confined(user, "git fetch -q") == ["(no output)"]
    assert subjects(user, "origin/main")[0] == subjects(user, "FETCH_HEAD")[0] == "Theirs"


def test_a_fetch_from_this_machine_asks_before_it_would_fail(user):
    origin = user.home / "origin"
    user.git("clone", "-q", ".", str(origin))
    user.git("remote", "add", "origin", str(origin))
    user.model.play([call("bash", command="git fetch -q"), say("All done.")])
    terminal = user.repl("Go.", ready="read the folder ~/origin/.git")
    terminal.enter("y")
    terminal.wait_idle("All done.")
    assert subjects(user, "origin/main")[0] == "Add b.txt"


def test_a_linked_work_tree_stages_and_commits(user):
    tree = user.root / "tree"
    user.git("worktree", "add", "-q", str(tree))
    allow(user, "commit")
    assert confined(user, "touch c; git add c", "git commit -qm There", cwd=tree) == ["(no output)"] * 2
    assert subjects(user, "tree")[0] == "There" and subjects(user)[0] == "Add b.txt"
    assert user.git("status", "--short") == user.git("status", "--short", cwd=tree) == ""


def test_a_committed_secret_is_neither_printed_nor_called_modified(user):
    for name in (".env", ".aws/config"):
        user.write(name, f"{name} hunter2")
    user.git("add", ".")
    user.git("commit", "-qm", "Secrets")
    look = "git status --short 2> /dev/null; git diff | grep hunter2; true"
    before, after = confined(user, f"echo x > a.txt; {look}", f"git add -A 2> /dev/null; {look}")
    assert (before, after) == (" M a.txt", "M  a.txt")
    assert user.git("ls-files", "-v", ".env") == "H .env\n"  # the real index has no mark


def test_the_stash_passes_over_a_changed_secret_and_the_placeholder(user):
    user.write(".env.production", "A=old")
    user.git("add", ".")
    user.git("commit", "-qm", "Secret")
    user.write(".env.production", "A=new")
    allow(user, "stash")
    (result,) = confined(user, "echo x > a.txt; touch c; git stash -qu && git checkout -q . && git clean -fd")
    assert result.lstrip().startswith("[Git passed over the uncommitted changes in .env.production")
    assert user.git("status", "--short") == " M .env.production\n"
    assert user.git("stash", "show", "-u", "--name-only") == "a.txt\nc\n"


def test_a_repository_that_a_command_made_is_its_own_until_the_run_ends(user):
    user.git("init", "-q", "theirs")
    made, committed, removed, moved = confined(
        user,
        "git clone -q . one && git clone -q . two && mv theirs new",
        "cd one && git commit -q --allow-empty -m Inner",
        "rm -rf one",
        "rm -rf new",
    )
    assert made == committed == removed == "(no output)" and "Read-only" in moved
    assert "Read-only" in confined(user, "rm -rf two")[0]
    assert user.git("log", "-1", "--format=%s", cwd=user.project / "two") == "Add b.txt\n"


def test_the_users_identity_survives_a_configuration_with_a_credential(user):
    for name in [name for name in user.env if name.startswith("GIT_")]:
        del user.env[name]
    user.write(user.home / "work.inc", '[user]\nemail = ada@example.com\nname = "Ada \\"L\\" B"')
    user.write(user.home / ".gitconfig", "[include]\npath = work.inc\n[github]\ntoken = hunter2")
    allow(user, "commit")
    (result,) = confined(user, "git commit -q --allow-empty -m Mine; git config --list; cat ~/.gitconfig")
    assert user.git("log", "-1", "--format=%an <%ae>") == 'Ada "L" B <ada@example.com>\n'
    assert "hunter2" not in result


def test_the_users_own_hooks_and_ignore_list_are_heeded(user):
    user.write(user.home / "hooks/pre-commit", "#!/bin/sh\necho Not today; exit 1").chmod(0o755)
    user.write(user.home / "my-ignore", "*.notes\n")
    user.write(user.home / ".gitconfig", "[core]\nhooksPath = ~/hooks\nexcludesFile = ~/my-ignore\n")
    allow(user, "commit")
    (result,) = confined(user, "touch x.notes y; git status -s; git commit --allow-empty -m x")
    assert result == "?? y\nNot today\n[exit code 1]"


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_large_files_are_compared_restored_and_staged(user):
    user.git("lfs", "install")
    user.git("lfs", "track", "*.bin")
    old = user.write("old.bin", "old content")
    user.git("add", ".")
    user.git("commit", "-qm", "Large")
    command = (
        "rm old.bin; git restore old.bin; echo new content > new.bin; git add new.bin; git status --short"
    )
    assert confined(user, command) == ["A  new.bin"]
    (user.project / "new.bin").unlink()
    user.git("restore", "new.bin")
    assert (old.read_text(), (user.project / "new.bin").read_text()) == ("old content", "new content\n")
    old.touch()
    user.chat(call("bash", command="git status --short"), say("A plan."), flags=["--plan"], code=None)
    assert user.model.requests[1].results == ["A  new.bin"]


@pytest.mark.parametrize(
    ("command", "verbs"),
    [
        ("git -C . -c a=b commit -m 'git reset'", {"git commit"}),
        ("git checkout -- x; git checkout a.txt; git reset a.txt; git log --grep commit", set()),
        ("git branch -a; git branch; git tag -l 'v*'; git stash list; echo git commit", set()),
        ("git -C /tmp/t commit; git clone . new; cd new && git commit", set()),
        ("git branch -m b; git submodule status; git tag -d v", {"git branch -d", "git tag -d"}),
        ("git merge --abort; git stash clear", {"git merge --abort", "git stash drop"}),
        ("git reset --hard; git checkout -B side", {"git reset --hard", "git checkout -B"}),
        ("git checkout side && git commit --amend", {"git switch", "git commit --amend"}),
    ],
)
def test_only_what_changes_the_history_is_taken_for_it(user, command, verbs):
    assert verbs_in(command, user.project, [user.project]) == {user.project: verbs}
