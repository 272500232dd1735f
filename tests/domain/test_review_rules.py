import pytest

from cleveragents.domain.change import FileChange, Version
from cleveragents.domain.errors import UsageError
from cleveragents.domain.review_rules import DEFAULT_PROTECTED, matching, reasons_to_ask
from cleveragents.domain.testfiles import weakened_tests


def edit(path, before, after):
    sides = (None if text is None else Version(0o100644, text.encode()) for text in (before, after))
    return FileChange(path.encode(), *sides)


PYTHON = "def test_a():\n    assert a()\n"
OTHER = "def test_b():\n    assert b()\n"
SKIP = "@pytest.mark.skip\n"
JS = "it('adds', () => {})\n"
GO = "func TestAdd(t *testing.T) {\n}\n"
RUST = "#[test]\nfn adds() {}\n"
JAVA = "@Test\npublic void adds() {}\n"
EACH_LANGUAGE = [
    ("tests/test_a.py", PYTHON),
    ("src/a.spec.tsx", JS),
    ("a_test.go", GO),
    ("src/lib.rs", RUST),
    ("src/AdderTest.java", JAVA),
]


def test_ci_files_manifests_and_our_own_config_are_protected():
    protected = [
        ".github/workflows/ci.yml",
        ".cleveragents/config.yaml",
        ".CleverAgents",
        ".worktreeinclude",
        "web/package.json",
        "odd\nfolder/PyProject.toml",
        "api/requirements/dev.txt",
        "Cargo.lock",
    ]
    ordinary = ["README.md", "src/lock.py", "docs/package.json.md"]
    assert matching(ordinary + protected, DEFAULT_PROTECTED) == protected


def test_patterns_work_as_in_gitignore():
    paths = ["db/1.sql", "db/seed.sql", "app/db/2.sql", "app/Keys/a"]
    assert matching(paths, ["/db/*.sql", "!seed.sql", "KEYS/"]) == ["db/1.sql", "app/Keys/a"]


def test_a_bad_pattern_is_named():
    with pytest.raises(UsageError, match="secrets"):
        matching(["a"], ["secrets\\"])


@pytest.mark.parametrize(("path", "test"), EACH_LANGUAGE)
def test_a_deleted_test_is_found(path, test):
    assert weakened_tests([edit(path, test, None)]) == [path]
    assert weakened_tests([edit(path, test, "\n")]) == [path]


@pytest.mark.parametrize(("path", "test"), EACH_LANGUAGE)
def test_adding_editing_or_moving_a_test_weakens_nothing(path, test):
    assert weakened_tests([edit(path, None, test)]) == []
    assert weakened_tests([edit(path, test, "\n" + test)]) == []
    assert weakened_tests([edit(path, test, None), edit(f"moved/{path}", None, test)]) == []


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("test_a.py", PYTHON, SKIP + PYTHON),
        ("test_a.py", PYTHON, "@unittest.expectedFailure\n" + PYTHON),
        ("test_a.py", PYTHON, "pytestmark = pytest.mark.xfail\n" + PYTHON),
        ("test_a.py", PYTHON, PYTHON.replace("assert", "pytest.skip(); assert")),
        ("test_a.py", PYTHON, f'"""\n{PYTHON}"""\n'),
        ("test_a.py", PYTHON, OTHER),
        ("test_a.py", SKIP + PYTHON + OTHER, PYTHON + SKIP + OTHER),
        ("test_a.py", "@mark.skipif(WINDOWS)\n" + PYTHON, "@mark.skipif(True)\n" + PYTHON),
        ("test_a.py", f"class TestA:\n  {PYTHON}", f"class DisabledA:\n  {PYTHON}"),
        ("test_a.py", f"class A(unittest.TestCase):\n  {PYTHON}", f"class A:\n  {PYTHON}"),
        ("test_a.py", "@mark.skipif(\n  False)\n" + PYTHON, "@mark.skipif(\n  True)\n" + PYTHON),
        ("test_a.py", PYTHON, PYTHON.replace("assert", "skip('later'); assert")),
        ("spec/a.js", JS, None),
        ("cypress/e2e/login.cy.ts", JS, JS.replace("it", "it.skip")),
        ("a_test.go", GO.replace("{", '{ t.Run("zero", check)'), GO),
        ("src/lib.rs", "#[cfg(test)]\nmod tests;\n", ""),
        ("src/lib.rs", RUST, RUST.replace("fn", "#[should_panic]\nfn")),
        ("conftest.py", None, "collect_ignore = ['test_a.py']\n"),
        ("a.test.js", JS, "x" + JS),
        ("a.test.js", JS, JS.replace("it", "it.only")),
        ("a.test.js", JS, f"describe.skip('all', () => {{\n{JS}}})"),
        ("a.test.js", JS, "// " + JS),
        ("a.test.js", JS, f"/*\n{JS}*/"),
        ("a_test.go", GO, GO.replace("{", "{ t.Skip()")),
        ("a_test.go", GO, "//go:build ignore\n" + GO),
        ("src/lib.rs", RUST, RUST.replace("fn", "#[ignore]\nfn")),
        ("src/lib.rs", RUST, RUST.replace("#[test]", "")),
        ("ATest.java", JAVA, "@Disabled\n" + JAVA),
        ("spec/a_spec.rb", "it 'adds'", None),
    ],
)
def test_a_test_that_no_longer_runs_is_found(path, before, after):
    assert weakened_tests([edit(path, before, after)]) == [path]


def test_an_old_skip_may_stay_move_or_go():
    skipped = SKIP + PYTHON
    assert weakened_tests([edit("test_a.py", skipped, OTHER + skipped)]) == []
    assert weakened_tests([edit("test_a.py", skipped, None), edit("test_b.py", "", skipped)]) == []
    assert weakened_tests([edit("test_a.py", skipped, PYTHON)]) == []


@pytest.mark.parametrize("target", ["tests/old_a.py", "tests/test_a.py.off", "a.py", "_a_test.py"])
def test_a_test_moved_where_no_runner_looks_is_lost(target):
    change = [edit("tests/test_a.py", PYTHON, None), edit(target, None, PYTHON)]
    assert weakened_tests(change) == ["tests/test_a.py"]


def test_source_that_looks_like_a_test_is_not_one():
    assert weakened_tests([edit("src/latest.py", PYTHON, None)]) == []


def test_holds_name_their_paths():
    change = [edit("pyproject.toml", "a", "b"), edit("test_a.py", PYTHON, ""), edit("a.py", "", "")]
    assert reasons_to_ask(change, DEFAULT_PROTECTED) == (
        "it changes protected paths: pyproject.toml",
        "it deletes or skips tests: test_a.py",
    )
    assert reasons_to_ask(change[2:], DEFAULT_PROTECTED) == ()


def test_a_path_that_is_not_utf8_is_still_held():
    change = [FileChange(b".cleveragents/\xff", None, Version(0o100644, b"\xff"))]
    assert reasons_to_ask(change, DEFAULT_PROTECTED) == (
        "it changes protected paths: .cleveragents/\\xff",
    )
