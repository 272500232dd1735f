"""Keeping the text of `.worktreeinclude` files out of a change, under whatever name."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from cleveragents.domain.change import Change, FileChange
from cleveragents.workspace.checkout import Checkout

SETTING_NAME = re.compile(rb"""^[ \t]*(export )?["']?[\w.-]+["']?[ \t]*[=:]""", re.MULTILINE)
VALUE = re.compile(rb"""[^\s"'`=,;()\[\]{}<>]{8,}""")
PLAIN_WORD_OR_NUMBER = re.compile(rb"[A-Z]?[a-z]{,15}|[^A-Za-z]+")


class PrivateText(NamedTuple):
    """The paths that are `copies` of a private file, and the others that gain a secret of one."""

    copies: set[bytes]
    exposed: set[bytes]


def private_text_in(
    checkout: Checkout, change: Change, private: Mapping[bytes, bytes], moved: set[bytes]
) -> PrivateText:
    """`private` has each private file's content, and `moved` those that the agent took away.

    A secret is a value in such a file that looks like one, and is nowhere in the last commit.
    """
    values = {path: _values(SETTING_NAME.sub(b"", content)) for path, content in private.items()}
    every = set[bytes]().union(*values.values())
    gains = {file.path: _gained_values(file) & every for file in change if every}
    committed = _committed(checkout, set[bytes]().union(*gains.values()))
    found = PrivateText(set(), set())
    for file in change:
        secrets = gains.get(file.path, set()) - committed
        sources = {path for path in values if secrets & values[path]} if secrets else set()
        if any(_is_copy(file, private[path]) for path in sources | (moved & private.keys())):
            found.copies.add(file.path)
        elif secrets:
            found.exposed.add(file.path)
    return found


def _values(text: bytes) -> set[bytes]:
    return {value for value in VALUE.findall(text) if not PLAIN_WORD_OR_NUMBER.fullmatch(value)}


def _gained_values(file: FileChange) -> set[bytes]:
    before = set(VALUE.findall(file.before.content if file.before else b""))
    return set(VALUE.findall(file.after.content if file.after else b"")) - before


def _committed(checkout: Checkout, values: set[bytes]) -> set[bytes]:
    if not values:
        return set()
    search = ("grep", "--no-color", "-h", "-I", "-F", "-f", "-", "HEAD", "--")
    lines = checkout.git.attempt(*search, stdin=b"\n".join(values)).stdout
    return {value for value in values if value in lines}


def _is_copy(file: FileChange, original: bytes) -> bool:
    """Whether it has over half of the original's text, and has gained little else."""
    if not file.after:
        return False
    lines = set(original.splitlines())
    shared = sum(len(line) for line in lines if line in file.after.content)
    old = file.before.content.splitlines() if file.before else ()
    gained = sum(map(len, set(file.after.content.splitlines()).difference(old)))
    was_shared = file.before and all(line in file.before.content for line in lines)
    return not was_shared and shared * 2 > sum(map(len, lines)) and shared * 2 >= gained
