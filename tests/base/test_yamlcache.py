import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from omp.base import yamlcache, yamlfile
from tests.support.scripted_model import say

KEY = "k3y-0f-the-gateway-9f8e7d6c"
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(SCALARS, inner), max_leaves=12)


@given(VALUES)
def test_a_cached_file_reads_as_a_parsed_one(tmp_path_factory, value):
    text = yaml.safe_dump(value, allow_unicode=True)
    cache = tmp_path_factory.getbasetemp() / "parsed.json"
    expected = yamlfile.parse(text, "text")
    for _ in range(2):
        assert repr(yamlcache.parsed(text, cache, lambda: expected)) == repr(expected)


def test_a_second_run_needs_no_parser_and_no_key_is_copied(user):
    config = user.home / ".omp/config.yml"
    config.write_text(f"hindsight:\n  apiToken: {KEY}\n")
    user.chat(say("Hello."))
    imports = user.chat(say("Hello."), env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert " httpx" in imports
    assert " yaml" not in imports
    files = (path for path in user.home.rglob("*") if path.is_file())
    assert [path for path in files if KEY.encode() in path.read_bytes()] == [config]


@pytest.mark.parametrize("damage", ["", "{", '{"version": 7}', "[]"])
def test_an_edit_or_a_damaged_cache_is_noticed(user, damage):
    config = user.home / ".omp/config.yml"
    for mode in ("yolo", "write"):
        config.write_text(f"tools:\n  approvalMode: {mode}\n")
        assert user.run("config", "get", "tools.approvalMode").stdout == f"{mode}\n"
    (user.home / ".omp/parsed/config.yml.json").write_text(damage)
    assert user.run("config", "get", "tools.approvalMode").stdout == "write\n"
