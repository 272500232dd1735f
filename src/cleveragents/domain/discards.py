"""Whether a change throws away work that the person has not committed.

It does if it puts one of their hunks back to the committed text, writes something unrelated in its
place, or deletes a file that holds such work. Editing those lines, or moving them elsewhere in the
change, is not discarding them. As git judges a rename, text is kept if half of it is still there.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cleveragents.domain.change import Change, FileChange, Hunk, Version

WORD = re.compile(rb"[\w\x80-\xff]+|\S")
FEWEST_WORDS, MOST_WORDS = 3, 80  # In a line that is compared word by word.


class Uncommitted(NamedTuple):
    """A file of the change in which the person had work.

    The hunks have no context. Both lists start from the `committed` version: `persons` lead to the
    file as the agent found it, and `remaining` to the file as the agent left it.
    """

    file: FileChange
    committed: Version | None
    persons: Sequence[Hunk]
    remaining: Sequence[Hunk]

    def missing_lines(self) -> Counter[bytes]:
        """The lines that the person wrote, and that the file no longer has."""
        return Counter(_marked(self.persons, b"+")) - Counter(_marked(self.remaining, b"+"))


def following_renames(files: Sequence[FileChange], change: Change) -> list[FileChange]:
    """A deleted file ends as the new one that has most of its lines, if that has over half."""
    is_wanted = any(file.after is None for file in files)
    new = [(f.after, _lines(f.after)) for f in change if is_wanted and f.after and not f.before]

    def followed(file: FileChange) -> FileChange:
        lines = _lines(file.before)
        shared = [(lines & other).total() for _, other in new]
        if not shared or max(shared) * 2 <= lines.total():
            return file
        return FileChange(file.path, file.before, new[shared.index(max(shared))][0])

    return [file if file.after else followed(file) for file in files]


def overwrites(uncommitted: Sequence[Uncommitted]) -> bool:
    """Whether the change may hold the only copy of anything that the person wrote."""
    return any(not work.persons or work.missing_lines() for work in uncommitted)


def discarded(change: Change, uncommitted: Sequence[Uncommitted]) -> list[bytes]:
    """The paths in which the change discards something."""
    if not uncommitted:
        return []
    followed = [work.file for work in uncommitted]
    results = {file.after for file in followed}  # A renamed file gains only what it lacked before.
    files = [*followed, *(file for file in change if file.after not in results)]
    gained = {line for file in files for line in _lines(file.after) - _lines(file.before)}
    new_files = [file.after.content for file in change if file.after and not file.before]
    return [work.file.path for work in uncommitted if _discards(work, gained, new_files)]


def _discards(work: Uncommitted, gained: set[bytes], new_files: list[bytes]) -> bool:
    before, after, committed = work.file.before, work.file.after, work.committed
    if before is None:  # The person had deleted the file.
        lines = _lines(committed)
        return bool(after and committed) and (lines & _lines(after)).total() * 2 >= lines.total()
    if after and committed and before.git_mode != committed.git_mode == after.git_mode:
        return True
    if after is None and before.content in new_files:
        return False
    if not work.persons:  # An empty or a binary file has no hunks, so any rewriting of one counts.
        has_work = before.content != (committed.content if committed else b"")
        return after is None or (has_work and after.content != before.content)
    missing, regained = work.missing_lines(), _lines(after) - _lines(before)
    usual_words, present_words = _words(_lines(committed)), _words([before.content])
    renamed = [] if after else [_words([content]) for content in new_files if content]

    def is_gone(hunk: Hunk) -> bool:
        added, removed = _marked([hunk], b"+"), _marked([hunk], b"-")
        in_its_place = [other for other in work.remaining if after and _overlap(hunk, other)]
        written = _marked(in_its_place, b"+")
        words, words_now = _words(added), _words(written)
        erased = _words(removed) - (words or present_words)
        typed = words - _words(removed)
        if _length(erased & words_now) * 2 > _length(erased) and not typed & words_now:
            return True  # The committed text is back, under an edit of the agent's.
        if not typed and written and _indents(written) == _indents(removed) != _indents(added):
            return True
        if not words:
            is_restored = any(line.strip() in regained for line in removed)
            return not in_its_place and (is_restored or bool(after and not work.remaining))
        # The words that the rest of the file uses too would be found in anyone's text.
        own = words - (usual_words - _words(removed)) or words
        moved = gained.difference(map(bytes.strip, removed))
        kept = [line for line in added if line not in missing or line.strip() in moved]
        shapes = {shape for line in written for shape in _shapes(line)}
        if all(shapes & _shapes(line) for line in set(added).difference(kept) if line.strip()):
            return False  # Something was renamed.
        found = _words(kept) | words_now
        if removed and in_its_place and _length(typed & found) * 2 < _length(typed):
            return True  # The line is there, without what the person added to it.
        return all(_length(own & each) * 2 < _length(own) for each in (found, *renamed))

    return any(map(is_gone, work.persons))


def _overlap(persons: Hunk, remaining: Hunk) -> bool:
    """Whether the file still differs from the committed text where the person made it differ."""
    start, end = remaining.before_start, remaining.before_start + remaining.before_count
    if persons.before_count:
        return start < persons.before_start + persons.before_count and persons.before_start < end
    return start <= persons.before_start <= end


def _marked(hunks: Iterable[Hunk], mark: bytes) -> list[bytes]:
    """The hunks' added or removed lines."""
    return [line[1:] for hunk in hunks for line in hunk.text.split(b"\n") if line.startswith(mark)]


def _lines(version: Version | None) -> Counter[bytes]:
    """A file's lines, without their indentation or the blank ones."""
    lines = version.content.split(b"\n") if version else ()
    return Counter(filter(None, map(bytes.strip, lines)))


def _words(lines: Iterable[bytes]) -> set[bytes]:
    return set(WORD.findall(b"\n".join(lines).lower()))


def _shapes(line: bytes) -> set[tuple[bytes, ...]]:
    """The line with each of its words blanked in turn. Lines that share one differ by a word."""
    words = WORD.findall(line)
    if not FEWEST_WORDS <= len(words) <= MOST_WORDS:
        return set()
    return {tuple(b"" if word == blank else word for word in words) for blank in words}


def _indents(lines: list[bytes]) -> list[int]:
    return [len(line) - len(line.lstrip()) for line in lines]


def _length(words: set[bytes]) -> int:
    return sum(map(len, words))
