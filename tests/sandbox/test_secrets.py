"""Secrets are blanked in all that is stored or sent."""

import pytest

from tests.sandbox.conftest import printed, run

KEY = "-----BEGIN KEY-----\nc2FtcGxlLWxpbmUtb25l\nc2FtcGxlLWxpbmUtdHdv\n-----END KEY-----"


@pytest.fixture
def private(repo):
    repo.sh("echo .env | tee .gitignore > .worktreeinclude; echo http://localhost:3000 > known")
    repo.commit()
    repo.write(".env", "A=sample-value-1\r\nDB_PASSWORD=plain\nURL=http://localhost:3000\n")


def test_a_key_of_several_lines_and_a_proxys_password(app, configure, monkeypatch):
    monkeypatch.setenv("SIGNING_KEY", KEY)
    monkeypatch.setenv("https_proxy", "http://me:pass@proxy.test")
    configure("env: [SIGNING_KEY]")
    shown = printed(app, 'echo "$SIGNING_KEY" $https_proxy', network=True)
    assert shown == "[redacted]\n" * 3 + "[redacted] http://[redacted]proxy.test\n"


@pytest.mark.usefixtures("private")
def test_a_private_files_values_but_none_that_is_committed(app):
    plan = run(app, "cat .env", checks=["cat .env"])
    assert plan.checks[0].output == "A=[redacted]\r\n[redacted]\nURL=http://localhost:3000\n"
    assert "sample-value" not in app.ledger.output(plan.id).tail


@pytest.mark.usefixtures("private")
@pytest.mark.parametrize("setting", ["after_apply: [cat .env; false]", "apply_to: commit"])
def test_in_what_runs_in_the_checkout(app, repo, configure, setting):
    configure(setting)
    repo.write(".git/hooks/pre-commit", "#!/bin/sh\ncat .env; false", 0o755)
    plan = app.plans.create_plan("Edit", command="touch new", automation_profile="ci")
    stored = app.run(plan.id).error + app.ledger.output(plan.id).tail
    assert ("A=[redacted]" in stored, "sample-value" in stored) == (True, False)


@pytest.mark.usefixtures("private")
def test_a_key_whose_line_ends_are_escaped_in_a_private_file(app, repo):
    repo.write(".env", 'PRIVATE="{}"\n'.format(KEY.replace("\n", "\\n")))
    shown = printed(app, '. ./.env; printf "%b" "$PRIVATE"')
    assert ("[redacted]" in shown, "c2FtcGxl" in shown) == (True, False)


@pytest.mark.usefixtures("private")
def test_one_that_is_coloured_or_only_a_long_word(app, repo):
    repo.write(".env", "A=sample-value-1\nPASSWORD=correcthorse\n")
    shown = printed(app, "grep --color=always value .env; . ./.env; echo $PASSWORD")
    assert shown == "A=[redacted]\n[redacted]\n"


@pytest.mark.usefixtures("private")
def test_a_urls_password_in_a_private_file_that_is_a_link(app, repo):
    repo.write("../shared/env", "URL=postgres://app:plainword@localhost/db\n")
    repo.sh(f"ln -sf {repo.path.parent}/shared/env .env")
    assert printed(app, "grep -o 'plain[a-z]*' .env") == "[redacted]\n"
    assert run(app, "cat .env > copy").files == []


@pytest.mark.usefixtures("private")
def test_a_value_as_the_shell_reads_it(app, repo):
    repo.write(".env", 'A="sample\\$value1"\n')
    plan = run(app, '. ./.env; echo "$A" | tee -a note.txt')
    assert (app.ledger.output(plan.id).tail, bool(plan.revision.reasons_to_always_ask)) == (
        "[redacted]\n",
        True,
    )


def test_a_change_that_repeats_a_variables_secret_asks(app, configure, monkeypatch):
    monkeypatch.setenv("NPM_TOKEN", "sample-value-1")
    configure("env: [NPM_TOKEN]")
    assert "secret" in run(app, "echo $NPM_TOKEN > saved").revision.reasons_to_always_ask[0]
