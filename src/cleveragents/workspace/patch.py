"""A change as text, for reading and for `git apply`. Git writes it, in a throwaway repository."""

import re
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cleveragents.domain.change import Change, FileChange, FileSummary, Hunk, Version, path_text
from cleveragents.workspace.git import NO_CONFIG, Git

HUNK_HEADER = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
NUMBERED_FILE = re.compile(rb"^diff --git a/(\d+) b/\d+\n", re.MULTILINE)
# Git looks no further than this for a NUL when it decides that a file is binary.
SNIFFED_BYTES = 8000


def patch(change: Change, *, binary: bool = True, object_format: str = "sha1") -> bytes:
    """With `binary`, the patch carries the bytes of binary files too, which git knows by hash."""
    options = ("--find-renames", *(["--binary"] if binary else []))
    return _diff(change, *options, object_format=object_format)


def summarize(change: Change) -> tuple[FileSummary, ...]:
    return tuple(map(_summary, change, _hunk_texts(change)))


def hunks(file: FileChange) -> list[Hunk]:
    """The separately choosable parts of a modified text file. Any other file has none."""
    if not file.before or not file.after or file.before.is_link or file.after.is_link:
        return []
    return _parse(_diff([file]))


def bare_hunks(change: Change) -> list[list[Hunk]]:
    """The runs of changed lines in each file, with no context."""
    return [_parse(text) for text in _hunk_texts(change, "--unified=0")]


def _hunk_texts(change: Change, *options: str) -> list[bytes]:
    """Each file's patch without its header."""
    numbered = [FileChange(b"%d" % n, file.before, file.after) for n, file in enumerate(change)]
    _, *parts = NUMBERED_FILE.split(_diff(numbered, "--no-renames", *options))
    texts = [b""] * len(change)
    for number, text in zip(parts[::2], parts[1::2], strict=True):
        start = text.find(b"\n@@ ")
        texts[int(number)] += text[start:] if start != -1 else b""
    return texts


def _parse(text: bytes) -> list[Hunk]:
    headers = list(HUNK_HEADER.finditer(text))
    ends = [header.start() for header in headers[1:]] + [len(text)]
    return [
        Hunk(*_span(header[1], header[2]), *_span(header[3], header[4]), text[header.start() : end])
        for header, end in zip(headers, ends, strict=False)
    ]


def _span(first_line: bytes, count: bytes | None) -> tuple[int, int]:
    lines = int(count or 1)
    return int(first_line) - (lines > 0), lines


def _summary(file: FileChange, text: bytes) -> FileSummary:
    before, after = file.before, file.after
    mode = None
    if before and after and before.mode != after.mode:
        mode = f"{_mode_text(before)} to {_mode_text(after)}"
    elif after and not before and _mode_text(after) not in ("644", "664"):
        mode = _mode_text(after)
    return FileSummary(
        path_text(file.path),
        "modified" if before and after else "added" if after else "deleted",
        added=text.count(b"\n+"),
        removed=text.count(b"\n-"),
        hunks=text.count(b"\n@@ "),
        binary=any(b"\0" in side.content[:SNIFFED_BYTES] for side in (before, after) if side),
        mode=mode,
    )


def _mode_text(version: Version) -> str:
    return "link" if version.is_link else f"{stat.S_IMODE(version.mode):o}"


def _diff(change: Change, *options: str, object_format: str = "sha1") -> bytes:
    if not change:
        return b""
    with tempfile.TemporaryDirectory() as name:
        for folder in ("objects", "refs"):
            Path(name, folder).mkdir()
        # Some versions of git take attributes from HEAD, where `-diff` would hide a file's lines.
        Path(name, "HEAD").write_text("ref: refs/heads/unborn\n")
        Path(name, "config").write_text(
            "[core]\nbare\ncompression = 0\nfsync = none\nquotePath = false\nprotectNTFS = false\n"
            "attributesFile = /dev/null\n[fastimport]\nunpackLimit = 0\n"
            f"[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = {object_format}\n"
        )
        git = Git(Path(name), NO_CONFIG | {"GIT_DIR": name})
        git("fast-import", "--quiet", "--depth=0", stdin=b"".join(_import_stream(change)))
        return git("diff-tree", "-r", "-p", *options, "before", "after")


def _import_stream(change: Change) -> Iterator[bytes]:
    for side in ("before", "after"):
        yield b"commit refs/heads/%s\ncommitter <> 0 +0000\ndata 0\n" % side.encode()
        for file in change:
            if version := getattr(file, side):
                path = re.sub(rb'[\\"\n]', lambda found: b"\\%03o" % ord(found[0]), file.path)
                yield b'M %s inline "%s"\ndata %d\n' % (
                    version.git_mode,
                    path,
                    len(version.content),
                )
                yield version.content + b"\n"
