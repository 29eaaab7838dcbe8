from hypothesis import given
from hypothesis import strategies as st

from omp.agent.tool import Tool
from omp.features.toolsearch.extension import MAX_MATCHES, _best_matches
from tests.support.scripted_model import call, say


def tool(name, description):
    made = Tool()
    made.name, made.description = name, description
    return made


TOOLS = [
    tool("mcp__git_list_issues", "List the issues of a repository."),
    tool("mcp__git_create_issue", "Open a new issue in a repository."),
    tool("mcp__git_merge", "Merge a pull request, closing its issue."),
    tool("mcp__chat_postMessage", "Post to a channel."),
]


def test_rare_words_and_names_rank_first():
    assert _best_matches("create an issue", TOOLS)[0].name == "mcp__git_create_issue"
    assert [each.name for each in _best_matches("Messages", TOOLS)] == ["mcp__chat_postMessage"]
    assert _best_matches("weather", TOOLS) == []


@given(st.text())
def test_any_query_gives_a_short_list(query):
    assert len(_best_matches(query, TOOLS * 3)) <= MAX_MATCHES


def test_a_loaded_tool_joins_the_end_of_the_list_and_stays_after_a_resume(user):
    missed, found = user.use_tools(call("find_tools", query="zzz"), call("find_tools", query="fetch"))
    first, _, last = user.model.requests
    assert missed.startswith("No tool matches") and found.startswith("Loaded:\nfetch")
    assert last.tool_names == [*first.tool_names, "fetch"]
    user.chat(say("Again."), flags=["-c"])
    assert user.model.requests[0].json["tools"] == last.json["tools"]
