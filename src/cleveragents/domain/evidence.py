"""What running the same checks on other trees shows about a change."""

from collections.abc import Sequence

from msgspec.structs import replace

from cleveragents.domain.change import Change, path_text
from cleveragents.domain.revision import Check, CheckRun
from cleveragents.domain.testfiles import is_test

OLD_TESTS_FAIL = "it passes only with the tests changed"


def split(change: Change) -> tuple[Change, Change]:
    """The change's test files, and the rest."""
    tests = [file for file in change if is_test(path_text(file.path))]
    return tests, [file for file in change if not is_test(path_text(file.path))]


def alters_tests(tests: Change) -> bool:
    """Whether the old tests could behave differently. A new file of tests leaves them alone."""
    return any(file.before or file.path.endswith(b"conftest.py") for file in tests)


def with_before(run: CheckRun, before: CheckRun | None) -> CheckRun:
    if before is None:
        return run
    pairs = zip(run.checks, before.checks, strict=True)
    return replace(run, checks=tuple(replace(a, passed_before=b.passed) for a, b in pairs))


def new_tests_fail(checks: Sequence[Check], tests_alone: CheckRun, tests: Change) -> bool | None:
    """A check that failed anyway shows nothing, unless it only failed for want of a new file."""
    pairs = zip(checks, tests_alone.checks, strict=True)
    failed = [check for check, alone in pairs if not alone.passed]
    if any(check.passed_before or _names_new_file(check, tests) for check in failed):
        return True
    return None if failed else False


def old_tests_pass(without_tests: CheckRun, tests: Change) -> bool | None:
    """A check that runs a new file by name cannot pass without it, so it shows nothing."""
    if not without_tests.failed:
        return True
    return None if all(_names_new_file(check, tests) for check in without_tests.failed) else False


def _names_new_file(check: Check, tests: Change) -> bool:
    names = (path_text(file.path).rpartition("/")[2] for file in tests if not file.before)
    return any(name in check.command for name in names)
