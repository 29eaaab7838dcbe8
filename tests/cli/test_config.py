import json
import stat

import pytest

from tests.support.scripted_model import say


@pytest.fixture
def file(user):
    return user.state / "config.yml"


def get(user, key, **options):
    return user.run("config", "get", key, **options).stdout.strip()


def test_set_get_and_unset(user, file):
    user.run("config", "set", "bash.allow", "npm test *, make *")
    assert json.loads(user.run("config", "list", "--json").stdout)["bash.allow"] == ["npm test *", "make *"]
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    user.run("config", "unset", "bash.allow")
    assert get(user, "bash.allow") == "[]"
    assert user.run("config", "path").stdout.strip() == str(file)


def test_the_environment_beats_the_project_which_beats_the_user(user):
    user.run("config", "set", "bash.timeoutSeconds", "1")
    user.run("config", "set", "--project", "bash.timeoutSeconds", "2")
    assert get(user, "bash.timeoutSeconds", cwd=user.home) == "1"
    assert get(user, "bash.timeoutSeconds") == "2"
    assert get(user, "bash.timeoutSeconds", env={"OMP_BASH_TIMEOUT_SECONDS": "3"}) == "3"


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("tools.aprovalMode", "yolo", "Did you mean tools.approvalMode?"),
        ("tools.approvalMode", "yollo", "Did you mean yolo?"),
        ("retry.maxRetries", "-1", "retry.maxRetries cannot be `-1`"),
        ("bash.timeoutSeconds", "nan", "cannot be `nan`"),
    ],
)
def test_a_bad_key_or_value_is_refused(user, file, key, value, message):
    assert message in user.run("config", "set", key, value, code=1).stderr
    assert not file.exists()


def test_a_bad_value_is_placed_and_can_be_repaired(user, file):
    file.write_text("# mine\ntools:\n  approvalMode: maybe\n")
    assert "config.yml:3: tools.approvalMode cannot be `maybe`" in user.chat(code=1).stderr
    user.run("config", "set", "tools.approvalMode", "write")
    failed = user.chat(code=1, env={"OMP_RETRY_MAX_RETRIES": "lots"})
    assert "OMP_RETRY_MAX_RETRIES: retry.maxRetries cannot be" in failed.stderr


def test_setting_a_value_changes_that_line_alone(user, file):
    before = (
        "\ufeff# top\r\nmine:   [1,2]\r\n\r\ntools:\r\n    # why\r\n    approvalMode: yolo  # bold\r\n# end"
    )
    file.write_bytes(before.encode() + b"\r\n")
    user.run("config", "set", "tools.approvalMode", "write")
    assert file.read_bytes() == before.replace("yolo", "write").encode() + b"\r\n"
    assert "config.yml:2: unknown setting `mine`" in user.run("config", "list").stderr


def test_a_bare_off_is_the_string(user, file):
    file.write_text("defaultThinkingLevel: off\nmemory: {backend: off}\nhideThinkingBlock: On\n")
    values = json.loads(user.run("config", "list", "--json").stdout)
    assert [values[key] for key in ("defaultThinkingLevel", "memory.backend")] == ["off", "off"]
    assert values["hideThinkingBlock"] is True


def test_concurrent_writers_lose_nothing(user):
    roles = [f"modelRoles.{role}" for role in ("default", "smol", "slow", "plan", "task", "advisor")]
    keys = [
        *roles,
        "retry.maxRetries",
        "retry.maxDelayMs",
        "bash.timeoutSeconds",
        "stream.idleTimeoutSeconds",
    ]
    writers = [user.start("config", "set", key, "7") for key in keys]
    assert [writer.wait() for writer in writers] == [0] * 10
    values = json.loads(user.run("config", "list", "--json").stdout)
    assert {float(values[key]) for key in keys} == {7}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a: 1\nx: [\n", "config.yml:2: not valid YAML"),
        (b"tools: {}\ntools: {}\n", "`tools` appears twice"),
        ("a: 1\n".encode("utf-16"), "Save the file as UTF-8"),
        (b"a: " + b"[" * 100_000, "nest"),
        (b"a: &a [*a]\n", "alias"),
    ],
    ids=["syntax", "repeat", "utf-16", "depth", "cycle"],
)
def test_a_file_that_does_not_parse_is_left_alone(user, file, content, message):
    file.write_bytes(content)
    assert message in user.run("config", "set", "retry.maxRetries", "1", code=1).stderr
    assert file.read_bytes() == content


