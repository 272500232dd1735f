"""What holds for every command, with any back end or none."""

import os
import sys

import pytest

from cleveragents.sandbox import probe
from tests.sandbox.conftest import log, printed, run
from tests.support import eventually, need


@pytest.mark.usefixtures("any_backend_or_none")
def test_keys_are_not_in_the_environment(app, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "dummy-value")
    variables = printed(app, "env")
    assert "PATH=" in variables
    assert "SERVICE_TOKEN" not in variables


def test_an_agents_key_reaches_neither_its_checks_nor_the_log(app, configure, monkeypatch):
    configure("agents: {tool: {command: 'echo key: $SERVICE_LOGIN_KEY', env: [SERVICE_LOGIN_KEY]}}")
    monkeypatch.setenv("SERVICE_LOGIN_KEY", "dummy-value")
    plan = run(app, None, agent="tool", checks=['test -z "$SERVICE_LOGIN_KEY"'])
    assert plan.checks[0].passed
    assert "key: [redacted]" in app.ledger.output(plan.id).tail


@pytest.mark.usefixtures("any_backend_or_none")
def test_checks_import_the_agents_code_through_an_editable_install(app, repo):
    repo.write("src/answer.py", "VALUE = 1\n")
    repo.write(".gitignore", "*.pyc\n")
    repo.sh(f"{sys.executable} -m venv --without-pip .venv; echo '*' > .venv/.gitignore")
    (site,) = repo.path.glob(".venv/lib/*/site-packages")
    (site / "answer.pth").write_text(f"{repo.path}/src\n")
    plan = run(
        app,
        "echo VALUE = 42 > src/answer.py",
        checks=["python -c 'import answer; print(answer.VALUE)'"],
    )
    assert (plan.files, plan.checks[0].output) == (["src/answer.py"], "42\n")


@pytest.mark.usefixtures("any_backend_or_none")
def test_checks_load_the_agents_code_through_a_linked_node_package(app, repo):
    need("node")
    repo.write(".gitignore", "node_modules/\n")
    repo.write("packages/own/index.js", "module.exports = 1")
    repo.write("node_modules/theirs/index.js", "module.exports = 2")
    repo.sh("mkdir node_modules/@team; ln -s ../../packages/own node_modules/@team/own")
    check = """node -p 'require("@team/own") + require("theirs")'"""
    plan = run(app, "echo module.exports = 40 > packages/own/index.js", checks=[check])
    assert (plan.files, plan.checks[0].output) == (["packages/own/index.js"], "42\n")


FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(name, path, target=None):
        return importlib.util.spec_from_file_location(name, {!r}) if name == "answer" else None
sys.meta_path.append(Finder)
"""


@pytest.mark.usefixtures("any_backend_or_none")
@pytest.mark.parametrize("place", ["backend/.venv", "../elsewhere"])
def test_checks_import_the_agents_code_through_a_finder_in_any_environment(
    app, repo, place, monkeypatch
):
    repo.write("backend/lib/__init__.py", "from .part import VALUE\n")
    repo.write("backend/lib/part.py", "VALUE = 1\n")
    repo.sh(f"echo .venv > .gitignore; {sys.executable} -m venv --without-pip {place}")
    (site,) = (repo.path / place).glob("lib/*/site-packages")
    (site / "hook.pth").write_text("import hook")
    (site / "hook.py").write_text(FINDER.format(f"{repo.path}/backend/lib/__init__.py"))
    monkeypatch.setenv("PATH", f"{(repo.path / place).resolve()}/bin", prepend=os.pathsep)
    check = "python -c 'import answer; print(answer.VALUE)'"
    plan = run(app, "echo VALUE = 42 > backend/lib/part.py", checks=[check])
    assert plan.checks[0].output == "42\n"


def test_included_files_are_provided_and_stay_out_of_the_change(app, repo):
    repo.sh(
        "echo '.env*' > .gitignore; echo .env > .worktreeinclude; echo A > .env; echo B > .env.prod"
    )
    plan = run(app, "cat .env* | tr A-Z a-z > seen.txt; echo more >> .env")
    assert (plan.files, plan.revision.left_out) == (["seen.txt"], (".env",))
    assert app.changes.get(plan)[0].after.content == b"a\n"


def test_with_no_back_end_a_command_runs_and_the_plan_says_why(app, monkeypatch):
    monkeypatch.setattr(probe, "problem_with", lambda backend, folder: "cannot start here")
    plan = run(app, "touch new")
    assert (plan.files, plan.work.confined) == (["new"], False)
    assert "cannot start here" in log(app, plan)


@pytest.mark.parametrize("ending", ["exit", "kill"])
@pytest.mark.parametrize("sandbox", ["bubblewrap", "Landlock", "off"])
def test_no_process_outlives_its_command_or_its_runner(cli, repo, tmp_path, sandbox, ending):
    (tmp_path / "bwrap").symlink_to(need("false"))
    cli.env |= {
        "Landlock": {"PATH": f"{tmp_path}:{cli.env['PATH']}"},
        "off": {"CLEVERAGENTS_SANDBOX": "off"},
    }.get(sandbox, {})
    child = f"sleep 300.{os.getpid()}"
    command = f"{need('setsid')} sleep 300.$((0+{os.getpid()})) & " + (
        "true" if ending == "exit" else "wait"
    )
    runner = cli.start("run", "Linger", "--command", command, "-p", "review")
    if ending == "kill":
        eventually(lambda: child in repo.sh("ps -eo args"))
        runner.kill()
    cli.finish(runner)
    assert eventually(lambda: child not in repo.sh("ps -eo args"))


def test_a_flood_of_output_keeps_its_end(app):
    plan = run(app, "yes | head -c 20000000; echo last")
    total, tail = app.ledger.output(plan.id)
    assert (total, len(tail), tail[-5:]) == (20_000_005, 64_000, "last\n")


@pytest.mark.usefixtures("any_backend_or_none")
def test_an_edit_among_the_packages_reaches_neither_the_person_nor_the_next_plan(app, repo):
    repo.write(".gitignore", "node_modules\n")
    for name in ("a/index.js", "b/index.js", "c/index.js"):
        repo.write(f"web/node_modules/{name}", "kept")
    before, look = repo.files(), "cd web/node_modules; cat */*.js; ls"
    mess = "echo mine > a/index.js; rm -r b; mkdir d; touch c/new.js; chmod 500 c; cat a/*"
    assert printed(app, f"{look}; {mess}") == "keptkeptkepta\nb\nc\nmine\n"
    assert repo.files() == before
    repo.write("web/node_modules/c/index.js", "newer")
    assert printed(app, look) == "keptkeptnewera\nb\nc\n"


@pytest.mark.usefixtures("any_backend_or_none")
@pytest.mark.parametrize("ignored", ["node_modules", "node_modules/"])
def test_the_packages_may_be_a_link(app, repo, ignored):
    repo.sh(f"echo {ignored} > .gitignore; mkdir ../shared; ln -s ../shared node_modules")
    repo.write("../shared/index.js", "kept")
    plan = run(app, "cat node_modules/index.js > seen; echo mine > node_modules/index.js")
    assert (plan.files, app.changes.get(plan)[0].after.content) == (["seen"], b"kept")
    assert repo.read("../shared/index.js") == "kept"


@pytest.mark.usefixtures("any_backend_or_none")
def test_a_pipeline_ends_quietly_and_a_signal_gives_its_usual_code(app):
    assert printed(app, "yes 2>&1 | head -n 1; sh -c 'kill -TERM $$'; echo $?") == "y\n143\n"
