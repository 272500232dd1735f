from hypothesis import given, settings
from hypothesis import strategies as st

from cleveragents.domain.change import LINK_MODE, FileChange, Version
from cleveragents.server.pages.diff import MOST_ROWS, file_rows
from cleveragents.workspace.patch import patch

PIECES = [
    "\n",
    "\n",
    " ",
    "x",
    "def f():",
    '"""',
    "-- a",
    "++ b",
    "@@ -1 +1 @@",
    "\f",
    "é",
    "\u2028",
]
texts = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


def shown(before, after, mode=0o100644):
    file = FileChange(b"a.py", Version(0o100644, before.encode()), Version(mode, after.encode()))
    return file_rows(file, patch([file], binary=False))


def text_of(row):
    return "".join(span.text for span in row.spans)


@settings(max_examples=40)
@given(texts, texts)
def test_each_row_is_the_line_that_its_number_names(before, after):
    rows = shown(before, after).rows
    assert any(row.kind in ("added", "removed") for row in rows) == (before != after)
    for row in rows:
        for number, content in ((row.before, before), (row.after, after)):
            assert number is None or content.split("\n")[number - 1] == text_of(row)


def test_a_hunk_that_begins_inside_a_string_is_coloured_as_one():
    start = '"""\n' + "text\n" * 10
    *_, added, _ = shown(f'{start}if old\n"""\n', f'{start}if new\n"""\n').rows
    assert added.spans == [("string", "if "), ("string edited", "new")]


def test_a_file_that_becomes_a_link_shows_both_sides():
    rows = shown("text\n", "target", LINK_MODE).rows
    changed = [(row.kind, text_of(row)) for row in rows if row.kind != "note"]
    assert changed == [("removed", "text"), ("added", "target")]


def test_a_changed_line_end_is_marked():
    assert shown("a\n", "a\r\n").rows[-1].spans == [("", "a"), ("edited comment", "\r")]


def test_a_diff_that_is_cut_short_says_so():
    assert shown("", "line\n" * 100).whole
    assert not shown("", "line\n" * MOST_ROWS).whole
