"""Which words of one simple command say what it does, so that its record may be shared."""

import re
import shlex
from collections.abc import Sequence
from posixpath import basename

from msgspec import Struct


class Word(Struct, frozen=True):
    """A word without its quotes. The shell may replace one that is a `pattern` by file names."""

    text: str
    pattern: bool = False


# None stands for a word that is known only when the command runs.
Words = Sequence[Word | None]


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Programs that have no subcommand, and take no command from their arguments or input.
_PLAIN = _names("""
    basename black cat cmp comm cp cut date diff dirname du echo eslint false file flake8 grep head
    isort jest jq ls mkdir mv mypy nl prettier pwd pyright pytest readlink realpath rm rmdir seq
    sleep stat tac tail tee touch tr tree true tsc uniq unittest vitest wc which
""")
# Programs that are plain, but for options that start like these.
_PLAIN_WITHOUT = {
    "find": ("-exec", "-ok", "-delete", "-fprint", "-fls"),
    "printf": ("-v",),
    "rg": ("--pre", "--hostname-bin"),
    "sort": ("--co",),
    "test": ("-v",),
}
# Programs whose second word says what they do. Any other program's record is for its exact words.
_WITH_SUBCOMMANDS = _names("cargo docker dotnet git go npm pip pip3 poetry ruff uv")
# Programs and subcommands that are followed by a command, a script's name or another subcommand.
_WRAPPERS = _names("""
    bun bunx command doas env exec nice nohup npx pnpm setsid sudo time uvx xargs yarn
""")
_NESTING = _names("compose dlx exec pip run run-script tool x")
# Subcommands and options that may be handed code to run.
_RUNNING_SUBCOMMANDS = _NESTING | _names("""
    bisect clone config container create difftool explore filter-branch for-each-repo mergetool
    rebase submodule
""")
_RUNNING_OPTION = r"--?(config|exe|open|output|rece|script-shell|toolexec|upl|vettool)|-\w*O"
_FILTERS = _names("awk gawk sed")
_INTERPRETER = r"(python|pypy)[\d.]*|(ba|da|k|z)?sh|node|perl|php|ruby"
# Builtins that run text, or change what later words mean.
_UNKNOWABLE = _names(". alias builtin coproc enable eval hash let read source trap")
_DEEPEST_WRAPPING = 8


def program_key(words: Words, *, fed: bool, depth: int = 0) -> str | None:
    """The record that this command belongs to, or None if its words do not say what it runs.

    A command that is `fed` reads a pipe or a here-document, which most programs could take as code.
    """
    program, rest = _literal(words, 0), words[1:]
    if program is None or program in _UNKNOWABLE or depth > _DEEPEST_WRAPPING:
        return None
    name = basename(program)
    if _is_plain(name, rest):
        return shlex.quote(program)
    if lead := _wrapping(name, words):
        # The arguments that xargs adds come from its input.
        inner = [*words[lead:], None] if name == "xargs" else words[lead:]
        key = program_key(inner, fed=fed, depth=depth + 1)
        return key and f"{_spelled(words[:lead])} {key}"
    if name == "xargs" or None in rest or (fed and not _is_filter(name, rest)):
        return None
    return _spelled(words[:2] if _has_subcommand(name, words) else words)


def _is_plain(name: str, arguments: Words) -> bool:
    if options := _PLAIN_WITHOUT.get(name):
        return all(word and not word.text.startswith(options) for word in arguments)
    return name in _PLAIN


def _is_filter(name: str, arguments: Words) -> bool:
    """Whether it is a text filter whose script is in its arguments, not in a file or its input."""
    return name in _FILTERS and not any(re.match(r"-\w*f|--f", w.text) for w in arguments if w)


def _wrapping(name: str, words: Words) -> int:
    """How many words lead up to a command that this one runs, or 0 if it is not that simple."""
    second = _literal(words, 1) or ""
    if name in _WRAPPERS or re.match(r"\w+=", _literal(words, 0) or ""):
        lead = 1
    elif name == "timeout":
        lead = 2 if second[:1].isdigit() else 0
    elif re.fullmatch(_INTERPRETER, name):
        lead = 2 if second == "-m" and name.startswith("py") else 0
    else:
        lead = 2 if second in _NESTING else 0
    # An option may take a value, so nothing after one is known to be the command.
    return lead if _is_operand(words, lead) else 0


def _has_subcommand(name: str, words: Words) -> bool:
    """Whether the second word, a subcommand or a script, settles what the command runs."""
    if not _is_operand(words, 1):
        return False
    return re.fullmatch(_INTERPRETER, name) is not None or (
        name in _WITH_SUBCOMMANDS
        and _literal(words, 1) not in _RUNNING_SUBCOMMANDS
        and not any(re.match(_RUNNING_OPTION, word.text) for word in words if word)
    )


def _is_operand(words: Words, index: int) -> bool:
    text = _literal(words, index)
    return text is not None and not text.startswith(("-", "+"))


def _literal(words: Words, index: int) -> str | None:
    word = words[index] if index < len(words) else None
    return word.text if word and not word.pattern else None


def _spelled(words: Words) -> str:
    return " ".join(w.text if w.pattern else shlex.quote(w.text) for w in words if w)
