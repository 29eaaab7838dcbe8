"""Correcting and forgetting."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omp.features.memory.item import Item
from omp.features.memory.superseding import superseded
from omp.features.memory.traces import Traces, statement_traces
from tests.support.scripted_model import call


def retained(user, *arguments):
    return user.run("memory", "retain", *arguments).stdout.split()[1].rstrip(".")


def test_the_user_edits_a_fact_and_a_rule(user, backend, recall):
    user.run("memory", "edit", retained(user, "Deploys go through Argo"), "Deploys go through Flux")
    assert recall("deploys") == ["Deploys go through Flux"]
    editor = user.write(user.root / "editor", "#!/bin/sh\necho 'Indent with spaces' > \"$1\"\n")
    editor.chmod(0o755)
    user.run("memory", "edit", retained(user, "--rule", "Indent with tabs"), env={"EDITOR": str(editor)})
    [rule] = json.loads(user.run("memory", "list", "--rules", "--json").stdout)
    assert rule["text"] == "Indent with spaces"


def test_the_model_sees_ids_and_replaces_and_forgets(user, backend, recall):
    for text in ("The queue is Celery", "The cache is Redis"):
        retained(user, text)
    cache, queue = (item["id"] for item in json.loads(user.run("memory", "list", "--json").stdout))
    script = (
        call("recall", query="queue"),
        call("retain", text="The queue is Dramatiq", replaces=queue),
        call("forget", id=cache),
    )
    assert user.use_tools(*script)[1:][1] == "Forgotten." and queue in user.model.requests[1].text
    user.run("memory", "sync", code=None)
    assert recall("queue cache") == ["The queue is Dramatiq"]


def test_a_plain_retain_overrules_and_can_be_taken_back(user, backend, recall):
    retained(user, "Staging runs on port 8443")
    retained(user, "Staging moved to 9000")
    assert recall("staging") == ["Staging moved to 9000"]
    retained(user, "Staging runs on port 8443")
    assert "Staging runs on port 8443" in recall("staging")


@pytest.mark.parametrize(
    ("old", "new", "overrules"),
    [
        ("Staging runs on port 8443.", "Staging runs on port 9000", True),
        ("The API timeout is 30 seconds", "API timeout changed from 30 to 60 seconds", True),
        ("CI uses Python 3.11", "CI now runs on Python 3.13", True),
        ("Deploys go through Argo", "Deploys now go through Flux", True),
        ("The queue is Celery", "The queue is now Dramatiq", True),
        ("The docs live in docs/api", "The docs have moved to site/reference", True),
        ("We use npm", "We switched from npm to pnpm", True),
        ("The retry limit is 3", "The retry limit is now 5", True),
        ("Publishing to npm needs a token", "We switched from npm to pnpm", False),
        ("Staging uses Postgres", "Staging moved to Frankfurt", False),
        ("The queue is durable", "The queue is now Dramatiq", False),
        ("Staging is on 9000", "Staging moved to 9000", False),
        ("Production runs on port 8443", "Staging moved to 9000", False),
        ("Staging has 16 cores", "Staging moved to 9000", False),
        ("Staging was set up in 2024", "Staging moved to 9000", False),
        ("The proxy for staging is on 8443", "Staging moved to 9000", False),
        ("Ticket 100 is closed", "Ticket 101 is closed", False),
        ("Worker 1 listens on 8001", "Worker 2 listens on 8002", False),
        ("Fact 100", "Fact 101", False),
    ],
)
def test_what_plainly_overrules(old, new, overrules):
    assert bool(superseded(new, [Item(old, "", "")])) == overrules


@pytest.mark.parametrize(
    ("forgotten", "said", "goes"),
    [
        ("Staging runs on port 8443", "we put STAGING on 8443", True),
        ("Deploys go through Argo", "- Use Argo for deploys", True),
        ("数据库迁移在周五", "记住数据库迁移在周五", True),
        ("Staging runs on port 8443", "Staging runs behind nginx", False),
        ("Alice owns billing", "Alice owns search", False),
        ("Yes.", "Yes, ship it", False),
    ],
)
def test_a_forgotten_statement_is_known_again(forgotten, said, goes):
    rest = Traces(statement_traces(forgotten)).redact(f"First. {said}")
    assert rest == ("First." if goes else f"First. {said}")


@given(st.text(), st.text())
def test_redacting_removes_the_text_and_adds_nothing(forgotten, other):
    traces = Traces(statement_traces(forgotten))
    assert not any(map(str.isalnum, traces.redact(forgotten)))
    remaining = iter(other)
    assert all(character in remaining for character in traces.redact(other))


WORDS = st.lists(
    st.sampled_from(
        [
            "Staging",
            "is",
            "now",
            "moved",
            "to",
            "from",
            "on",
            "8443",
            "9000",
            "`a",
            "b`",
            "Argo",
            "3.1",
            ".",
            "not",
        ]
    )
).map(" ".join)


@given(WORDS, WORDS)
def test_no_fact_overrules_itself_whatever_else_is_known(fact, other):
    assert fact not in [old.text for old in superseded(fact, [Item(other, "", ""), Item(fact, "", "")])]
