"""Text that is searched, masked, drawn or taken apart."""

import re
from fnmatch import fnmatchcase

import pyte
import pytest
from hypothesis import example
from hypothesis import strategies as st

from omp.agent import diagrams
from omp.base import secrets
from omp.base.project import Project
from omp.base.text import one_line, printable, strip_colours
from omp.features.advisor.screening import objection
from omp.features.mcp.catalog import PromptInfo
from omp.features.mcp.prompts import arguments_for
from omp.features.web.download import parse_url, site_of
from omp.features.web.readable import to_markdown
from omp.frontends.render.markdown import MarkdownStream
from omp.frontends.render.style import BOLD, paint, width_of, wrap
from omp.llm.messages import AssistantMessage, Text, ToolCall, Usage, UserMessage
from omp.workspace.search import globs
from omp.workspace.sources import frontmatter, guidance
from tests.fuzz.inputs import fuzz, may_refuse, texts

KEYS = ["sk-" + "a1" * 12, "ghp_" + "a1" * 18, "AKIA" + "A1" * 8, "eyJabcdefgh.eyJabcdefgh.abcdefgh"]
ESCAPES = texts(
    "\x1b", "[", "]", "0;", "31", "m", "K", "H", "\x07", "\x9b", "\r", "\b", "\ud83d", "\u202e", "a"
)
TAGS = ["p", "b", "ul", "ol", "li", "table", "tr", "td", "pre", "code", "h1", "blockquote", "dl", "dd", "a"]
MARKUP = [f"<{slash}{tag}>" for tag in TAGS for slash in ("", "/")]
MARKUP += ['<a href="http://[">', "<a href=../x title=t>", "<img src>", '<base href="//[">', "<ol start=-1>"]
segments = st.lists(st.sampled_from(["a", "b", "*", "?", "[ab]", "[!a]"]), min_size=1, max_size=3).map(
    "".join
)
names = st.text("abc", min_size=1, max_size=3)


def fits(parts, path):
    if not parts:
        return not path
    if parts[0] == "**":
        return any(fits(parts[1:], path[skip:]) for skip in range(len(path) + 1)) if parts[1:] else bool(path)
    return bool(path) and fnmatchcase(path[0], parts[0]) and fits(parts[1:], path[1:])


@fuzz(
    st.lists(segments.filter(lambda segment: "**" not in segment) | st.just("**"), min_size=1, max_size=4),
    st.lists(names, min_size=1, max_size=4),
)
def test_a_glob_agrees_with_fnmatch_on_each_segment(parts, path):
    expected = fits(parts if len(parts) > 1 else ["**", *parts], path)
    assert bool(globs.matcher("/".join(parts))("/".join(path))) == expected


@fuzz(texts(*"*?[]{},!^-\\/.az", "**", "[:alpha:]"))
@example("[+--]")
@pytest.mark.filterwarnings("error::FutureWarning")
def test_any_glob_is_read_or_refused(pattern):
    with may_refuse():
        assert (
            bool(globs.matcher(pattern)("a/z")) != bool(globs.matcher("!" + pattern)("a/z"))
            or pattern[0] == "!"
        )
        assert not any("{" in each for each in globs.portable(pattern))


@fuzz(
    st.lists(st.sampled_from(["a", "b c", "*.{c,h}", "tool:edit(a, b)"])), st.sampled_from([",", " , ", ",,"])
)
def test_a_list_in_one_line_gives_its_items_back(items, comma):
    assert frontmatter.as_list(comma.join(items)) == items


@fuzz(ESCAPES)
def test_a_terminal_obeys_nothing_in_printable_text(text):
    line = one_line(strip_colours(text), 60)
    screen = pyte.Screen(200, 2)
    pyte.Stream(screen).feed(f"<{line}>")
    assert screen.display[0].rstrip() == f"<{line}>"
    assert printable(printable(text)) == printable(text) == printable(text).encode().decode()


@fuzz(st.lists(st.sampled_from([*KEYS, "word", "sk-", "eyJ", secrets.MASK])), st.sampled_from(' \n"=,/'))
def test_each_key_is_masked_and_nothing_else(words, gap):
    expected = gap.join(secrets.MASK if word in KEYS else word for word in words)
    assert secrets.mask(gap.join(words)) == expected == secrets.mask(expected)


