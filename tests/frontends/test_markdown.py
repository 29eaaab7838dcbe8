from hypothesis import given
from hypothesis import strategies as st

from omp.base.text import strip_colours
from omp.frontends.render.code import Highlighter
from omp.frontends.render.markdown import MarkdownStream


def styled(*deltas, width=40):
    stream = MarkdownStream(lambda: width)
    return [row for delta in deltas for row in stream.feed(delta)] + stream.finish()


def plain(text, **options):
    return [strip_colours(row) for row in styled(text, **options)]


def test_lists_wrap_under_their_text_and_code_does_not_wrap():
    assert plain("- one two three four", width=12) == ["• one two", "  three four"]
    assert plain("```\n- one *two* three four\n```", width=12)[1] == "- one *two* three four"


def test_names_and_arithmetic_are_not_emphasis():
    assert plain("__init__ of a_b_c is 2 * 3 * 4") == ["__init__ of a_b_c is 2 * 3 * 4"]


def test_a_table_is_aligned_and_fits():
    assert plain("|a|long|\n|-|-|\n|`ccc`|d|") == ["a   │ long", "────┼─────", "ccc │ d"]
    assert max(map(len, plain(f"|a|b|\n|-|-|\n|{'word ' * 20}|{'more ' * 20}|"))) <= 40


def test_a_table_keeps_its_shape_around_bars_in_code_and_long_words():
    assert plain("|`a|b`|c\\|d|") == ["a|b │ c|d"]
    assert plain(f"|{'x' * 15}|y|", width=14) == ["xxxxxxxxxx │ y", "xxxxx      │"]


def test_text_without_spaces_wraps_by_columns_but_an_address_stays_whole():
    assert plain("- 日本語の文章です", width=12) == ["• 日本語の文", "  章です"]
    assert plain("[https://example.com/a](https://example.com/a)", width=12) == ["https://example.com/a"]


def test_each_row_carries_its_own_style():
    assert styled("> **one two**", width=6)[1] == "\x1b[2m│ \x1b[0m\x1b[1mtwo\x1b[0m"


def test_a_string_keeps_its_colour_across_lines():
    rows = styled('```python\nx = """\nreturn\n"""\nreturn\n```')
    assert (rows[2], rows[4]) == ("\x1b[32mreturn\x1b[0m", "\x1b[35mreturn\x1b[0m")


def test_mermaid_is_drawn_to_fit_or_shown_as_code():
    rows = plain("```mermaid\ngraph LR\n alpha --> beta --> gamma --> delta --> epsilon\n```", width=30)
    assert "▼" in "".join(rows) and max(map(len, rows)) <= 30
    for source in ("```mermaid\nnot a diagram\n```", "```mermaid\ngraph LR"):
        assert plain(source) == source.split("\n")


PIECES = [*'\n\n |-*`[\x1b\r界"', "word", "```", "py", "](x)", "# ", "> "]


@given(st.lists(st.sampled_from(PIECES), max_size=40))
def test_the_result_is_inert_and_does_not_depend_on_the_deltas(pieces):
    text = "".join(pieces)
    assert styled(*text) == styled(text)
    assert all(row.isprintable() for row in plain(text))


def test_columns_align_as_their_rule_says():
    assert plain("|left|centre|right|\n|:-|:-:|-:|\n|a|bb|1|")[2] == "a    │   bb   │     1"


def test_a_long_open_string_is_not_lexed_again_for_each_line():
    highlighter = Highlighter("python")
    rows = [highlighter.line(line) for line in ['x = """', *["it's text"] * 50, "\"\"\" + '''", "if"]]
    assert len(highlighter._carried) == 2 and rows[-1] == "\x1b[32mif\x1b[0m"
    assert highlighter.line("''' if").endswith("\x1b[35mif\x1b[0m")
