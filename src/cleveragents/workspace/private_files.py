"""Keeping the text of `.worktreeinclude` files out of a change, under whatever name."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from cleveragents.domain.change import Change, FileChange, Version
from cleveragents.domain.secrets import FEWEST_CHARS, longest_first, secrets_in
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.listing import INCLUDE_FILE, included

# With nothing after it, a name must be in one letter case, or it may be a key with its padding.
SETTING_NAME = re.compile(
    rb"""^[ \t]*(export )?["']?([\w.-]+["']?[ \t]*[=:](?!=*\r?$)|([A-Z0-9_]+|[a-z_.-]+)[=:])""",
    re.MULTILINE,
)
VALUE_PATTERNS = (
    re.compile(rb"""[^\s"']{8,}"""),
    re.compile(rb"""["']([^"'\n]{8,})["']"""),
    re.compile(rb"://[^\s:/]*:([^\s/]{8,})@"),  # The password in a URL.
    re.compile(rb"""[^\s"';:=]{8,}"""),  # A field of a connection string.
    re.compile(rb"[\w+-]{8,}"),
)
SECRET_SETTING = re.compile(
    rb"""(?i)\b[\w.-]{,60}(?:key|token|secret|pass|pwd)\w{,60}["']?[ \t]*[=:][ \t]*\S[^\r\n]*"""
)
PLAIN_WORD_OR_NUMBER = re.compile(rb"[A-Z]?[a-z]{,15}|[^A-Za-z]+")
# How zip, gzip, bzip2, xz, zstd and 7z files begin.
ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf")
MOST_VALUES, FEWEST_BYTES, LARGEST_LIST_BYTES = 1000, 6, 1 << 20


class PrivateText(NamedTuple):
    """New files that are `copies` of a private one, and the paths that may gain a secret of one."""

    copies: set[bytes]
    exposed: set[bytes]


def private_text_in(
    checkout: Checkout, change: Change, private: Mapping[bytes, bytes], moved: set[bytes]
) -> PrivateText:
    """`private` has each private file's content, and `moved` those that the agent took away.

    A secret is a value in such a file that looks like one, and is nowhere in the last commit.
    """
    smallest_first = sorted(private, key=lambda path: len(private[path]))
    every = ((value, path) for path in smallest_first for value in _values(private[path]))
    sources = dict(islice(every, MOST_VALUES))
    gained = _secrets_gained(checkout, change, sources)
    notable = [path for path in smallest_first[:MOST_VALUES] if is_notable(private[path])]
    found = PrivateText(set(), set())
    for file in (file for file in change if file.after):
        secrets = gained[file.path]
        originals = {sources[value] for value in secrets} | (moved & private.keys())
        whole = {path for path in notable if _gains(file, private[path].strip())}
        if any(_is_copy(file, private[path]) for path in originals | whole):
            found.copies.add(file.path)
        is_archive = file.after and file.after.content.startswith(ARCHIVES)
        holds_a_file = whole and any(len(private[path].split()) > 1 for path in whole)
        if secrets or holds_a_file or file.path in found.copies or is_archive:
            found.exposed.add(file.path)
    return found


def gaining_a_variables_secret(checkout: Checkout, change: Change) -> set[bytes]:
    """The paths that gain a secret of this process's environment, which commands may be given."""
    values = list(map(os.fsencode, secrets_in(os.environ)))
    return {path for path, gained in _secrets_gained(checkout, change, values).items() if gained}


def _secrets_gained(
    checkout: Checkout, change: Change, values: Collection[bytes]
) -> dict[bytes, set[bytes]]:
    """For each path, those of the values that it gains and that the last commit lacks."""
    gains = {file.path: {value for value in values if _gains(file, value)} for file in change}
    committed = _committed(checkout, set[bytes]().union(*gains.values()))
    return {path: gained - committed for path, gained in gains.items()}


def secret_values(checkout: Checkout, contents: Iterable[bytes]) -> tuple[str, ...]:
    """What to blank in output: the secrets in those private files.

    A short value would match all over the place, so it goes only with its name.
    """
    texts = [text for text in sorted(contents, key=len) if b"\0" not in text]
    every = (value for text in texts for value in (*_secret_settings(text), *_values(text)))
    values = set(islice(every, MOST_VALUES))
    return tuple(value.decode(errors="replace") for value in values - _committed(checkout, values))


def persons_secrets(checkout: Checkout) -> tuple[str, ...]:
    """What to blank in the output of `after_apply` and hooks, which run in the checkout."""
    paths = included(checkout.git, ()) if (checkout.root / INCLUDE_FILE).is_file() else ()
    contents = as_read_in(checkout, paths).values()
    return longest_first((*secrets_in(os.environ), *secret_values(checkout, contents)))


def as_read_in(checkout: Checkout, paths: Iterable[bytes]) -> dict[bytes, bytes]:
    """What the person's commands find in each of the small ones, through any link."""
    found = {}
    for path in paths:
        with suppress(OSError):
            place = checkout.root / os.fsdecode(path)
            if place.is_file() and place.stat().st_size < LARGEST_LIST_BYTES:
                found[path] = place.read_bytes()
    return found


def _secret_settings(content: bytes) -> Iterator[bytes]:
    passwords_in_urls = secrets_in({"": content.decode(errors="replace")})
    yield from map(str.encode, passwords_in_urls)
    for setting in SECRET_SETTING.findall(content):
        yield setting
        value = re.split(rb"[=:]", setting, maxsplit=1)[1].strip(b" \t\"',")
        if len(value) >= FEWEST_CHARS:
            yield value


def is_notable(content: bytes) -> bool:
    """Whether a file that is the same must have come from it, unlike one that holds just `{}`."""
    return len(content.strip()) >= FEWEST_BYTES


def _values(content: bytes) -> list[bytes]:
    text = SETTING_NAME.sub(b"", content)
    if b"\\" in text:  # Also as a loader or a shell reads it.
        text += b"\n" + re.sub(rb"\\(.)", rb"\1", re.sub(rb"\\[nr]", b"\n", text))
    values = dict.fromkeys(value for pattern in VALUE_PATTERNS for value in pattern.findall(text))
    return [value for value in values if not PLAIN_WORD_OR_NUMBER.fullmatch(value)]


def _gains(file: FileChange, value: bytes) -> bool:
    """In its name, or in its text as UTF-8 or UTF-16."""
    wide = value.decode(errors="replace").encode("utf-16-le")[:-1]

    def has_it(version: Version | None) -> bool:
        texts = (file.path, version.content) if version else ()
        return any(value in text or wide in text for text in texts)

    return has_it(file.after) and not has_it(file.before)


def _committed(checkout: Checkout, values: set[bytes]) -> set[bytes]:
    if not values:
        return set()
    search = ("grep", "--no-color", "-h", "-I", "-F", "-f", "-", "HEAD", "--")
    lines = checkout.git.attempt(*search, stdin=b"\n".join(values)).stdout
    return {value for value in values if value in lines}


def _is_copy(file: FileChange, original: bytes) -> bool:
    """Whether it is a new file that has over half of the original's text, and little else."""
    if file.before or not file.after or len(file.after.content) > 4 * len(original):
        return False
    lines = set(original.splitlines())
    shared = sum(len(line) for line in lines if line in file.after.content)
    own = sum(map(len, set(file.after.content.splitlines())))
    return shared * 2 > sum(map(len, lines)) and shared * 2 >= own
