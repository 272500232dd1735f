"""One action over many projects."""

import pytest

from tests.support import DONE, FAILED, USAGE, WAITING, Repo, eventually

ACTION = {"name": "local/renew", "task": "Renew", "command": "grep -q old a && echo new > a"}


@pytest.fixture
def checkouts(app, tmp_path, env):
    app.actions.create(ACTION)
    repos = {name: Repo(tmp_path / name, env) for name in ("one", "two")}
    for name, repo in repos.items():
        repo.write("a", "old\n")
        repo.commit()
        app.projects.add(name, repo.path)
    return repos


def test_a_project_that_fails_or_cannot_start_holds_up_no_other(app, cli, checkouts, tmp_path, env):
    checkouts["two"].write("a", "other\n")
    untrusted = Repo(tmp_path / "three", env)
    untrusted.write(".cleveragents/config.yaml", "checks: [make]")
    app.projects.add("three", untrusted.path)

    ran = cli("use", "local/renew", "--all-projects", "-p", "ci", code=FAILED)
    rows = {line.split()[0]: line for line in ran.out.splitlines() if line}
    assert "applied" in rows["one"]
    assert "The command exited with 1." in rows["two"]
    assert "not started" in rows["three"]
    assert "3 projects: 1 applied, 1 not started, 1 errored." in ran.out
    assert checkouts["one"].read("a") == "new\n"


def test_a_project_named_twice_gets_one_plan(cli, checkouts):
    projects = ("--project=one", "--project=two", f"--project={checkouts['one'].path}")
    result = cli("use", "local/renew", *projects, "-p", "review", "--json", code=WAITING).json
    assert [plan["project"]["name"] for plan in result["plans"]] == ["one", "two"]
    assert result["summary"] == {"waiting: change": 2}


def test_a_mistake_in_the_command_starts_nothing(cli, checkouts):
    assert "two?" in cli("use", "local/renew", "--project=one", "--project=tw", code=USAGE).err
    assert "local/renew?" in cli("use", "local/renev", "--all-projects", code=USAGE).err
    assert cli("list", "--all", "--json").json == []


def test_detach_leaves_them_running(cli, checkouts):
    cli("use", "local/renew", "--all-projects", "-p", "ci", "--detach")
    eventually(lambda: all(repo.read("a") == "new\n" for repo in checkouts.values()))


@pytest.mark.parametrize("database", ["postgresql"])
def test_workers_take_the_remote_projects_and_the_command_the_rest(cli, checkouts, remote, workers):
    remote.push("a", "old\n")
    worker = workers.start()
    result = cli("use", "local/renew", "--all-projects", "-p", "ci", "--json", code=DONE).json
    assert result["summary"] == {"applied": 3}
    assert remote.read("a") == "new\n"
    assert {line["project"] for line in workers.log(worker) if "project" in line} == {"api"}
