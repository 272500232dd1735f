"""Which files are tests, and whether a change deletes tests or switches them off."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from posixpath import basename, splitext

from msgspec import Struct

from cleveragents.domain.change import Change, FileChange, Version, path_text

_TEST_FOLDER = r"(?i)(?:^|/)(?:tests?|testing|__tests__)/"
_TEST_NAME = (
    r"(?:^|/)(?:test_[^/]*|(?:tests?|conftest)\.\w+|Test[A-Z]\w*\.java)$"
    r"|(?:[._](?:tests?|spec)\.\w+|(?:Tests?|IT)\.java)$"
    r"|(?:\.cy|Spec|(?:^|/)spec/[^/]*)\.[cm]?[jt]sx?$"
)

# A kind of thing in a test file, and the words that tell it from others of its kind.
_Mark = tuple[str, bytes]


class _Language(Struct, frozen=True):
    """Patterns for a test, whose group is its name, and for what stops tests from running.

    No repeat can cover the same text from many starts, so a search takes linear time.
    """

    test: bytes
    switch: bytes
    comment: bytes = rb"^[ \t]*+(?://(?!go:build).*|/\*[\s\S]*?(?:\*/|\Z))"
    tests_in_any_file: bool = False


_PYTHON = _Language(
    test=rb"^[ \t]*+(?:(?:async +)?def|class) +(\w++\([\w., ]{0,200}TestCase|[tT]est\w*)",
    switch=rb"(?:@(?:\w{1,20}\.)?|\b)(?:mark\.(?:skip|skipif|xfail)|unittest\.skip\w*"
    rb"|pytest\.(?:skip|xfail|importorskip)|skipIf|skipUnless|skipTest|SkipTest|expectedFailure"
    rb"|collect_ignore(?:_glob)?|__test__ *= *False)\b|@(?:skip|xfail)|(?<![\w.])(?:skip|xfail)\(",
    comment=rb"""^[ \t]*+#.*|("{3}|'{3})[\s\S]*?(?:\1|\Z)""",
)
_JAVASCRIPT = _Language(
    test=rb"(?<![\w.$])[xf]?(?:it|test)(?:\.\w{1,12}){0,3}"
    rb"(?:\(\s*+[\"'`]([^\n\"'`]{0,200})|(?<=\.each)[(`])",
    switch=rb"\b(?:it|test|describe|suite|context|this|t|ctx)(?:\.\w{1,12}){0,2}"
    rb"\.(?:skip|skipIf|runIf|only|todo|fixme|fail|fails|failing)\b"
    rb"|(?<![\w.$])(?:xit|xtest|xdescribe|fit|fdescribe)[(.]|\b(?:skip|only|todo): *true",
)
_GO = _Language(
    test=rb"(?:^func (?:\([^)\n]*+\) )?(?=Test|Fuzz|Example)|\bt\.Run\()(\"[^\n\"]{0,200}|[\w.]*)",
    switch=rb"\.Skip(?:f|Now)?\(|^//go:build\b",
)
_RUST = _Language(
    test=rb"#\[(?:(?:\w{1,20}::)?(?:rs)?test\b[^{]{0,400}?\bfn|cfg\(test\)\]\s{0,80}mod) +(\w+)",
    switch=rb"#\[(?:ignore\b|should_panic\b|cfg_attr\([^\]]{0,200}\bignore\b)",
    tests_in_any_file=True,
)
_JAVA = _Language(
    test=rb"@(?:\w{1,20}\.){0,5}(?:Parameterized|Repeated)?Test\b[\s\S]{0,600}?\bvoid +(\w+)",
    switch=rb"@(?:\w{1,20}\.){0,5}(?:Disabled|Ignore\b|Enabled(?:If|On|For))"
    rb"|\bassume(?:True|False|That)\(|\benabled *= *false",
)
_LANGUAGES = {
    ".py": _PYTHON,
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts"), _JAVASCRIPT),
    ".go": _GO,
    ".rs": _RUST,
    ".java": _JAVA,
}


def is_test(path: str) -> bool:
    """Whether the path is named as tests and their fixtures usually are."""
    return bool(re.search(_TEST_FOLDER, path) or re.search(_TEST_NAME, path))


def weakened_tests(change: Change) -> list[str]:
    """The paths that lose a test, or newly skip, focus or expect the failure of one.

    A test that turns up under the same name in another test file has moved, and is not lost.
    """
    losses = {file.path: _losses(file) for file in change}
    overall: Counter[_Mark] = Counter()
    for lost in losses.values():
        overall.update(lost)
    return [
        path_text(path) for path, lost in losses.items() if any(overall[mark] > 0 for mark in +lost)
    ]


def _losses(file: FileChange) -> Counter[_Mark]:
    path = path_text(file.path)
    lost = _strength(path, file.before)
    lost.subtract(_strength(path, file.after))
    return lost


def _strength(path: str, version: Version | None) -> Counter[_Mark]:
    """One up for each test in the file, and one down for each switch."""
    language = _LANGUAGES.get(splitext(path)[1])
    if not version or not (is_test(path) or (language and language.tests_in_any_file)):
        return Counter()
    if not language:
        # Its tests cannot be told apart, so the file stands for them.
        return Counter([("file", basename(path).encode())])
    code = re.sub(language.comment, b"", version.content, flags=re.MULTILINE)
    tests = list(re.finditer(language.test, code, re.MULTILINE))
    # Runners find most tests by their file's name, so a move to another kind of name loses them.
    is_found = re.search(_TEST_NAME, path) and not basename(path).startswith(("_", "."))
    kind = "test" if language.tests_in_any_file or is_found else "maybe a test"
    strength = Counter((kind, test[1] or b"") for test in tests)
    with_condition = rb"(?:%s).{0,200}(?:(?<=\()\n.{0,200})?" % language.switch
    for switch in re.finditer(with_condition, code, re.MULTILINE):
        strength["switch", _switched(switch, tests) + b" " + switch[0].strip()] -= 1
    return strength


def _switched(switch: re.Match[bytes], tests: Sequence[re.Match[bytes]]) -> bytes:
    """The name of the test that an annotation comes before, or that any other switch is in."""
    if switch[0].startswith((b"@", b"#[")):
        index = bisect_right(tests, switch.start(), key=re.Match.end)
    else:
        index = bisect_right(tests, switch.start(), key=re.Match.start) - 1
    return (tests[index][1] or b"") if 0 <= index < len(tests) else b""
