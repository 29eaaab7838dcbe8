"""What must hold for any file and any change."""

import codecs
import re
from fnmatch import fnmatchcase

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from omp.features.files.hashline import LineEdit, applied
from omp.features.files.replace import rewritten, splices
from omp.workspace.editing import diffs
from omp.workspace.editing.document import Document
from omp.workspace.search import globs

quick = settings(max_examples=30)
PIECES = [b"a", b"b", b" ", b"\n", b"\r\n", b"\xe9", "😀".encode(), "\u2028".encode(), b"\x0c", b"\r "]
bodies = st.lists(st.sampled_from(PIECES), max_size=30).map(b"".join)
files = st.tuples(st.sampled_from([b"", codecs.BOM_UTF8]), bodies).map(b"".join)
texts = st.text("ab \né", max_size=10)
words = st.lists(st.sampled_from(["a", "b", "c", ""]), max_size=8)


@quick
@given(files, texts, st.data())
def test_an_edit_keeps_every_other_byte(before, new, data):
    document = Document(before)
    start = data.draw(st.integers(0, len(document.text)))
    end = data.draw(st.integers(start, len(document.text)))
    assume(not document.text[:start].endswith("\r"))  # a newline there would make a CRLF
    after = document.spliced([(start, end, new)])
    assert Document(after).text == document.text[:start] + new + document.text[end:]
    bom = codecs.BOM_UTF8 * before.startswith(codecs.BOM_UTF8)
    characters = re.findall(r"(?s)\r\n|.", before[len(bom) :].decode(errors="surrogateescape"))
    head, tail = (
        "".join(part).encode(errors="surrogateescape") for part in (characters[:start], characters[end:])
    )
    assert after.startswith(bom + head) and after.endswith(tail)
    if b"\r\n" not in before or before.count(b"\r\n") == before.count(b"\n"):
        assert after.count(b"\r\n") == (after.count(b"\n") if b"\r\n" in before else 0)


@quick
@given(files, st.text("ab\n", min_size=1, max_size=2), texts)
def test_replace_all_is_like_str_replace(before, old, new):
    document = Document(before)
    assume(old in document.text and old != new)
    after = document.spliced(splices(document, old, new, replace_all=True))
    assert Document(after).text == document.text.replace(old, new)


@quick
@given(files)
def test_writing_back_what_was_read_changes_nothing(before):
    assume(b"\xe9" not in before)
    assert rewritten(before, Document(before).text) == before


@quick
@given(words, words, st.sampled_from(["\n", "\r\n"]), st.booleans(), st.data())
def test_hashline_is_like_slice_assignment(lines, new, ending, closed, data):
    lines = [*lines, "z"]
    start = data.draw(st.integers(0, len(lines)))
    end = data.draw(st.integers(start, len(lines)))
    before = ending.join(lines) + ending * closed
    edit = LineEdit(new, after=start) if start == end else LineEdit(new, first=start + 1, last=end)
    ending = ending if ending in before else "\n"
    lines[start:end] = new
    expected = ending.join(lines) + ending * (closed and bool(lines))
    assert applied(Document(before.encode()), [edit], None) == expected.encode()


@quick
@given(st.sampled_from([3, 50, 5000]), st.integers(0, 700), st.randoms(use_true_random=True))
def test_a_diff_leads_from_the_old_text_to_the_new(variety, size, random):
    old = [str(random.randrange(variety)) for _ in range(size)]
    new = list(old)
    for _ in range(random.randrange(6)):
        at, source = random.randint(0, size), random.randint(0, size)
        new[at : at + random.randrange(4)] = old[source : source + random.randrange(4)]
    result, taken = [], 0
    diff = diffs.unified(*("".join(line + "\n" for line in lines).encode() for lines in (old, new)))
    for row in diff.splitlines():
        if hunk := re.match(r"@@ -(\d+),(\d+)", row):
            start = int(hunk[1]) - (hunk[2] != "0")
            result, taken = result + old[taken:start], start
            continue
        if row[0] != "+":
            assert old[taken] == row[1:]
            taken += 1
        result += [row[1:]] * (row[0] != "-")
    assert result + old[taken:] == new


def test_changes_far_apart_in_a_long_file_stay_small():
    old = b"".join(b"line %d\n" % number for number in range(30_000))
    assert diffs.tally(diffs.unified(old, b"top\n" + old.replace(b"line 29990\n", b""))) == "+1 -1"
    repetitive = b"a\nb\nc\n" * 1000
    assert diffs.tally(diffs.unified(repetitive, repetitive.replace(b"b", b"x\ny"))) == "+2000 -1000"


def fits(pattern, path):
    if pattern[:1] == ["**"] and len(pattern) > 1:
        return any(fits(pattern[1:], path[skip:]) for skip in range(len(path)))
    if pattern == ["**"] or not (pattern and path):
        return bool(pattern) == bool(path)
    return fnmatchcase(path[0], pattern[0]) and fits(pattern[1:], path[1:])


@quick
@given(
    st.lists(st.sampled_from(["**", "*", "a", "a*", "*b", "*a*b*", "?", "[!a]*"]), min_size=1, max_size=5),
    st.lists(st.lists(st.text("ab", min_size=1, max_size=3), min_size=1, max_size=5), min_size=10),
)
def test_globs_match_segment_by_segment(pattern, paths):
    matches = globs.matcher("./" + "/".join(pattern))
    assert [bool(matches("/".join(path))) for path in paths] == [fits(pattern, path) for path in paths]


def test_many_stars_do_not_backtrack():
    assert not globs.matcher("*a" * 30 + "*b")("a" * 250)
    assert not globs.matcher("**/a/" * 30 + "b")("a/" * 100 + "c")
