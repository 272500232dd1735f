"""What the checks see of installed packages and built files, and what stays out of the checkout."""

import os
import sys
from pathlib import Path

import pytest

from cleveragents import CleverAgents, Settings
from tests.support import need_sandbox

INSTALL = "cp package.json node_modules/version"
IS_UPGRADED = "grep 2 node_modules/version"


@pytest.fixture
def packages(repo, env, tmp_path):
    """A project with version 1 of something installed, in a sandbox that keeps installs."""
    need_sandbox()
    repo.sh(f"echo node_modules > .gitignore; echo 1 > package.json; mkdir node_modules; {INSTALL}")
    repo.commit()


def run(app, command, *checks, **options):
    options |= {"command": command, "checks": checks, "automation_profile": "review"}
    return app.run(app.plans.create_plan("Work", **options).id)


def notices(app, plan):
    return "\n".join(event.message for event in app.ledger.events(plan.id))


@pytest.mark.usefixtures("packages")
@pytest.mark.parametrize(
    ("manifest", "installs"), [('"dependencies": {"a": "2"}', 1), ('"version": "2"', 0)]
)
def test_new_packages_come_from_the_lock_files_command_and_not_the_agent(
    app, repo, manifest, installs
):
    repo.write("node_modules/.bin/npm", '#!/bin/sh\necho "$1" > node_modules/version\n', 0o755)
    repo.sh("echo {} | tee package.json > package-lock.json")
    repo.commit()
    work = f"echo '{{{manifest}}}' > package.json; echo agent > node_modules/version"
    plan = run(app, work, "cat node_modules/version", network=True)
    assert plan.checks[0].output == ("ci\n" if installs else "1\n")
    assert repo.read("node_modules/version") == "1\n"


@pytest.mark.usefixtures("packages")
def test_checks_do_not_see_a_patched_package_and_nor_does_the_next_plan(app):
    patched = run(app, "echo 2 > node_modules/version; touch other", IS_UPGRADED)
    assert not patched.checks[0].passed
    assert run(app, f"! {IS_UPGRADED}").error is None


@pytest.mark.usefixtures("packages")
def test_what_setup_installs_is_there_for_the_agent_and_the_checks(app, repo, configure):
    configure(f"setup: {INSTALL}")
    repo.write("package.json", "2\n")
    assert run(app, IS_UPGRADED, IS_UPGRADED).checks[0].passed


@pytest.mark.usefixtures("packages")
def test_setup_runs_again_on_a_new_manifest_before_each_round_of_checks(app, repo, configure):
    configure(f"setup: {INSTALL}")
    plan = run(app, "echo 2 > package.json", IS_UPGRADED)
    repo.write("meanwhile", "")
    assert app.plans.apply_plan(plan.id).processing_state == "applied"
    assert notices(app, plan).count("passed (") == 2


@pytest.mark.usefixtures("packages")
@pytest.mark.parametrize("network", [False, True])
def test_setup_lends_its_network_to_no_agents_code(app, configure, network):
    configure("{setup: readlink /proc/self/ns/net > node_modules/net, setup_network: true}")
    plan = run(app, "echo 2 > package.json", "cat node_modules/net", network=network)
    assert (plan.checks[0].output.strip() == os.readlink("/proc/self/ns/net")) is network


@pytest.mark.parametrize(("edited", "passed"), [("built/note.txt", False), ("note.txt", True)])
def test_an_ignored_build_is_made_again_from_what_would_land(app, repo, configure, edited, passed):
    repo.write(".gitignore", "built\n")
    configure("setup: test -d built || (mkdir built; touch built/other; cp note.txt built)")
    plan = run(app, f"echo new | tee {edited} built/note.txt", "grep new built/note.txt")
    assert plan.checks[0].passed is passed


def test_a_change_on_which_setup_fails_has_failed_its_checks(app, repo, configure):
    repo.write("package.json", "{}")
    configure("setup: grep { package.json")
    (check,) = run(app, "echo broken > package.json", "true").checks
    assert (check.passed, "The setup command" in check.output) == (False, True)


@pytest.mark.parametrize("network", [False, True])
def test_checks_never_test_an_old_copy_that_setup_installed(app, repo, configure, network):
    need_sandbox()
    site = "env/lib/python3/site-packages"
    repo.write(".gitignore", "env\n")
    repo.write("src/own/code.py", "old\n")
    install = f"mkdir -p {site}; touch env/pyvenv.cfg; cp -r src/own {site}"
    configure(f"{{setup: {install}, setup_network: {network}}}")
    plan = run(app, "echo new > src/own/code.py", f"cat {site}/own/code.py")
    assert plan.checks[0].output == "new\n"


def test_with_no_sandbox_an_install_stays_out_of_the_persons_environment(repo, tmp_path):
    repo.sh(f"echo .venv > .gitignore; {sys.executable} -m venv --without-pip .venv")
    (site,) = repo.path.glob(".venv/lib/*/site-packages")
    repo.write(site / "old.py", "VALUE = 1\n")
    repo.write(site / "kept.py", "VALUE = 2\n")
    installer = "import sysconfig; open(sysconfig.get_path('purelib') + '/old.py', 'w').write"
    script = f"#!{repo.path}/.venv/bin/python\n{installer}('VALUE = 40')\n"
    repo.write(".venv/bin/install", script, 0o755)
    before, check = repo.files(), "python -c 'import old, kept; print(old.VALUE + kept.VALUE)'"
    with CleverAgents(Settings(home=tmp_path / "my state", sandbox="off")) as app:
        plan = run(app, f". .venv/bin/activate; install; {check} | grep 42", check)
    assert (plan.checks[0].output, repo.files()) == ("3\n", before)


@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_a_linked_packages_program_is_the_agents_version(app, repo, configure, sandbox):
    configure(f"core: {{sandbox: {sandbox}}}")
    repo.write(".gitignore", "node_modules\n")
    repo.write("own/tool", "#!/bin/sh\necho old\n", 0o755)
    repo.sh("mkdir -p node_modules/.bin; cd node_modules; ln -s ../own; ln -s ../own/tool .bin")
    assert run(app, "echo 'echo new' >> own/tool", "tool").checks[0].output == "old\nnew\n"


def test_an_environment_may_be_a_link_into_the_home_folder(app, repo, env):
    need_sandbox()
    real = Path(env["HOME"], ".virtualenvs/mine")
    repo.sh(f"{sys.executable} -m venv --without-pip {real}; ln -s {real} .venv")
    repo.write(".gitignore", ".venv\n")
    repo.write(real / "bin/tool", f"#!{real}/bin/python\nprint('ran')\n", 0o755)
    assert run(app, "true", "tool").checks[0].output == "ran\n"


@pytest.mark.parametrize(
    ("ignoring", "found"),
    [
        ("echo node_modules > .gitignore", True),
        ("echo '*' > node_modules/.gitignore", True),
        ("echo node_modules > .gitignore; mv node_modules ..; ln -s ../node_modules", True),
        ("true", False),
    ],
)
def test_after_apply_finds_the_projects_tools_but_none_that_a_change_could_add(
    app, repo, configure, ignoring, found
):
    configure("after_apply: [tool]")
    repo.write("node_modules/.bin/tool", "#!/bin/sh\n", 0o755)
    repo.sh(ignoring)
    assert (app.plans.apply_plan(run(app, "touch new").id).error is None) is found
