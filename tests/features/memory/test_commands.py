"""`omp memory`, which behaves alike on both backends."""

import json
import stat

import pytest

from omp.base.errors import OmpError
from omp.features.memory import intake
from tests.cli.test_import import claude_folder, claude_session, codex_session, said

ITEMS = [
    {"text": "Deploys go through Argo.", "source": "standup", "timestamp": "2026-03-01T10:00:00"},
    {"text": "Größe \u2028 日本語 \x1b[2J", "source": "standup", "timestamp": "2026-03-01T10:01:00+02:00"},
    *({"text": f"Note {n}", "source": "", "timestamp": "2026-04-01"} for n in range(3)),
]


def lines(items):
    return "".join(json.dumps(item) + "\n" for item in items)


def essentials(export):
    found = map(json.loads, filter(None, export.split("\n")))
    return [{key: item[key] for key in ("text", "source", "timestamp")} for item in found]


def exported(user, **options):
    return essentials(user.run("memory", "export", **options).stdout)


@pytest.mark.parametrize("command", ["recall x", "retain x"])
def test_off_says_how_to_turn_memory_on(user, command):
    assert "omp config set memory.backend local" in user.run("memory", *command.split(), code=1).stderr
    assert not (user.state / "memories").exists()


def test_retain_recall_forget(user, backend, recall):
    assert recall("???") == []
    name = user.run("memory", "retain", "Staging", "runs on port 8443").stdout.split()[1].rstrip(".")
    user.run("memory", "retain", "Staging runs on port 8443")
    shown = user.run("memory", "recall", "--port \"a.py AND (staging's* \udcff").stdout
    [item] = json.loads(user.run("memory", "list", "--json").stdout)
    assert set(item) == {"text", "source", "timestamp", "id"}
    assert item["id"] in shown and item["timestamp"][:10] in shown and "omp memory retain" in shown
    assert "There is no `..`" in user.run("memory", "forget", "..", code=1).stderr
    user.run("memory", "forget", name)
    assert recall("staging") == []


def test_memory_belongs_to_the_repository(user, backend, recall):
    stranger, tree, inner = user.root / "b" / "app", user.root / "tree", user.write("src/a.py", "").parent
    user.git("init", "-q", str(stranger))
    user.git("commit", "-q", "--allow-empty", "-m", "Start")
    user.git("worktree", "add", "-q", str(tree))
    user.run("memory", "retain", "The zebra is ours")
    user.run("memory", "retain", "--global", "I like a zebra")
    assert recall("zebra", cwd=stranger) == ["I like a zebra"]
    [ours] = json.loads(user.run("memory", "list", "--json", cwd=inner).stdout)
    user.run("memory", "forget", ours["id"], cwd=stranger, code=1)
    user.run("memory", "clear", "--yes", cwd=stranger)
    assert sorted(recall("zebra", cwd=tree)) == ["I like a zebra", "The zebra is ours"]
    user.run("memory", "clear", "--yes")
    assert recall("zebra") == ["I like a zebra"]


def test_memories_move_between_backends_and_reflect_cites_them(user, local):
    user.write("items.jsonl", b"\xef\xbb\xbf" + lines(ITEMS).replace("\n", "\r\n\r\n").encode())
    for _ in range(2):
        user.run("memory", "import", "items.jsonl")
    export = user.run("memory", "export").stdout
    assert essentials(export) == ITEMS
    assert "\x1b" not in user.run("memory", "list").stdout
    remote = {"env": {"OMP_MEMORY_BACKEND": "hindsight"}}
    user.run("memory", "import", "-", stdin=export, **remote)
    assert exported(user, **remote) == ITEMS
    user.model.aside = "Through Argo [1]."
    for where in ({}, remote):
        answer = user.run("memory", "reflect", "How do deploys work?", **where).stdout
        assert "(2026-03-01, standup) Deploys go through Argo." in answer and "Größe" not in answer
    assert "Cite each memory" in user.model.asides[0].json["messages"][0]["content"]


@pytest.mark.parametrize(
    "bad", ["{oops", '{"text": 5}', '{"text": " "}', '{"text": "a", "timestamp": "01/02/2024"}', '"a"']
)
def test_a_bad_line_is_named(bad):
    with pytest.raises(OmpError, match="items, line 3"):
        intake.parse_import(lines(ITEMS[:2]) + bad, "items")


def test_nothing_is_half_imported(user, local):
    user.write("items.jsonl", lines(ITEMS[:2]) + "{oops")
    assert "--yes" in user.run("memory", "clear", code=1).stderr
    assert "items.jsonl, line 3" in user.run("memory", "import", "items.jsonl", code=1).stderr
    assert not (user.state / "memories").exists()


@pytest.mark.parametrize(
    "backend", ["local", pytest.param("hindsight", marks=pytest.mark.live)], indirect=True
)
def test_ten_processes_retain_at_once(user, backend):
    processes = [user.start("memory", "retain", f"Fact {n}") for n in range(10)]
    assert all(process.communicate()[0].startswith("Retained") for process in processes)
    assert sorted(item["text"] for item in exported(user)) == [f"Fact {n}" for n in range(10)]
    for path in user.state.glob("[mh]*/**/*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path


def test_embeddings_without_the_extra_say_what_to_install(user, local):
    user.write(user.root / "absent/onnxruntime.py", "raise ModuleNotFoundError(name='onnxruntime')")
    env = {"PYTHONPATH": str(user.root / "absent"), "OMP_MEMORY_EMBEDDINGS": "true"}
    assert "[embeddings]" in user.run("memory", "recall", "something", env=env, code=1).stderr


def test_local_recall_imports_little_and_leaves_a_damaged_store_alone(user, local):
    imports = user.run("memory", "recall", "something", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "sqlite3" in imports
    assert not [name for name in (" asyncio", " httpx", " omp.agent", " numpy") if name in imports]
    [path] = user.state.glob("memories/*/memory.db")
    path.write_bytes(b"not a database" * 99)
    assert str(path) in user.run("memory", "recall", "something", code=1).stderr
    assert "memory.db" in user.chat().stderr
    assert path.read_bytes() == b"not a database" * 99


def test_what_claude_code_and_codex_remember_is_imported_once(user, local, recall):
    assert "has no memory files" in user.run("memory", "import", "--from", "codex", code=1).stderr
    claude_session(
        user, "one", user.project, ("a", None, "user", "Mind the axolotl"), ("b", "a", "assistant", "I will.")
    )
    claude_session(user, "two", user.home, ("a", None, "user", "Another project's axolotl"))
    notes = user.write(claude_folder(user, user.project) / "memory/MEMORY.md", "- Always feed the walrus\n")
    codex_session(user, "three", user.project, said("user", "Mind the heron"))
    for source in (["--from", "claude"], ["--from", "Codex"], ["--from", "claude"]):
        user.run("memory", "import", *source)
    kinds = sorted(json.loads(line)["kind"] for line in user.run("memory", "export").stdout.splitlines())
    assert kinds == ["assistant", "fact", "user", "user"]
    assert recall("axolotl")[0] == "Mind the axolotl"
    assert "Imported 1 memory" in user.run("memory", "import", notes, cwd=user.home).stderr
