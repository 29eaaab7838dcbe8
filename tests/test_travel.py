"""Sessions and memory follow a repository, and nothing that only claims to be it."""

import json
import os
import shutil

import pytest

from omp.base.project import find_project
from tests.support.scripted_model import say

REMOTE = "git@example.com:team/app.git"


@pytest.fixture
def key(user, monkeypatch):
    """The name of a folder's state, which holds something from then on."""
    monkeypatch.setenv("OMP_HOME", str(user.state))

    def used(folder):
        sessions = find_project(folder).state("sessions")
        sessions.mkdir(parents=True, exist_ok=True)
        return sessions.name

    return used


def commit(user, message="Start", cwd=None):
    user.git("commit", "-q", "--allow-empty", "-m", message, cwd=cwd)


def clone(user, name, remote=None):
    user.git("clone", "-q", str(user.project), str(user.root / name))
    if remote:
        user.git("remote", "set-url", "origin", remote, cwd=user.root / name)
    return user.root / name


def test_state_follows_a_first_commit_a_remote_and_a_move(user, key):
    first = key(user.project)
    commit(user)
    user.git("remote", "add", "origin", REMOTE)
    assert key(user.project) == first
    moved = user.project.rename(user.root / "moved")
    user.project.mkdir()
    assert key(user.project) != first
    user.git("init", "-q")
    assert key(user.project) != first
    assert key(moved) == first
    assert key(user.project) != first


def test_a_clone_shares_state_even_once_the_original_is_gone(user, key):
    first = key(user.project)
    commit(user)
    assert key(clone(user, "local")) == first
    user.git("remote", "add", "origin", REMOTE)
    key(user.project)
    fresh = clone(user, "fresh", "https://example.com/Team/app")
    shutil.rmtree(user.project)
    assert key(fresh) == first
    assert find_project(fresh).key != find_project(user.root / "local").key  # approvals stay with the path


def test_a_fork_a_namesake_and_an_archive_get_nothing(user, key):
    commit(user)
    first = key(user.project)
    assert key(clone(user, "early", "https://example.com/stranger/early")) != first
    user.git("remote", "add", "origin", REMOTE)
    assert key(clone(user, "fork", "https://example.com/stranger/app")) != first
    claimant = user.root / "claimant"
    user.git("init", "-q", str(claimant))
    user.git("remote", "add", "origin", REMOTE, cwd=claimant)
    commit(user, "Another history", cwd=claimant)
    assert key(claimant) != first
    unpacked = clone(user, "unpacked", REMOTE)
    os.utime(unpacked / ".git/description", (1e9, 1e9))
    assert key(unpacked) != first


def test_state_that_was_kept_by_path_is_taken_over(user, key):
    released = user.state / "sessions" / find_project(user.project).key
    released.mkdir(parents=True)
    commit(user)
    assert key(clone(user, "clone")) == key(user.project) == released.name


def test_continue_takes_this_work_trees_latest_session_whatever_the_clock_did(user):
    commit(user)
    tree = user.root / "tree"
    user.git("worktree", "add", "-q", str(tree))
    user.chat(say("Ok."), prompt="The older one")
    os.utime(user.sessions()[0], (4e9, 4e9))
    user.chat(say("Ok."), prompt="The newer one")
    assert "no session yet" in user.chat(say("Ok."), prompt="In another tree", flags=["-c"], cwd=tree).stderr
    user.chat(say("Ok."), flags=["-c"])
    assert "The newer one" in user.model.requests[0].text
    moved = user.project.rename(user.root / "moved")
    user.chat(say("Ok."), flags=["-c"], cwd=moved)
    assert "The newer one" in user.model.requests[0].text
    assert len(json.loads(user.run("sessions", "list", "--json", cwd=moved).stdout)) == 3
