import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from cleveragents.agents.model import edits
from cleveragents.agents.model.files import ToolError
from cleveragents.agents.model.splice import diff, rewritten, shown

PIECES = [b"a", b" ", b"\n", b"\r\n", b"\xe9", "é".encode(), b"\x0c", "\ufffd".encode()]
contents = st.lists(st.sampled_from(PIECES), max_size=12).map(b"".join)


def edited(content, old, new, **options):
    return edits.edited(content, old, new, **options)[0]


@given(contents, contents, contents)
def test_replacing_everywhere_changes_no_byte_between(head, middle, tail):
    before = head + b"<old>" + middle + b"<old>" + tail
    assert edited(before, "old", "new", everywhere=True) == before.replace(b"old", b"new")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "b\r\na", b"b\r\na\r\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc", "A\nb\nC", b"A\r\nb\nC\r\n"),
        (b"\xef\xbb\xbfa\n", "a", "b", b"\xef\xbb\xbfb\n"),
        (b"1 caf\xe9 1\n", "1 caf\ufffd 1", "2 caf\ufffd 2", b"2 caf\xe9 2\n"),
        (b"\xc9tat\n\xc0 faire\n", "\ufffdtat\n", "", b"\xc0 faire\n"),
        (b"caf\xe9 cr\xe8me", "caf\ufffd cr\ufffdme", "cr\ufffdme caf\ufffd", b"cr\xe8me caf\xe9"),
        (b"a\nb\r\nc\n", "a\nb\nc\n", "x\na\nb\nc\n", b"x\na\nb\r\nc\n"),
        (b"a\r\r\nb\r\r\n", "a\nb", "a\nc", b"a\r\r\nc\r\r\n"),
        (b'id\r\n1,"two\nx"', 'id\n1,"two\nx', 'id\nnew\n7,"two\nx', b'id\r\nnew\r\n7,"two\nx"'),
        (b"a\nb", "b", "é", "a\né".encode()),
    ],
)
def test_an_edit_keeps_the_files_conventions(before, old, new, after):
    assert edited(before, old, new) == after


@given(contents, contents)
def test_an_edit_changes_no_byte_around_it(head, tail):
    assert edited(head + b"<old>" + tail, "old", "new") == head + b"<new>" + tail


@given(contents)
def test_writing_back_what_was_shown_changes_nothing(content):
    assert rewritten(content, shown(content)) == content


@given(contents, st.text("ab\n", max_size=12))
def test_a_rewritten_file_reads_as_what_was_written(content, text):
    assume(content)
    assert shown(rewritten(content, text)) == text


@pytest.mark.parametrize(
    ("before", "old", "new", "reason"),
    [
        (b"a\n", "b", "c", "not in the file"),
        (b"aaa\n", "aa", "b", "2 times"),
        (b"caf\xe9\nx\n", "x", "é", "not UTF-8"),
    ],
)
def test_an_edit_that_would_have_to_guess_is_refused(before, old, new, reason):
    with pytest.raises(ToolError, match=reason):
        edited(before, old, new)


def test_a_diff_shows_a_lost_final_newline():
    assert diff("f", b"a\n", b"a").endswith("-a\n+a\n\\ No newline at end of file\n")