@fuzz(st.lists(texts("a", "word", "漢", "é", odd=[], size=6).filter(bool), min_size=1), st.integers(4, 30))
def test_wrapping_keeps_every_character_within_the_width(words, width):
    rows = wrap(paint(" ".join(words), BOLD), width, hard=True)
    assert max(map(width_of, rows)) <= width
    assert strip_colours("".join(rows)).replace(" ", "") == "".join(words)


@fuzz(
    texts("Q", "Q", *"|`*_#>-\n\\", "```", "~~~", "|-|\n", "1. ", "  ", odd=[], size=25), st.integers(8, 60)
)
def test_drawing_markdown_loses_no_letter(text, width):
    stream = MarkdownStream(lambda: width)
    assert "".join(stream.feed(text) + stream.finish()).count("Q") == text.count("Q")


@fuzz(
    st.sampled_from(
        ["graph LR", "flowchart TD", "sequenceDiagram", "classDiagram", "pie", "gantt", "erDiagram"]
    ),
    texts(
        "A",
        "B",
        "-->",
        "->>",
        "[",
        "]",
        "|",
        ":",
        '"',
        "\n",
        "subgraph ",
        "end",
        "0",
        "{",
        "}",
        odd=["é", " "],
    ),
)
def test_a_diagram_fits_or_is_refused(kind, body):
    with may_refuse():
        assert max(map(width_of, diagrams.draw(f"{kind}\n{body}", 60).split("\n"))) <= 60


@fuzz(
    st.lists(st.sampled_from([*MARKUP, *["Q", " Q&amp;"] * 8]), max_size=25),
    st.sampled_from(["", "utf8", "no"]),
)
def test_html_loses_no_letter(pieces, charset):
    page = "".join(pieces)
    assert to_markdown(page.encode(), "http://127.0.0.1/", charset).count("Q") == page.count("Q")


@fuzz(texts("http://", "a", ".", ":", "80", "@", "/", "[", "]", "::1", "%", "\\", "#", "xn--"))
def test_the_host_that_is_approved_is_plain_ascii(text):
    with may_refuse():
        url = parse_url(text)
        assert (
            re.fullmatch(r"[!-~]+", site_of(url))
            and site_of(parse_url(str(url))).lower() == site_of(url).lower()
        )


@fuzz(
    st.lists(texts("a", " ", "=", "'", odd=["é"], size=4).filter(bool), min_size=2, max_size=2), st.booleans()
)
def test_quoted_arguments_of_a_prompt_arrive_as_they_were(values, named):
    expected = dict(zip("xy", values, strict=True))
    line = " ".join(f"{name}=" * named + f'"{value}"' for name, value in expected.items())
    assert arguments_for(PromptInfo("p", "", {"x": True, "y": False}), line) == expected


@fuzz(text=texts("@", " @", "a.md", "AGENTS.md", "../", "out.md", ".env", "~", "`", "```", "."))
@example(text="@../out.md @.env @a.md")
def test_instructions_import_nothing_secret_or_from_outside(tmp_path, text):
    (root := tmp_path.resolve() / "app").mkdir(exist_ok=True)
    for name, content in {
        "../out.md": "HIDDEN",
        ".env": "HIDDEN",
        "a.md": "@AGENTS.md",
        "AGENTS.md": text,
    }.items():
        (root / name).write_text(content)
    found = guidance.sections(Project(root, root), root, ("AGENTS.md",), lambda warning: None)
    assert "HIDDEN" not in "".join(found) and len(found) <= 2


@fuzz(
    texts("a", "rm", " ", "-", "`", "\n"), st.sampled_from(["rm -rf /", "git  reset --hard", "DROP TABLE a"])
)
def test_a_destructive_note_passes_only_if_the_work_names_the_step(around, step):
    call = ToolCall("1", "advise", {"note": f"{around} {step} {around}"})
    reply = AssistantMessage((call,), "", "", "", Usage(), "toolUse")
    assert objection([UserMessage((Text("Go."),)), reply], {"advise"})
    assert not objection([UserMessage((Text(call.arguments["note"]),)), reply], {"advise"})
