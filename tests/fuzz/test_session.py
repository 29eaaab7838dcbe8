"""A whole session, given odd commands, mentions, tool calls and answers from its servers."""

import pytest
from hypothesis import example
from hypothesis import strategies as st

from tests.fuzz.inputs import cases, fuzz, may_refuse, mutated, texts
from tests.support.scripted_model import call, say

SOURCE = "def area(r):\n    return 3 * r\n"
PATHS = ["a.py", "src", "a.py/", "a.py/b", "~nobody-here", "file://a.py", "x" * 300, "*", "[", "loop"]
CALLS = {
    "read": {"path": "a.py", "offset": 1, "limit": 2},
    "write": {"path": "src/new.py", "content": "x = 1\n"},
    "edit": {"path": "a.py", "old_string": "3", "new_string": "3.14", "replace_all": False},
    "grep": {"pattern": "area", "path": "src", "glob": "*.py", "limit": 5},
    "glob": {"pattern": "*.py", "path": "src"},
    "ast_grep": {"pattern": "return $X", "path": "a.py"},
    "ast_edit": {"pattern": "return $X", "rewrite": "yield $X", "path": "a.py"},
    "todo": {"todos": [{"content": "Fix", "status": "pending"}]},
    "find_tools": {"query": "web"},
    "retain": {"text": "A fact"},
    "recall": {"query": "fact"},
}
WORDS = [
    " ",
    "1",
    "0" * 9,
    "on",
    "off",
    "list",
    "sse",
    "recall",
    "forget",
    "import",
    "export",
    "--limit ",
    "a.py",
    '"',
]
FACT = {"id": "1", "text": "A fact", "mentioned_at": "2026-03-01", "tags": ["a"], "metadata": {"source": "s"}}
ANSWER = {"results": [FACT], "items": [FACT], "total": 1, "text": "So", "based_on": {"memories": [FACT]}}
ANSWER |= {"status": "completed", "detail": [{"msg": "No"}]}


@pytest.fixture
def prepared(user, request):
    user.configure({"memory": {"backend": getattr(request, "param", "local")}, "lsp": {"enabled": False}})
    user.write("src/b.py", SOURCE)
    (user.write("a.py", SOURCE).parent / "loop").symlink_to("loop")


@fuzz(arguments=texts(*WORDS, size=4), cost=10)
@example(arguments="0000000019")
def test_any_arguments_of_any_command_are_used_or_refused(session, submit, arguments):
    submit("Go.")
    for name in sorted(session.commands().keys() - {"!"}):
        submit(f"/{name} {arguments}")


@fuzz(selector=texts("local", "/", "script", "ed", ":", "high", "@", "smol", "*", "ollama", "openai", size=5))
def test_a_selector_gives_a_model_whose_label_selects_it_again(session, run, selector):
    catalog = session.host.client.catalog
    with may_refuse():
        model = run(catalog.resolve(selector))
        assert run(catalog.resolve(model.label)) == model


@fuzz(text=texts("@", " @", '"', ":", "1", "-", "\\ ", *PATHS, size=6), cost=2)
def test_a_prompt_is_sent_as_typed_whatever_it_mentions(session, submit, text):
    submit(f"See @{text}.")
    assert any(getattr(message, "typed", "") == f"See @{text}." for message in session.host.log.messages[-4:])


@fuzz(case=cases(CALLS, PATHS))
def test_any_arguments_of_a_tool_get_a_result_in_words(user, use, case):
    user.write("a.py", SOURCE)
    assert not use(*case).is_error or (user.project / "a.py").read_text() == SOURCE


@pytest.mark.parametrize("prepared", ["hindsight"], indirect=True)
@fuzz(
    answer=mutated(ANSWER),
    status=st.sampled_from([200, 200, 200, 404, 422, 500]),
    verb=st.sampled_from(["recall a", "reflect a", "list", "status", "export", "forget " + "a" * 12]),
)
def test_any_answer_of_hindsight_is_used_or_refused(hindsight, submit, answer, status, verb):
    hindsight.answer = lambda call, query: (status, answer if query.get("offset", ["0"]) == ["0"] else {})
    submit(f"/memory {verb}")


@fuzz(
    name=texts("a", " ", "-", "*", ":", '"', "\\", "\n", "\t", odd=["é", "😀"], size=4).map("{}x".format),
    cost=8,
)
def test_undo_restores_a_file_of_any_name(user, submit, name):
    path = user.write(name, b"old\r\n")
    user.model.play([call("read", path=name), call("write", path=name, content="new\n"), say("Done.")])
    submit("Go.")
    assert path.read_bytes() == b"new\r\n"
    submit("/undo")
    assert path.read_bytes() == b"old\r\n"
