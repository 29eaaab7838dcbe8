import json
from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omp.base.scope import Scope
from omp.features.memory import intake
from omp.features.memory.local.dates import periods_in
from omp.features.memory.local.search import Search
from omp.features.memory.local.store import open_store
from omp.features.memory.transcript import split

MEMORIES = [
    ("2026-01-05", "", "parse_config reads the YAML file"),
    ("2026-01-06", "", "The config is hard to parse by eye"),
    ("2026-01-05", "", "HTTPServerPool keeps four sockets"),
    ("2026-01-05", "", "Routes are in src/api/routes.py"),
    ("2026-01-06", "", "The api has routes for each py file in src"),
    ("2026-01-05", "", "データベースの移行は金曜日に行う"),
    ("2026-01-05", "", "我们用缓存加速查询"),
    ("2026-01-05", "", "배포는 금요일에 합니다"),
    ("2026-01-05", "", "Le café est réservé"),
    ("2026-01-05", "", "Authentication goes through the gateway"),
    ("2026-01-05", "", "Dana wrote the importer"),
    ("2026-01-05", "", "The staging port is 8080"),
    ("2026-02-05", "", "After the move, staging listens on port 9090 behind the proxy"),
    ("2026-03-05", "", "The production port is 443"),
    ("2026-02-11", "", "Released version 1.4"),
    ("2026-05-20", "", "Released version 1.5"),
    ("2026-06-01", "chat", "Which queue library did you settle on?"),
    ("2026-06-01", "other", "Lunch is at noon."),
    ("2026-06-01", "chat", "Dramatiq, in the end."),
]


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    records = [{"timestamp": day, "source": source, "text": text} for day, source, text in MEMORIES]
    with Scope().entered(), open_store(tmp_path_factory.mktemp("memory"), "project") as store:
        with store.transaction():
            store.add(intake.parse_import(json.dumps(records), "test"))
        yield lambda query: Search([store], query).best(10)


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("parseConfig", "parse_config"),
        ("http_server_pool", "HTTPServerPool"),
        ("httpserverpool", "HTTPServerPool"),
        ("api/routes.py", "src/api/routes.py"),
        ("移行はいつ", "データベース"),
        ("缓存", "我们"),
        ("배포", "배포는"),
        ("CAFE", "café"),
        ("auth", "Authentication"),
        ("who writes things", "Dana"),
        ("what is the staging port?", "9090"),
        ("staging port in January 2026", "8080"),
        ("what was released on 11 Feb 2026", "1.4"),
        ("which version was released", "1.5"),
        ("what happened on 2026-05-20", "1.5"),
    ],
)
def test_the_best_match(search, query, best):
    assert best in search(query)[0].text


def test_an_answer_is_found_by_its_question(search):
    assert {item.text for item in search("queue library")} == {MEMORIES[-3][2], MEMORIES[-1][2]}


def test_unrelated_words_find_nothing(search):
    assert search("what is the weather on Neptune") == []


@given(
    st.text()
    | st.lists(st.sampled_from([*"\"*^:-(){}+,'", "NEAR", "OR", "port", "31 june", "0000-99"])).map(" ".join)
)
def test_any_query_gives_falling_scores(search, query):
    scores = [item.score for item in search(query)]
    assert scores == sorted(scores, reverse=True)


@pytest.mark.parametrize(
    ("query", "first", "after"),
    [
        ("yesterday", "2026-03-10", "2026-03-11"),
        ("last week", "2026-03-02", "2026-03-09"),
        ("last month", "2026-02-01", "2026-03-01"),
        ("3 days ago", "2026-03-08", "2026-03-09"),
        ("on Monday", "2026-03-09", "2026-03-10"),
        ("December 2025", "2025-12-01", "2026-01-01"),
        ("May 3rd, 2024", "2024-05-03", "2024-05-04"),
        ("in 2024", "2024-01-01", "2025-01-01"),
    ],
)
def test_dates_in_queries(query, first, after):
    [period] = periods_in(query, date(2026, 3, 11))
    assert [str(datetime.fromtimestamp(edge).date()) for edge in (period.start, period.end)] == [first, after]


def test_ordinary_words_are_no_dates():
    assert periods_in("this may march on port 2024", date(2026, 3, 11)) == []


@given(st.text("ab .\n"), st.integers(2, 20))
def test_splitting_loses_only_white_space(text, size):
    pieces = list(split(text, size))
    assert all(0 < len(piece) <= size for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())
