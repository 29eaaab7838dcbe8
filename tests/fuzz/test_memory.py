"""Imports, queries, a summarising model's replies and Hindsight's answers."""

import json
import sqlite3
from datetime import date, datetime

from hypothesis import example
from hypothesis import strategies as st

from omp.base.checkout import address
from omp.features.memory import intake, slash
from omp.features.memory.local import dates, replies, terms
from omp.features.memory.transcript import without_echoes
from tests.fuzz.inputs import ODD_VALUES, fuzz, may_refuse, mutated, texts

ITEM = {"text": "A fact", "source": "notes", "timestamp": "2026-03-01T14:30", "kind": "fact"}
TIMES = ["0001-01-01", "0001-01-02T00:00+23:00", "9999-12-31T23:59:59", "2026-W01", "20260301", "1969-12-31"]
NOTES = {
    "rollout_summary": "Did",
    "raw_memory": ["A", {"b": "c"}],
    "memory_summary": "S",
    "memory_md": {"T": "x"},
}
NOTES["skills"] = [{"name": "n", "description": "d", "content": "c"}]
QUERIES = texts(*'"*^:-.()+_', "NEAR", " OR ", "camelCase", "a.py", "漢字", "ﬁ", "\u0301", "what's")


@fuzz(mutated([ITEM, ITEM], values=ODD_VALUES + TIMES))
def test_an_import_takes_every_item_or_none(records):
    with may_refuse():
        items = intake.parse_import("\r\n".join(map(json.dumps, records)), "a.jsonl")
        assert len({item.id for item in items}) == len(records) or isinstance(records[0], list)
        for item in items:
            assert item.text.strip() and item.origin and datetime.fromisoformat(item.timestamp).timestamp()


@fuzz(QUERIES)
def test_any_query_is_valid_and_finds_its_own_text(query):
    index = sqlite3.connect(":memory:")
    index.execute("CREATE VIRTUAL TABLE words USING fts5 (text, tokenize = 'porter unicode61')")
    index.execute("INSERT INTO words VALUES (?)", [terms.searchable(query.replace("\0", " "))])
    wanted = [each for term in terms.query_terms(query) for each in (term.exact, term.loose) if each]
    found = [index.execute("SELECT 1 FROM words(?)", [each]).fetchone() for each in wanted]
    index.close()
    assert any(found) or not wanted or not query.isascii()


@fuzz(
    st.dates(date(1971, 1, 1), date(2098, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%Y-%m", "%d %B %Y", "%b %d, %Y", "in %B %Y", "in %Y", "on %d %B", "in %B"]),
)
@example(date(2024, 2, 29), "on %d %B")
def test_a_day_lies_in_the_period_that_names_it(day, spelling):
    noon = datetime(day.year, day.month, day.day, 12).timestamp()
    periods = dates.periods_in(f"What broke {day:{spelling}}?", date(day.year + 1, 6, 1))
    assert any(period.closeness(noon) == 1 for period in periods)


@fuzz(
    texts(
        "last ", "999 ", "31 ", "0 ", "years ", "days ", "ago ", "june ", "2026", "-13", "-00", "on monday "
    )
)
def test_any_period_has_a_length(query):
    assert all(period.start < period.end for period in dates.periods_in(query, date(2026, 3, 1)))


@fuzz(mutated(NOTES), texts("```json\n", "Here: ", "{", "}", '"', "\\", odd=[]), st.integers(0, 2))
def test_prose_around_a_models_notes_changes_nothing(notes, prose, indent):
    for read in (replies.extraction, replies.consolidation):
        with may_refuse():
            plain = read(json.dumps(notes), "")
            assert read(f"{prose}.\n{json.dumps(notes, indent=indent)}\n{prose}", "") == plain


@fuzz(texts("a", " ", "<memories>", "</memories>", "<"), st.sampled_from([str.upper, str.lower]))
def test_a_recalled_memory_is_never_kept_again(around, case):
    assert (
        "quokka"
        not in without_echoes(
            f"{around} {case('The Quokka is live')} {around}", ["The Quokka is live."]
        ).lower()
    )


@fuzz(
    texts("a", " ", "--limit", "-y", "'", odd=["é"]).map("a {} a".format),
    st.lists(st.sampled_from(["--json", "--global", "--limit 5", "--limit=5"]), max_size=3),
)
def test_options_around_free_text_leave_it_whole(text, options):
    found, operand = slash._split_options(" ".join([*options[:1], text, *options[1:]]))
    assert operand == text and found.keys() == {option.rstrip("=5 ") for option in options}


@fuzz(
    st.sampled_from(
        ["git@{}:{}", "ssh://git@{}:22/{}", "https://{}/{}/", "https://bob:p@ss@{}/{}", "{}:/{}"]
    ),
    texts("team", "/x", "-", ".js", "A", odd=[]).map("a{}".format),
    st.sampled_from(["", ".git"]),
)
def test_every_spelling_of_a_remote_is_one_project(spelling, name, suffix):
    assert address(spelling.format("example.com", name + suffix), None) == f"example.com/{name}".lower()
