import json

import pytest

from tests.support.scripted_model import call, say
from tests.support.user import eventually, is_running

SCHEMA = {"type": "object", "properties": {"bugs": {"type": "integer"}}, "required": ["bugs"]}


def shaped(user, *script, schema=SCHEMA, flags=(), **options):
    user.write("schema.json", schema if isinstance(schema, bytes) else json.dumps(schema))
    return user.chat(*script, flags=["--output-schema", "schema.json", *flags], **options)


def test_an_answer_is_corrected_until_it_fits_and_only_that_is_printed(user):
    done = shaped(user, say("Two."), say('{"bugs": "2"}'), say('Here:\n```json\n{"bugs": 2}\n```'))
    assert done.stdout == '{"bugs":2}\n'
    assert "not JSON" in user.model.requests[1].text and "$.bugs" in user.model.requests[2].text


def test_an_answer_that_never_fits_prints_nothing(user):
    done = shaped(user, *[say("{}")] * 9, code=1)
    assert done.stdout == "" and "'bugs' is a required property" in done.stderr
    assert len(user.model.requests) == 4


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_schema_as_windows_saves_it_and_the_answer_among_events(user, encoding):
    schema = json.dumps(SCHEMA, indent=1).replace("\n", "\r\n").encode(encoding)
    done = shaped(user, say('{"bugs": 0}'), schema=schema, flags=["--json"])
    assert json.loads(done.stdout.splitlines()[-1]) == {"type": "answer", "data": {"bugs": 0}}


@pytest.mark.parametrize(
    ("schema", "message"),
    [(b"{", "not valid JSON"), ([], "must hold"), ({"type": "thing"}, "not valid at $.type")],
)
def test_a_bad_schema_costs_no_request(user, schema, message):
    assert message in shaped(user, schema=schema, code=1).stderr
    assert user.model.requests == []


def test_a_schemas_reference_is_never_fetched(user, model):
    assert "is not in it" in shaped(user, say("{}"), schema={"$ref": f"{model.url}/models"}, code=1).stderr


def test_only_the_named_tools_are_offered_or_run(user):
    flags = ["--tools", "Read, ast_grep", "--append-system-prompt", "Speak Latin."]
    user.chat(call("bash", command="touch a"), say("Non."), flags=flags)
    request = user.model.requests[-1]
    assert request.tool_names == ["read", "ast_grep"] and "no tool `bash`" in request.results[0]
    assert request.json["messages"][0]["content"].endswith("Speak Latin.")
    assert "Did you mean grep?" in user.chat(flags=["--tools", "gerp"], code=1).stderr
    user.chat(flags=["--tools", ""])
    assert "tools" not in user.model.asides[0].json


def test_an_added_folder_is_like_the_project(user):
    library = user.write(user.root / "library/a.txt", "one\n").parent
    calls = [call("read", path="../library/a.txt"), call("write", path="../library/b.txt", content="two")]
    calls += [
        call("bash", command="echo three > ../library/c.txt"),
        call("write", path="../library/.git/config", content=""),
    ]
    user.chat(*calls, say("Done."), flags=["--add-dir", "../library"])
    assert sorted(path.name for path in library.iterdir()) == ["a.txt", "b.txt", "c.txt"]
    assert str(library) in user.model.requests[0].text


def test_the_time_limit_stops_a_command_and_the_session_goes_on(user):
    flags = ["--max-time", "5s", "--approval-mode", "yolo"]
    done = user.chat(call("bash", command="echo $$ > pid; sleep 600"), flags=flags, code=1)
    assert "--max-time 5 s" in done.stderr
    eventually(lambda: not is_running((user.project / "pid").read_text().strip()))
    user.chat(say("Back."), flags=["-c"])
    assert "time limit" in user.model.requests[0].results[0]
    assert "not a time" in user.run("chat", "--max-time", "nan", "-p", "x", code=2).stderr
