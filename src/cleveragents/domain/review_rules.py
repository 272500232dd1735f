"""Rules outside the score, which make a change ask for a person however good the record is."""

from collections.abc import Iterable, Mapping, Sequence

from cleveragents.domain.change import Change, is_within, path_text
from cleveragents.domain.errors import UsageError, listed
from cleveragents.domain.project import Policy
from cleveragents.domain.testfiles import weakened_tests

# Folders have no final slash, so that a link put in a folder's place matches too.
_OWN = ".cleveragents .worktreeinclude"
_CI = """
    .github/workflows .github/actions CODEOWNERS .gitlab-ci.yml .gitlab/ci .circleci .buildkite
    .forgejo .gitea .woodpecker .woodpecker.yml .drone.yml .travis.yml azure-pipelines.yml
    bitbucket-pipelines.yml Jenkinsfile .pre-commit-config.yaml .husky tox.ini noxfile.py
    pytest.ini jest.config.* vitest.config.* .mocharc.*
"""
_DEPENDENCIES = """
    pyproject.toml setup.py setup.cfg requirements*.txt requirements*.in **/requirements/*.txt
    constraints*.txt Pipfile environment.yml pylock*.toml uv.toml *.lock *.lockfile
    package.json package-lock.json npm-shrinkwrap.json pnpm-lock.yaml pnpm-workspace.yaml
    bun.lockb deno.json .npmrc .yarnrc.yml go.mod go.sum go.work Cargo.toml pom.xml *.gradle
    *.gradle.kts libs.versions.toml Gemfile *.gemspec composer.json *.csproj packages.lock.json
    Directory.Packages.props Package.swift Package.resolved mix.exs pubspec.yaml .gitmodules
"""
MANIFESTS = tuple(_DEPENDENCIES.split())
DEFAULT_PROTECTED = (*f"{_OWN} {_CI}".split(), *MANIFESTS)


def protected_by(policy: Policy) -> tuple[str, ...]:
    return (*DEFAULT_PROTECTED, *policy.protected_paths)


def matching(paths: Iterable[str], patterns: Iterable[str]) -> list[str]:
    """The paths that these gitignore patterns match, whatever their letter case."""
    from pathspec import GitIgnoreSpec

    try:
        spec = GitIgnoreSpec.from_lines(map(_folded, patterns))
    except ValueError as error:
        raise UsageError(f"{error}.", hint="Write path patterns as in .gitignore.") from error
    return [path for path in paths if spec.match_file(_folded(path))]


def reasons_to_ask(change: Change, protected: Iterable[str]) -> tuple[str, ...]:
    """Each reason why this change needs a person at any threshold above 0."""
    found = {
        "it changes protected paths": matching((path_text(f.path) for f in change), protected),
        "it deletes or skips tests": weakened_tests(change),
    }
    return _with_paths(found)


def reasons_to_always_ask(
    change: Change, *, discards: Sequence[str], exposed: Sequence[str], rule_paths: Sequence[str]
) -> tuple[str, ...]:
    """Each reason why this change needs a person under every profile.

    `exposed` are its paths that gain a private file's text. `rule_paths` are where any links in
    `.cleveragents` lead.
    """
    rules = [
        path
        for path in (path_text(file.path) for file in change)
        if ".cleveragents" in path.casefold().split("/")
        or any(is_within(path, target) for target in rule_paths)
    ]
    found = {
        "it discards your uncommitted work": discards,
        "it may expose a secret from a variable or a .worktreeinclude file": exposed,
        "it changes the project's rules for agents": rules,
    }
    return _with_paths(found)


def _with_paths(found: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    return tuple(f"{reason}: {listed(paths)}" for reason, paths in found.items() if paths)


def _folded(text: str) -> str:
    # A pattern's `**` would stop at a line break in a folder's name.
    return text.casefold().replace("\n", " ")
