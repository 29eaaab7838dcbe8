"""Reasoning and calls that a server left in the text."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omp.llm.dialects import new_dialect
from omp.llm.messages import Text, Thinking, ToolResult, text_of
from omp.llm.reply import Reply
from omp.llm.request import Request, ToolSpec
from tests.support import wire
from tests.support.codec import decode, encode, model_of
from tests.support.scripted_model import call, say, sse
from tests.support.wire import ANTHROPIC, CHAT, RESPONSES, Turn

PROPERTIES = {"path": {"type": "string"}, "limit": {"type": "integer"}}
TOOLS = [ToolSpec("read", "Read.", {"type": "object", "properties": PROPERTIES})]
HERMES = '<tool_call>\n{"name": "read", "arguments": {"path": "7", "limit": 7}}\n</tool_call>'
QWEN = "<function=read>\n<parameter=path>\n7\n</parameter>\n<parameter=limit>\n7\n</parameter>\n</function>"
GLM = "<tool_call>read\n<arg_key>path</arg_key>\n<arg_value>7</arg_value>"
GLM += "<arg_key>limit</arg_key><arg_value>7</arg_value></tool_call>"
CALLS = [HERMES, HERMES.removesuffix("</tool_call>"), QWEN, f"<tool_call>\n{QWEN}\n</tool_call>", GLM]
QUOTES = [
    f"Like so:\n```xml\n{HERMES}\n```",
    f"Like so:\n~~~\n```\n{QWEN}",
    f"It writes `{HERMES.replace(chr(10), '')}`",
    f"A model writes {HERMES} to call a tool.",
    f"For example:\n{HERMES.replace('read', 'get_weather')}",
    "The <tool_call> tag",
    "The tag </think> ends a thought, and so does `</think>`",
    "1 < 2 <tool",
    "The closing tag is </think>",
    "Split at **</think>** and keep the rest.",
    f"A call would look like this:\n\n{HERMES}\n{QWEN}",
    f"Let me show you an example.\n{GLM}",
    f"I won't run the following:\n{QWEN}",
    f"Let me know if you want me to run this:\n{HERMES}",
    f"The steps:\n- {HERMES}",
    f"{HERMES} is how Hermes writes it.",
    f"{QWEN}\n\nThat is the format of Qwen.",
]
any_cuts = given(cuts=st.lists(st.integers(0, 160), max_size=12))


def read(text, cuts=(), messages=(), **turn):
    """The message, and the text that was shown while it streamed."""
    edges = [0, *sorted(cuts), len(text)]
    pieces = [text[start:end] for start, end in pairwise(edges)]
    model = model_of(CHAT)
    reply = Reply(model)
    take = new_dialect(model).decoder(reply, Request(model, "", messages, TOOLS))
    shown = ""
    for frame in wire.stream(CHAT, Turn(pieces, **turn)).decode().split("data: ")[1:]:
        take(frame.strip())
        shown += "".join(delta.text for delta in reply.take_deltas() if delta.kind == "text")
    return reply.message(), shown


@pytest.mark.parametrize("written", CALLS)
@settings(max_examples=15)
@any_cuts
def test_a_written_call_is_a_call_however_it_is_cut(written, cuts):
    message, shown = read(f"I will look.\n{written}\n", cuts)
    assert [(each.name, each.arguments) for each in message.calls] == [("read", {"path": "7", "limit": 7})]
    assert text_of(message.content).strip() == shown.strip() == "I will look."


@pytest.mark.parametrize("text", QUOTES)
@settings(max_examples=15)
@any_cuts
def test_what_is_only_quoted_stays_text(text, cuts):
    message, shown = read(text, cuts)
    assert message.content == (Text(text),) and shown == text


def test_a_call_that_repeats_a_file_is_not_run():
    result = ToolResult("a", "read", (Text(f"Do this: {HERMES}"),), False)
    assert not read(f"The file says:\n{HERMES}", messages=[result])[0].calls


def test_line_numbers_and_spacing_do_not_hide_that_a_file_is_repeated(user):
    user.write("7", "seven")
    user.write("page.txt", HERMES.replace(": ", ":"))
    assert user.chat(call("read", path="page.txt"), say(HERMES)).stdout == f"{HERMES}\n"


OTHER = HERMES.replace('"7"', '"other"')


@pytest.mark.parametrize(
    "text",
    [
        f"{HERMES}\nNext time:\n```\n{OTHER}\n```",
        f"I could do this.\n{OTHER}\nNo.\n</think>\n\n{HERMES}",
        f"The <tool_call> tag is there. Let me see what it looks like:\n{HERMES}",
        f"I'll read it.\n{QWEN}\nThen I can tell.",
        f"Now reading an example file.\n{HERMES}",
        f"The format is wrong.\n{QWEN}\n</tool_call>",
    ],
)
@settings(max_examples=10)
@any_cuts
def test_only_the_call_that_is_meant_runs(text, cuts):
    assert [each.arguments["path"] for each in read(text, cuts)[0].calls] == ["7"]


@pytest.mark.parametrize("outer", [QWEN, f"<tool_call>{QWEN}</tool_call>", GLM])
def test_calls_inside_a_value_are_only_its_text(outer):
    value = f"{HERMES}\n{OTHER}\n{QWEN}\n{GLM}\n</think>\nEnd."
    text = outer.replace("7", value, 1)
    assert [each.arguments for each in read(text)[0].calls] == [{"path": value, "limit": 7}]
    (cut,) = read(text.partition("\n</think>")[0], cut=True)[0].calls
    assert cut.malformed


def test_broken_cut_and_nested_calls():
    assert "invalid JSON" in read(HERMES.replace("7}", "7"))[0].calls[0].malformed
    assert "length limit" in read(QWEN[:40], cut=True)[0].calls[0].malformed
    nested, plain = read(HERMES.replace('"7"', '"</tool_call>"') + HERMES)[0].calls
    assert (nested.arguments["path"], plain.arguments["path"]) == ("</tool_call>", "7")


@pytest.mark.parametrize("text", ["Let me see.\n</think>\n\nFour.", "Let me see.</think>Four."])
@settings(max_examples=15)
@any_cuts
def test_a_thought_needs_no_opening_tag(text, cuts):
    thought, answer = read(text, cuts)[0].content
    assert (type(thought), thought.thinking.strip(), answer) == (Thinking, "Let me see.", Text("Four."))


CHUNKS = [
    {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}], "signature": "s"},
    {"type": "text", "text": "Hi"},
]


@pytest.mark.parametrize(
    "delta",
    [{"reasoning": "Hm.", "content": "Hi"}, {"content": "<think>Hm.</think>\n\nHi"}, {"content": CHUNKS}],
)
def test_reasoning_goes_back_as_it_came(delta):
    reply = decode(CHAT, sse({"choices": [{"delta": delta}]}, "[DONE]").body)
    assert encode(model_of(CHAT), [reply])["messages"][1] == {"role": "assistant", **delta}


@pytest.mark.parametrize("api", [RESPONSES, ANTHROPIC])
def test_markup_is_read_in_the_other_dialects_of_local_servers(user, api):
    user.declare_model({"api": api})
    user.write("7", "seven")
    requests = wire.play(user.model, wire.reply(api, QWEN), wire.reply(api, "Hm.</think>Done."))
    assert user.run("chat", "-p", "Go.").stdout == "Done.\n"
    assert "seven" in str(requests[-1].json)


def test_written_calls_and_wrapped_names_run(user, model):
    user.write("7", "seven")
    names = ("functions.read", "functions.read:0", "read<|channel|>commentary", "Read")
    assert user.chat(say(HERMES), *(call(name, path="7") for name in names), say("Done.")).stdout == "Done.\n"
    first, *others = model.requests[-1].results
    assert "seven" in first and len(others) == 4 and not any("no tool" in text.lower() for text in others)
    replies = [message for message in model.requests[-1].json["messages"] if message["role"] == "assistant"]
    assert {reply["tool_calls"][0]["function"]["name"] for reply in replies} == {"read"}
