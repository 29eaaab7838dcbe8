import pytest
from hypothesis import given
from hypothesis import strategies as st

from omp.base.errors import OmpError
from omp.workspace.sources.frontmatter import as_list, split


@pytest.mark.parametrize(
    ("text", "fields", "body"),
    [
        ("Body\n---\nmore", {}, "Body\n---\nmore"),
        ("---\n---\nBody", {}, "Body"),
        ("\n--- \na: [x, y]\n---\t\nBody\n---\nmore", {"a": ["x", "y"]}, "Body\n---\nmore"),
        (
            "---\na: *.py\nb: Use when: it's due\nc: [x] [y]\n---",
            {"a": "*.py", "b": "Use when: it's due", "c": "[x] [y]"},
            "",
        ),
    ],
)
def test_split(text, fields, body):
    assert split(text, "f.md") == (fields, body)


def test_an_error_names_the_line_of_the_file():
    with pytest.raises(OmpError, match=r"f\.md:4"):
        split("\n---\na: 1\nb: [open\n---\nBody", "f.md")


@given(st.text("-:[]{}*&!|>'\" \nab"))
def test_any_header_is_read_or_refused_in_words(header):
    try:
        assert isinstance(split(f"---\n{header}\n---\n", "f.md")[0], dict)
    except OmpError as error:
        assert str(error).startswith("f.md")


def test_commas_inside_brackets_separate_nothing():
    assert as_list("a, *.{c,h},tool:edit(x,y), ") == ["a", "*.{c,h}", "tool:edit(x,y)"]


def test_a_flaw_in_how_another_agent_shows_the_file_costs_nothing():
    header, _ = split(
        "---\nname: a\ncolor: cyan\ndescription: Tests.\nmodel: x\ncolor: green\n---\nHi", "a.md"
    )
    assert header == {"name": "a", "description": "Tests.", "model": "x"}
