"""Everyday work with git ends in the same repository, whether in the sandbox or outside it."""

import shutil

import pytest

from tests.support.sandbox import bash, confined, needs_bubblewrap
from tests.support.scripted_model import call, say

pytestmark = needs_bubblewrap
FLOWS = {
    "rewriting": [
        "echo 2 > b; git commit -qa --fixup HEAD; git rebase -qi --autosquash HEAD~2",
        "git rebase origin/clash",
        "git rebase --abort",
        "echo dirty > b; git pull -q --rebase --autostash origin topic",
        "git reset -q --soft HEAD~1; git stash -q; git stash branch parked",
    ],
    "conflicts": [
        "git cherry-pick origin/clash origin/topic",
        "git checkout -q --theirs a; git add a; git cherry-pick --continue",
        "git format-patch -q -1 --stdout > .git/../p; git revert --no-edit HEAD; git am p",
        "git reset -q --hard origin/main; git merge origin/clash",
    ],
    "branches": [
        "git checkout -q topic; git branch -m renamed; git tag -a v1 -m One",
        "git switch -q --detach; git commit -q --allow-empty -m Loose; git switch -qc kept",
        "git tag -f v1; git branch -D renamed; git branch -dr origin/clash; git switch -q main",
        "git fetch -q --prune; git remote rename origin up; git merge -q --squash up/topic",
    ],
}
STATE = (
    ("for-each-ref",),
    ("status",),
    ("stash", "list"),
    ("ls-files", "--stage"),
    ("config", "--local", "--list"),
    ("fsck", "--no-dangling"),
)


@pytest.mark.parametrize("flow", FLOWS)
def test_a_flow_ends_as_it_does_outside(user, flow):
    user.env |= dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2020-01-01T00:00:00Z")
    origin = user.project
    for branch, name in (("main", "first"), ("clash", "a"), ("topic", "c")):
        if branch != "main":
            user.git("switch", "-qc", branch, "main")
        user.write(name, branch)
        user.git("add", ".")
        user.git("commit", "-qm", branch)
    inside = user.root / "inside"
    user.git("clone", "-qb", "main", ".", str(inside))
    for name in "ab":
        user.write(inside / name, "mine")
        user.git("add", ".", cwd=inside)
        user.git("commit", "-qm", name, cwd=inside)
    outside = shutil.copytree(inside, user.root / "outside")
    user.configure({"sandbox": {"read": [str(origin)]}, "bash": {"allow": ["git *"]}})
    results = confined(user, *FLOWS[flow], cwd=inside)
    expected = user.use_tools(*map(bash, FLOWS[flow]), cwd=outside)
    assert ["[exit code" in each for each in results] == ["[exit code" in each for each in expected], results
    for question in STATE:
        found, wanted = (sorted(user.git(*question, cwd=place).splitlines()) for place in (inside, outside))
        assert found == wanted, results


def test_an_interrupt_during_the_question_keeps_what_was_staged(user):
    user.write("a", "")
    user.model.play([call("bash", command="sh -c 'git add a; git commit -qm One'"), say("All done.")])
    terminal = user.repl("Go.", ready="add the first commit to main")
    terminal.child.sendintr()
    terminal.wait_idle("was kept")
    assert user.git("status", "--short") == "A  a\n" and not user.git("branch")
