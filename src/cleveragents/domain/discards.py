"""Whether a change throws away work that the person has not committed.

It does if it puts one of their hunks back to the committed text, or deletes a file that holds such
work. Editing those lines, or moving them elsewhere in the change, is not discarding them.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cleveragents.domain.change import Change, FileChange, Hunk, Version


class Uncommitted(NamedTuple):
    """A file of the change in which the person had work.

    The hunks have no context. Both lists start from the `committed` version: `persons` lead to the
    file as the agent found it, and `remaining` to the file as the agent left it.
    """

    file: FileChange
    committed: Version | None
    persons: Sequence[Hunk]
    remaining: Sequence[Hunk]


def discarded(change: Change, uncommitted: Sequence[Uncommitted]) -> list[bytes]:
    """The paths in which the change discards something."""
    gained: set[bytes] = set()
    for file in change:
        gained.update(_line_counts(file.after) - _line_counts(file.before))
    new_contents = {file.after.content for file in change if file.after and not file.before}
    return [each.file.path for each in uncommitted if _discards(each, gained, new_contents)]


def _discards(work: Uncommitted, gained: set[bytes], new_contents: set[bytes]) -> bool:
    before, after, committed = work.file.before, work.file.after, work.committed
    if before is None:  # The person had deleted the file.
        return bool(after and committed and after.content == committed.content)
    if after and committed and before.git_mode != committed.git_mode == after.git_mode:
        return True
    if after is None and before.content in new_contents:
        return False
    if not work.persons:  # An empty or a binary file has no hunks.
        is_back = after and committed and before.content != committed.content == after.content
        return after is None or bool(is_back)
    lost = _line_counts(before) - _line_counts(after)
    regained = _line_counts(after) - _line_counts(before)

    def is_gone(hunk: Hunk) -> bool:
        if after and any(_is_edit_of(hunk, other) for other in work.remaining):
            return False
        if not (added := _lines_marked(hunk, b"+")):
            return any(line in regained for line in _lines_marked(hunk, b"-"))
        # As git judges a rename: the text has moved if half of it turns up somewhere else.
        kept = sum(len(line) for line in added if line not in lost or line in gained)
        return kept * 2 < sum(map(len, added))

    is_all_back = after is not None and not work.remaining and not lost.keys() & gained
    return is_all_back or any(map(is_gone, work.persons))


def _is_edit_of(persons: Hunk, remaining: Hunk) -> bool:
    """Whether the file still differs from the committed text where the person made it differ."""
    start, end = remaining.before_start, remaining.before_start + remaining.before_count
    if persons.before_count:
        return start < persons.before_start + persons.before_count and persons.before_start < end
    return start <= persons.before_start <= end and remaining.after_count > remaining.before_count


def _lines_marked(hunk: Hunk, mark: bytes) -> list[bytes]:
    """The hunk's added or removed lines, without their indentation or the blank ones."""
    lines = (line[1:].strip() for line in hunk.text.split(b"\n") if line.startswith(mark))
    return [line for line in lines if line]


def _line_counts(version: Version | None) -> Counter[bytes]:
    lines = version.content.split(b"\n") if version else ()
    return Counter(filter(None, map(bytes.strip, lines)))
