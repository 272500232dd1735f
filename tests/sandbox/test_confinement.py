"""What a command can reach, seen from inside."""

import os
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from cleveragents.sandbox import bubblewrap
from tests.support import eventually, need, need_sandbox


@pytest.fixture
def tmp_path():
    """Outside /tmp, which the sandbox replaces whole."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder).resolve()


@pytest.fixture(params=["auto", "off"])
def either_way(request, configure):
    if request.param == "auto":
        need_sandbox()
    configure(f"core: {{sandbox: {request.param}}}")


def run(app, command, **options):
    return app.run(
        app.plans.create_plan("Look", command=command, automation_profile="review", **options).id
    )


def printed(app, command, **options):
    plan = run(app, f"({command}) 2>/dev/null; true", **options)
    assert plan.error is None
    return app.ledger.output(plan.id).tail


def test_nothing_outside_the_workspace_can_be_written(app, repo, tmp_path):
    need_sandbox()
    before = repo.files()
    plan = run(app, f"touch {tmp_path}/out ~/out; echo new > {repo.path}/note.txt")
    assert (plan.work.confined, plan.files, repo.files()) == (True, ["note.txt"], before)
    assert not list(tmp_path.glob("**/out"))


def test_the_home_folder_and_our_state_are_hidden(app, env):
    need_sandbox()
    Path(env["HOME"], ".netrc").write_text("private")
    assert printed(app, f"cat ~/.netrc {env['CLEVERAGENTS_HOME']}/machine-id") == ""


def test_a_configured_mount_is_there_to_read(app, env, configure):
    need_sandbox()
    Path(env["HOME"], "data").write_text("shared")
    configure("mounts: [~/data]")
    assert printed(app, "echo changed > ~/data; cat ~/data") == "shared"


def test_the_hosts_sockets_and_ports_are_out_of_reach(app, tmp_path):
    need_sandbox()
    with socket.socket(socket.AF_UNIX) as local, socket.create_server(("127.0.0.1", 0)) as port:
        local.bind(str(tmp_path / "service"))
        local.listen()
        knocks = (
            f"from socket import *; print(socket(AF_UNIX).connect_ex('{tmp_path}/service') == 0, "
            f"socket().connect_ex({port.getsockname()}) == 0)"
        )
        command = f'{sys.executable} -c "{knocks}"'
        assert printed(app, command) == "False False\n"
        assert printed(app, command, network=True) == "False True\n"


@pytest.mark.usefixtures("either_way")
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


@pytest.mark.usefixtures("either_way")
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


@pytest.mark.usefixtures("either_way")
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


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("place", ["backend/.venv", "../elsewhere"])
def test_checks_import_the_agents_code_through_a_finder_in_any_environment(app, repo, place):
    repo.write("backend/lib/__init__.py", "from .part import VALUE\n")
    repo.write("backend/lib/part.py", "VALUE = 1\n")
    repo.sh(f"echo .venv > .gitignore; {sys.executable} -m venv --without-pip {place}")
    (site,) = (repo.path / place).glob("lib/*/site-packages")
    (site / "hook.pth").write_text("import hook")
    (site / "hook.py").write_text(FINDER.format(f"{repo.path}/backend/lib/__init__.py"))
    check = f"{(repo.path / place).resolve()}/bin/python -c 'import answer; print(answer.VALUE)'"
    plan = run(app, "echo VALUE = 42 > backend/lib/part.py", checks=[check])
    assert plan.checks[0].output == "42\n"


@pytest.mark.parametrize("link", ["alias", "alias/home"])
def test_a_home_behind_a_link_keeps_its_tools_and_hides_the_rest(app, tmp_path, monkeypatch, link):
    need_sandbox()
    real = tmp_path / "real/home"
    (real / "bin").mkdir(parents=True)
    (real / "private").write_text("private")
    (real / "bin/tool").write_text("#!/bin/sh\necho ran")
    (real / "bin/tool").chmod(0o755)
    (tmp_path / "alias").symlink_to(real if link == "alias" else real.parent)
    monkeypatch.setenv("HOME", str(tmp_path / link))
    monkeypatch.setenv("PATH", f"{tmp_path / link}/bin", prepend=os.pathsep)
    assert printed(app, f"tool; cat ~/private {real}/private") == "ran\n"


def test_dependencies_are_not_written_for_real(app, repo):
    need_sandbox()
    repo.write(".gitignore", "node_modules\n")
    repo.write("web/node_modules/a/index.js", "kept")
    repo.write("web/package.json", "{}")
    before = repo.files()
    assert printed(app, "cd web/node_modules/a; cat index.js; rm index.js; touch new") == "kept"
    assert repo.files() == before


def test_included_files_are_provided_and_stay_out_of_the_change(app, repo):
    repo.sh(
        "echo '.env*' > .gitignore; echo .env > .worktreeinclude; echo A > .env; echo B > .env.prod"
    )
    plan = run(app, "cat .env* | tr A-Z a-z > seen.txt; echo more >> .env")
    assert (plan.files, plan.revision.left_out) == (["seen.txt"], (".env",))
    assert app.changes.get(plan)[0].after.content == b"a\n"


def test_with_no_bubblewrap_a_command_runs_and_the_plan_says_unconfined(cli, tmp_path):
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in ("git", "cleveragents"):
        (programs / name).symlink_to(need(name))
    done = cli(
        "run", "Edit", "--command", ": > new", "-p", "ci", "--json", env={"PATH": str(programs)}
    )
    assert (done.json["confined"], "not installed" in done.err) == (False, True)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_no_process_outlives_its_command_or_its_runner(cli, repo, ending):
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


def test_a_socket_that_goes_away_as_the_sandbox_starts_fails_nothing(app, tmp_path, monkeypatch):
    need_sandbox()
    wrap, doomed = bubblewrap.wrap, [tmp_path / "service"]

    def wrap_and_close(*arguments, **options):
        argv = wrap(*arguments, **options)
        while doomed:
            doomed.pop().unlink()
        return argv

    monkeypatch.setattr(bubblewrap, "wrap", wrap_and_close)
    with socket.socket(socket.AF_UNIX) as service:
        service.bind(str(doomed[0]))
        plan = app.run(app.plans.create_plan("Go", command="true", automation_profile="ci").id)
    assert (plan.error, app.ledger.output(plan.id).tail) == (None, "")