def test_a_linked_config_stays_linked(user, file):
    real = user.write(user.home / "dotfiles/omp.yml", "# synced\n")
    file.symlink_to(real)
    user.run("config", "set", "retry.maxRetries", "1")
    assert file.is_symlink()
    assert real.read_text() == "# synced\nretry:\n  maxRetries: 1\n"


def test_secrets_are_masked_in_listings(user):
    user.run("config", "set", "hindsight.apiToken", "open-sesame-1")
    for flags in ([], ["--json"]):
        listing = user.run("config", "list", *flags).stdout
        assert "open-sesame" not in listing and "[masked-secret]" in listing


def test_edit_checks_the_result(user):
    editor = "sh -c 'echo \"steeringMode: sideways\" >> $0'"
    assert "steeringMode cannot be" in user.run("config", "edit", env={"EDITOR": editor}, code=1).stderr


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# hi\nmemories:\n  enabled: true\n", "# hi\nmemory:\n  backend: local\n"),
        ("memories: {enabled: false, other: 1}\n", "memories: {other: 1}\nmemory:\n  backend: off\n"),
        ("memory:\n  backend: off\nmemories:\n  enabled: true\n", "memory:\n  backend: off\n"),
    ],
)
def test_the_old_memory_switch_is_migrated_once(user, file, old, new):
    file.write_text(old)
    assert get(user, "memory.backend") == new.split()[-1]
    assert file.read_text() == new


def test_a_change_from_another_shell_reaches_a_running_chat(user, model):
    model.play([say("First."), say("Second.")])
    terminal = user.repl()
    terminal.enter("one")
    terminal.wait_idle("First.")
    user.run("config", "set", "renderMermaid.enabled", "true")
    terminal.enter("two")
    terminal.wait_idle("Second.")
    assert ["render_mermaid" in request.tool_names for request in model.requests] == [False, True]


def test_a_dotted_key_is_located_and_may_not_repeat_a_nested_one(user):
    file = user.write(user.state / "config.yml", "# mine\n\ntools.approvalMode: wrong\n")
    assert "config.yml:3:" in user.run("config", "list", code=1).stderr
    file.write_text("bash:\n\tdeny: [a]\n")
    assert "spaces, not tabs" in user.run("config", "list", code=1).stderr
    file.write_text("bash:\n  deny\xa0: [a]\nbash.deny: [b]\n")
    assert "`bash.deny` appears twice" in user.run("config", "list", code=1).stderr


def test_a_section_is_listed_but_not_set(user):
    user.configure({"hindsight": {"apiToken": "a-secret-token"}})
    assert get(user, "tools").split() == ["tools.approval", "{}", "tools.approvalMode", "write"]
    assert "a-secret-token" not in get(user, "hindsight")
    assert "is a section. It has tools.approval," in user.run("config", "set", "tools", "x", code=1).stderr


def test_unset_removes_unknown_keys_and_sections(user, file):
    file.write_text("theme:\n  dark: a\n  light: b\nbash:\n  timeout: 1\n  ask: [ls]  # mine\n")
    user.run("config", "unset", "theme")
    user.run("config", "unset", "bash.timeout")
    user.run("config", "unset", "bash", code=1)
    assert file.read_text() == "bash:\n  ask: [ls]  # mine\n"
    assert "no setting `theme`" in user.run("config", "unset", "theme", code=1).stderr
