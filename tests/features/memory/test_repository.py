"""Memory is true to the code, and travels with the repository."""

import json
import shutil
import sqlite3

from hypothesis import given
from hypothesis import strategies as st

from omp.base.project import Project
from omp.features.memory import anchors
from omp.features.memory.item import Item
from omp.features.memory.local.store import SCHEMA
from tests.support.scripted_model import call, say

BODY = "".join(f"LINE_{n} = {n}\n" for n in range(30))


def commit(user, cwd=None):
    user.git("add", "-A", cwd=cwd)
    user.git("commit", "-q", "-m", "Change", cwd=cwd)


def served(user, query, **options):
    return json.loads(user.run("memory", "recall", "--json", query, **options).stdout)[0]


def test_a_fact_that_was_stored_without_what_it_names_is_checked_from_the_next_sync_on(user, local):
    user.run("memory", "retain", "The walrus is in tool.sh")
    user.write("tool.sh", "true\n")
    commit(user)
    user.run("memory", "sync")
    user.git("rm", "-q", "tool.sh")
    assert served(user, "walrus")["gone"] == ["tool.sh"]


def test_renames_are_followed_and_what_is_gone_is_marked(user, backend):
    user.write("src/config.py", f"def parse_config(): ...\ndef load(): ...\n{BODY}")
    user.write("src/other.py", "def load(): ...\n")
    user.write("old/tool.sh", "true\n")
    commit(user)
    facts = [
        "The walrus is read by parse_config, e.g. from settings.json",
        "For a heron, call load in src/config.py.",
        "The numbat lives in config.py",
        "Run old/tool.sh for the quokka",
    ]
    user.run("memory", "import", stdin=json.dumps([{"text": fact} for fact in facts]))
    assert served(user, "walrus")["commit"] == user.git("rev-parse", "HEAD").strip()
    user.git("mv", "src/config.py", "src/options.py")
    user.git("rm", "-q", "old/tool.sh")
    commit(user)
    user.git("mv", "src", "lib")
    user.write("lib/options.py", f"# load is gone\ndef parse_config(): ...\n{BODY}")
    assert "stale" not in served(user, "walrus")
    assert served(user, "heron")["gone"] == ["load"]
    assert served(user, "quokka")["stale"] is True
    numbat = served(user, "numbat")
    assert numbat["text"] == "The numbat lives in lib/options.py" and "stale" not in numbat
    user.chat(call("read", path="lib/options.py"), say("Ok."), prompt="The quokka?")
    assert "no longer has old/tool.sh" in user.model.requests[0].text
    assert backend == "hindsight" or "numbat" in user.model.requests[1].text


@given(
    st.lists(st.sampled_from(["a.py", "../a.py", "/", "_", "aB" * 40, "é", "`", "()", "\0", " ", "-e", "*"]))
)
def test_any_text_is_anchored_within_the_project_and_served_unchanged(tmp_path_factory, pieces):
    root = tmp_path_factory.getbasetemp().resolve() / "anchors"
    root.mkdir(exist_ok=True)
    (root / "a.py").write_text("def aB(): ...")
    project = Project(root, root)
    [item] = anchors.anchored(project, [Item("".join(pieces), "", "")])
    assert set(item.paths) <= {"a.py"} and anchors.checked(project, [item]) == [item]


def test_memory_follows_a_move_and_a_remote_and_a_stranger_gets_nothing(user, backend, recall):
    user.run("memory", "retain", "The zebra is ours")
    user.write("a", "")
    commit(user)
    moved = user.project.rename(user.root / "moved")
    user.git("init", "-q", str(user.project), cwd=user.root)
    assert recall("zebra") == []
    user.git("remote", "add", "origin", "git@example.com:team/app.git", cwd=moved)
    assert recall("zebra", cwd=moved) == ["The zebra is ours"]


def test_shared_facts_merge_and_reach_a_clone_whose_user_must_accept_the_rules(user, local, recall):
    user.chat(say("Fine."), prompt="A private zebra")
    user.run("memory", "retain", "The zebra is ours")
    user.run("memory", "retain", "--rule", "Never feed the zebra")
    assert "The zebra is ours" in user.run("memory", "share", code=1).stderr
    user.run("memory", "share", "--yes")
    commit(user)
    clone = user.root / "clone"
    user.git("clone", "-q", str(user.project), str(clone))
    shutil.copytree(user.state, user.root / "teammate", ignore=shutil.ignore_patterns("[a-z]*[!l]"))
    there = {"cwd": clone, "env": {"OMP_HOME": str(user.root / "teammate")}}
    assert sorted(recall("zebra", **there)) == ["Never feed the zebra", "The zebra is ours"]
    assert "/memory review" in user.chat(say("Ok."), **there).stderr
    assert "Never feed" not in user.model.requests[0].text
    user.run("memory", "review", "--yes", **there)
    user.chat(say("Ok."), **there)
    assert "Never feed" in user.model.requests[0].json["messages"][0]["content"]

    for animal, where in (("heron", there), ("walrus", {})):
        user.run("memory", "retain", f"The {animal} is new", **where)
        user.run("memory", "share", "--yes", **where)
        commit(user, where.get("cwd"))
    user.git("pull", "-q", "--no-rebase", "--no-edit", cwd=clone)
    assert len(recall("heron walrus", **there)) == 2
    user.run("memory", "forget", served(user, "walrus", **there)["id"], **there)
    assert "walrus" not in (clone / ".omp/memory.jsonl").read_text()


def test_a_shared_file_as_people_save_it(user, local):
    lines = ["<<<<<<< HEAD", '{"text": "One zebra"}', "=======", "", "{oops", '{"text": "Two zebras"}']
    user.write(".omp/memory.jsonl", "\ufeff" + "\r\n".join(lines))
    run = user.run("memory", "recall", "zebra")
    assert "One zebra" in run.stdout and "Two zebras" in run.stdout and "memory.jsonl:5" in run.stderr


def test_a_store_of_version_1_opens_whole(user, local, recall):
    user.run("memory", "status")
    [path] = user.state.glob("memories/app-*/memory.db")
    path.unlink()
    with sqlite3.connect(path) as old:
        for statement in (*SCHEMA, "PRAGMA user_version = 1"):
            old.execute(statement)
        for key, text in enumerate(["Which queue?", "Dramatiq."], start=(1 << 24) + 1):
            old.execute(
                "INSERT INTO items VALUES (?, ?, ?, 'talk', '2026-01-01', 0, 'note')", (key, key, text)
            )
            old.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (key, text))
    assert sorted(recall("queue")) == ["Dramatiq.", "Which queue?"]
