"""What /undo does to git: the index, branches, stashes and commits."""

import os
import random

import pytest

from tests.support.undo import (
    bash,
    commit_all,
    slash,
    tree,
    work,
)


def test_staging_is_undone_and_a_commit_in_a_nested_repository_stays(user):
    user.write("a.txt", "committed")
    commit_all(user)
    user.write("a.txt", "staged only")
    user.git("add", "a.txt")
    user.write("a.txt", "unstaged")
    user.git("init", "-q", "--template=", "nested")
    status = user.git("status", "--short")
    work(user, bash("git add a.txt; git mv a.txt b.txt; git -C nested commit -qm Agent --allow-empty"))
    user.git("add", user.write("later.txt", "mine"))
    assert "what was staged" in slash(user, "/undo")
    user.git("rm", "-qf", "later.txt")  # which fails unless it is still staged
    assert user.git("status", "--short") == status and user.git("show", ":a.txt") == "staged only"
    assert "Agent" in user.git("-C", "nested", "log")


@pytest.mark.parametrize(
    "command",
    [
        "git stash clear",
        "git stash pop",
        "git switch -q other",
        "git reset --hard HEAD~",
        "git branch -D other",
        "echo new > a.txt; git commit -qam Agent",
        "git switch -qc new; echo new > b.txt; git add .; git commit -qm Agent",
    ],
)
def test_a_dropped_stash_and_a_moved_branch_are_put_back(user, command):
    def state():
        queries = ("status --short --branch", "for-each-ref", "stash list")
        return [user.git(*query.split()) for query in queries], tree(user.project)

    user.write("a.txt", "first")
    commit_all(user)
    user.git("branch", "other")
    user.write("a.txt", "second")
    commit_all(user)
    user.write("a.txt", "stashed")
    user.git("stash", "-q")
    before = state()
    work(user, bash(command))
    after = state()
    assert "Put back in git" in slash(user, "/undo")
    assert state() == before != after
    if "stash" not in command:
        slash(user, "/redo")
        assert state() == after


GIT_WORK = (
    *("echo $RANDOM > a.txt", "echo $RANDOM > new.txt", "git add -A", "git commit -qam Agent"),
    *("git commit -q --amend -m Amended", "git switch -qc new", "git switch -q other", "git switch -q main"),
    *("git switch -q --detach", "git reset -q HEAD~", "git reset -q --hard HEAD~", "git merge -q other"),
    *("git branch -m main renamed", "git branch -f other", "git rebase -q other", "git cherry-pick other"),
)


@pytest.mark.parametrize("seed", range(int(os.environ.get("OMP_UNDO_SEEDS", "3"))))
def test_random_work_in_git_is_undone_and_redone(user, seed):
    def state():
        queries = ("status --short --branch", "for-each-ref", "ls-files --stage", "rev-parse HEAD")
        return [user.git(*query.split()) for query in queries], tree(user.project)

    for branch, name in (("main", "a.txt"), ("other", "b.txt"), ("main", "c.txt")):
        user.git("checkout", "-qB", branch, *(["HEAD~"] if name == "c.txt" else []))
        user.write(name, name)
        commit_all(user)
    user.git("add", user.write("a.txt", "staged"))
    user.write("c.txt", "unstaged")
    dice = random.Random(seed)
    commands = ["git commit -qam First", *dice.choices(GIT_WORK, k=6)]
    before = state()
    work(user, *map(bash, commands))
    after = state()
    said = slash(user, "/undo overwrite")
    assert state() == before, (commands, said)
    said = slash(user, "/redo")
    assert state() == after or "it has ended" in said, (commands, said)


def test_a_merge_that_the_agent_left_open_is_ended(user):
    user.write("a.txt", "base")
    commit_all(user)
    user.git("branch", "other")
    for branch in ("other", "main"):
        user.git("switch", "-q", branch)
        user.write("a.txt", branch)
        commit_all(user)
    status = user.git("status")
    work(user, bash("git merge other"))
    assert "unmerged" in user.git("status")
    slash(user, "/undo")
    assert user.git("status") == status


def test_the_agents_commit_is_taken_back_and_named(user):
    user.write("a.txt", "first")
    commit_all(user)
    user.write("notes", "mine")
    work(user, bash("git add -A; git commit -qm Agent; git update-ref refs/remotes/origin/main HEAD"))
    commit = user.git("rev-parse", "HEAD")
    said = slash(user, "/undo")
    assert f"the branch main (which was at {commit[:10]})" in said and "origin/main (it keeps" in said
    assert user.git("status", "--short").strip() == "?? notes" and "Agent" not in user.git("log")
    assert commit[:7] in user.git("reflog", "main")


def test_the_users_commits_stay_here_and_in_another_work_tree(user):
    commit_all(user)
    user.git("worktree", "add", "-qb", "beside", user.root / "beside")
    work(user, bash("git commit -qm One --allow-empty; git -C ../beside commit -qm Beside --allow-empty"))
    user.git("commit", "-qm", "Mine", "--allow-empty")
    work(user, bash("git commit -qm Two --allow-empty"))
    said = slash(user, "/rewind 2")
    assert user.git("log", "--format=%s").split() == ["Mine", "One", "Work"]
    assert "Beside" in user.git("log", "beside")
    assert "as far as your own change" in said and "another work tree" in said
