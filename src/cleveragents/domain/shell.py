"""The records that a shell command draws on: one for each program it runs and file it redirects.

The grammar is Bash's and the shell is `sh`, so only syntax that both read alike is accepted.
"""

import re
import shlex
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from cleveragents.domain.programs import Word, program_key

if TYPE_CHECKING:
    from tree_sitter import Node

LONGEST_COMMAND = 20_000

_UNDERSTOOD = frozenset(
    """
    program list pipeline subshell compound_statement negated_command redirected_statement comment
    if_statement elif_clause else_clause command command_name variable_assignment variable_name
    word number string string_content raw_string concatenation simple_expansion
    special_variable_name command_substitution file_redirect file_descriptor heredoc_redirect
    heredoc_start heredoc_body heredoc_end
    """.split()  # noqa: SIM905
)
# The parser takes these for spaces, where the shell joins words or keeps the character.
_MISREAD = r"[^\S \t\n]|[\x00-\x08\x0e-\x1f\u200b\u2060\ufeff]|\S\\\n|\n\\|\\[ \t]"


class _UnknowableError(Exception):
    """What the command does cannot be read from its text."""


def record_keys(command: str) -> tuple[str, ...] | None:
    """The keys whose records must all pass, or None if the text does not say what would run.

    `git status && pytest -q > out.txt` gives `git status`, `pytest` and `> out.txt`.
    """
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    if len(command) > LONGEST_COMMAND or re.search(_MISREAD, command):
        return None
    try:
        source = command.encode()
        root = Parser(Language(tree_sitter_bash.language())).parse(source).root_node
        return None if root.has_error else tuple(dict.fromkeys(_keys(root, source))) or None
    except (_UnknowableError, UnicodeError):
        return None


def _keys(root: "Node", source: bytes) -> Iterator[str]:
    nodes = list(_walk(root))
    # The parser hangs a here-document on a whole list, so any command may be the one that reads it.
    has_document = any(node.type == "heredoc_redirect" for node, _ in nodes)
    for node, piped in nodes:
        _require(node.type in _UNDERSTOOD)
        if node.type == "command":
            yield _command_key(node, fed=piped or has_document)
        elif node.type == "file_redirect":
            yield from _redirect_keys(node)
        elif node.type == "heredoc_redirect":
            _check_document(node)
            _require(source[node.end_byte : node.end_byte + 1] in (b"", b"\n"))
        elif node.type == "comment":
            # Only a word that starts with # begins a comment.
            _require(source[node.start_byte - 1 : node.start_byte].strip() == b"")
        elif node.type == "variable_assignment":
            _require(node.parent is not None and node.parent.type == "command")
        elif node.type == "command_substitution":
            _require(_text(node).startswith("$(") and not _text(node).startswith("$(("))


def _walk(root: "Node") -> Iterator[tuple["Node", bool]]:
    """Every named node in the order written, and whether it comes after a pipe."""
    stack = [(root, False)]
    while stack:
        node, piped = stack.pop()
        yield node, piped
        children = []
        for child in node.children:
            _require(child.type not in ("|&", "&>", "&>>", "(("))
            piped = piped or child.type == "|"
            if child.is_named:
                children.append((child, piped))
        stack += reversed(children)


def _command_key(command: "Node", *, fed: bool) -> str:
    parts = [part for part in command.children if not part.type.endswith("_redirect")]
    # Parts that touch are one word to the shell.
    _require(all(left.end_byte < right.start_byte for left, right in pairwise(parts)))
    key = program_key([_word(part) for part in parts], fed=fed)
    if key is None:
        raise _UnknowableError
    return key


def _redirect_keys(redirect: "Node") -> Iterator[str]:
    """The key of a redirect to or from a file. Joining or discarding streams needs none."""
    operator = next(child.type for child in redirect.children if not child.is_named)
    # The parser takes arguments that follow a redirect for more destinations.
    targets = [_word(node) for node in redirect.children_by_field_name("destination")]
    if len(targets) != 1 or not (target := targets[0]) or target.pattern:
        raise _UnknowableError
    if operator in (">&", "<&"):
        _require(target.text.isdigit())
    elif target.text != "/dev/null":
        yield f"{operator} {shlex.quote(target.text)}"


def _check_document(redirect: "Node") -> None:
    """Accept a here-document that is plain text and ends where the parser thinks it does."""
    parts = {child.type: _text(child) for child in redirect.children}
    start, body = parts.get("heredoc_start", ""), parts.get("heredoc_body", "")
    marker = start.strip("'\"")
    _require(re.fullmatch(r"""(['"]?)\w+\1""", start) is not None)
    _require(marker != start or not re.search(r"[$`\\]", body))
    _require(not redirect.children_by_field_name("argument"))
    lines = _text(redirect).split("\n")
    _require(lines[-1] == marker and marker not in (line.strip() for line in lines[:-1]))


def _word(node: "Node") -> Word | None:
    """The word as the program will get it, or None if it holds an expansion."""
    parts = []
    for part, _ in _walk(node):
        if part.type in ("simple_expansion", "command_substitution"):
            return None
        parts.append(part)
    bare = "".join(_text(part) for part in parts if part.type == "word")
    expanding = re.sub(r"\\.", "", bare + "".join(_text(p) for p in parts if p.type == "string"))
    _require("`" not in expanding and not re.search(r"\$[\w({\[]", expanding))
    if "{" in bare and re.search(r",|\.\.", _text(node)):
        return None
    try:
        (text,) = shlex.split(_text(node))
    except ValueError:
        raise _UnknowableError from None
    return Word(_text(node), pattern=True) if re.search(r"[*?\[]|^~", bare) else Word(text)


def _text(node: "Node") -> str:
    return (node.text or b"").decode()


def _require(understood: bool) -> None:
    if not understood:
        raise _UnknowableError
