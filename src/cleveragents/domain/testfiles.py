"""Which files are tests, and whether a change deletes tests or switches them off."""

import re
from collections import Counter
from posixpath import splitext

from msgspec import Struct

from cleveragents.domain.change import Change, FileChange, Version, path_text

_TEST_PATH = (
    r"(?:^|/)(?:(?i:tests?|testing|__tests__)/|test_|(?:tests?|conftest)\.\w+$|Test[A-Z]\w*\.java$)"
    r"|(?:[._](?:tests?|spec)\.\w+|(?:Tests?|IT)\.java)$"
)


class _Language(Struct, frozen=True):
    """Patterns for a test, whose group is its name, and for what stops tests from running.

    A repeat either starts a line or is bounded, so a search takes linear time.
    """

    test: bytes
    switch: bytes
    tests_in_any_file: bool = False


_PYTHON = _Language(
    test=rb"^[ \t]*+(?:async +)?def +(test\w*)",
    switch=rb"\b(?:mark\.(?:skip|skipif|xfail)|pytest\.(?:skip|xfail|importorskip)"
    rb"|unittest\.skip\w*|skipIf|skipUnless|skipTest|SkipTest|expectedFailure"
    rb"|collect_ignore(?:_glob)?|__test__ *= *False)\b|@(?:skip|xfail)",
)
_JAVASCRIPT = _Language(
    test=rb"(?<![\w.$])[xf]?(?:it|test)(?:\.\w{1,12}){0,3}"
    rb"(?:\(\s*+[\"'`]([^\n\"'`]{0,200})|(?<=\.each)[(`])",
    switch=rb"\b(?:it|test|describe|suite|context|this|t|ctx)(?:\.\w{1,12}){0,2}"
    rb"\.(?:skip|skipIf|runIf|only|todo|fixme|fail|fails|failing)\b"
    rb"|(?<![\w.$])(?:xit|xtest|xdescribe|fit|fdescribe)[(.]|\b(?:skip|only|todo): *true",
)
_GO = _Language(
    test=rb"^func (?:\([^)\n]*+\) )?((?:Test|Fuzz|Example)\w*)",
    switch=rb"\.Skip(?:f|Now)?\(|^//go:build\b",
)
_RUST = _Language(
    test=rb"#\[(?:\w{1,20}::)?(?:rs)?test\b[^{]{0,400}?\bfn +(\w+)",
    switch=rb"#\[(?:ignore\b|cfg_attr\([^\]]{0,200}\bignore\b)",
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
_LINE_COMMENT = rb"^[ \t]*+(?://(?!go:build)|#(?!\[)).*"
_BLOCK_COMMENT = rb"^[ \t]*+/\*[\s\S]*?(?:\*/|\Z)"


def is_test(path: str) -> bool:
    """Whether the path is named as tests and their fixtures usually are."""
    return re.search(_TEST_PATH, path) is not None


def weakened_tests(change: Change) -> list[str]:
    """The paths that lose a test, or newly skip, focus or expect the failure of one.

    A test that turns up under the same name in another test file has moved, and is not lost.
    """
    gains = [(file, *_gains(file)) for file in change]
    tests: Counter[bytes] = Counter()
    switches: Counter[bytes] = Counter()
    for _, its_tests, its_switches in gains:
        tests.update(its_tests)
        switches.update(its_switches)
    return [
        path_text(file.path)
        for file, its_tests, its_switches in gains
        if any(tests[name] < 0 for name in -its_tests)
        or any(switches[place] > 0 for place in +its_switches)
    ]


def _gains(file: FileChange) -> tuple[Counter[bytes], Counter[bytes]]:
    """How many more of each test, and of each switch, the file has afterwards."""
    path = path_text(file.path)
    tests, switches = _contents(path, file.after)
    tests_before, switches_before = _contents(path, file.before)
    tests.subtract(tests_before)
    switches.subtract(switches_before)
    return tests, switches


def _contents(path: str, version: Version | None) -> tuple[Counter[bytes], Counter[bytes]]:
    """A file's tests by name, and its switches by their line and the test that follows it."""
    language = _LANGUAGES.get(splitext(path)[1])
    if not version or not (is_test(path) or (language and language.tests_in_any_file)):
        return Counter(), Counter()
    if not language:
        # Its tests cannot be told apart, so the file stands for them.
        return Counter([path.rpartition("/")[2].encode()]), Counter()
    code = re.sub(_LINE_COMMENT + b"|" + _BLOCK_COMMENT, b"", version.content, flags=re.MULTILINE)
    return (
        Counter(re.findall(language.test, code, re.MULTILINE)),
        Counter(re.findall(language.switch, code, re.MULTILINE)),
    )
