"""The installed command, with no terminal."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import DONE, FAILED, USAGE, WAITING, eventually

EDIT = ("--command", "echo new > note.txt")


def test_a_plan_goes_through_both_gates_and_back(cli, repo):
    first = cli("run", "Edit", *EDIT, code=WAITING).out
    plan_id = cli("list", "--json").json[0]["id"]
    assert f"cleveragents execute {plan_id}" in first
    assert "create_tool" in cli("apply", plan_id[:4], code=FAILED).err
    assert "unchecked" in cli("execute", code=WAITING).out
    assert "+new" in cli("diff").out
    assert f"cleveragents revert {plan_id}" in cli("apply").out
    assert repo.read("note.txt") == "new\n"
    assert cli("revert", "--json").json["processing_state"] == "reverted"
    assert (repo.read("note.txt"), cli("list", "--json").json) == ("old\n", [])
    assert "tester" in cli("log").out


def test_many_approvals_at_once_pass_one_gate(app, cli, repo):
    plan = app.run(app.plans.create_plan("Edit", command=EDIT[1]).id)
    racers = [cli.start("approve", plan.id, "--digest", plan.digest) for _ in range(4)]
    assert sorted(cli.finish(racer).code for racer in racers) == [FAILED, FAILED, FAILED, WAITING]
    assert repo.read("note.txt") == "old\n"


def test_a_detached_plan_runs_on_and_can_be_followed(cli, repo):
    repo.write("click.py", "raise SystemExit")
    plan_id = cli("run", "Edit", *EDIT, "-p", "ci", "--detach", "--json").json["id"]
    assert "Applied 1 file" in cli("log", plan_id, "--follow").out
    assert eventually(lambda: repo.read("note.txt") == "new\n")


def test_steering_commands_exit_as_documented(app, cli):
    first, second = (app.run(app.plans.create_plan("Edit", command=EDIT[1]).id) for _ in range(2))
    assert first.id in cli("pause", code=USAGE).err
    assert cli("pause", first.id, "--json").json["paused"]
    assert (
        cli("set-automation", second.id, "full_auto", "--json").json["waiting_on"] == "create_tool"
    )
    assert cli("resume", "-p", "review", "--json", code=WAITING).json["id"] == first.id
    assert cli("reject", first.id, "--json").json["processing_state"] == "cancelled"
    assert "+new" in cli("diff", first.id).out
    cli("cancel")
    cli("cancel", second.id, code=FAILED)


BAD = {
    "plan": (["show", "ffff"], "no plan"),
    "profile": (["run", "t", *EDIT, "-p", "reviw"], "Did you mean review"),
    "action": (["use", "builtin/fix-lnt"], "Did you mean builtin/fix-lint"),
    "argument": (["use", "builtin/add-tests", "--arg", "file"], "KEY=VALUE"),
    "no agent": (["run", "t"], "--command"),
    "agent": (["run", "t", "--agent", "codx"], "Did you mean codex"),
    "two agents": (["run", "t", *EDIT, "--model", "m"], "only one"),
    "empty task": (["run", " ", *EDIT], "empty"),
    "not text": (["run", "\udcff", *EDIT], "UTF-8"),
    "limit": (["run", "t", *EDIT, "--timeout", "nan"], "timeout"),
    "no repository": (["run", "t", *EDIT, "--project", "/"], "not in a git repository"),
    "file": (["profile", "create", "absent.yaml"], "absent.yaml"),
    "key": (["config", "set", "core.sandbx", "off"], "sandbox"),
    "value": (["config", "set", "core.automation_profile", "trustd"], "Did you mean trusted"),
    "no value": (["config", "set", "checks"], "No value"),
    "no feedback": (["revise", "0123456789ab"], "feedback is missing"),
    "password": (["run", "t", "--model", "m", "--base-url", "http://u:p@127.0.0.1:9"], "password"),
    "option": (["list", "--al"], "--all"),
}


@pytest.mark.parametrize("what", BAD)
def test_bad_input_names_its_cause_and_still_prints_one_document(cli, what):
    words, cause = BAD[what]
    refused = cli(*words, "--json", code=USAGE)
    assert cause in refused.err
    assert refused.json["error"]


def test_outside_text_cannot_drive_the_terminal(app, cli):
    command = r"printf '\033]0;title\007' | tee 'a\033[2J'; exit 1"
    plan = app.run(
        app.plans.create_plan("\x1b[2Jtask", command=command, automation_profile="ci").id
    )
    for words in (["show"], ["log"], ["log", "--output"], ["list"], ["stats"]):
        shown = cli(*words).out
        assert shown.strip()
        assert "\x1b" not in shown, words
    assert plan.error


def test_init_writes_checks_that_the_next_plan_runs(cli, repo):
    repo.write("Makefile", "test:\n")
    assert cli("init", "--json").json["checks"] == ["make test"]
    cli("config", "set", "checks", "grep -q new note.txt", "true")
    cli("config", "set", "limits.max_steps", "9")
    plan = cli("run", "Edit", *EDIT, "-p", "ci", "--json").json
    assert ([check["passed"] for check in plan["checks"]], plan["limits"]["max_steps"]) == (
        [True] * 2,
        9,
    )


def test_init_that_finds_nothing_keeps_the_users_checks(cli, configure):
    configure("checks: ['false']")
    cli("init")
    cli("run", "Edit", *EDIT, "-p", "ci", code=FAILED)


def test_odd_streams_do_not_stop_a_plan(cli, repo):
    run = "cleveragents run 日本 --command 'sleep 0.2; echo new > note.txt' --check true -p ci"
    repo.sh(f"{run} <&- 2>&1 | head -n 1; cleveragents list >&-")
    assert "applied" in cli("list", "--all", env={"PYTHONIOENCODING": "latin-1"}).out


def test_what_show_prints_can_be_given_back(cli, tmp_path):
    file = tmp_path / "edited.yaml"
    file.write_text("name: team/mine\nextends: cautious\n")
    cli("profile", "create", file)
    file.write_text(cli("profile", "show", "team/mine").out)
    assert cli("profile", "update", file, "--json").json["schema_version"] == 2
    cli("profile", "update", file, code=FAILED)
    file.write_text(cli("action", "show", "builtin/add-tests").out.replace("builtin/", "local/"))
    cli("action", "create", file)
    assert "local/add-tests" in cli("action", "list").out


def test_a_named_project_is_usable_from_anywhere(cli, repo, tmp_path):
    cli("project", "add", "poems")
    cli("run", "Edit", *EDIT, "-p", "ci", "--project", "poems", cwd=tmp_path)
    assert repo.read("note.txt") == "new\n"
    cli("project", "remove", "poems")
    assert cli("project", "list", "--json").json == []


@pytest.mark.parametrize(
    ("flags", "code", "state"),
    [
        ((), DONE, "applied"),
        (("-p", "ci"), DONE, "applied"),
        (("-p", "review"), WAITING, "complete"),
    ],
)
def test_the_demo_makes_a_real_change(cli, tmp_path, flags, code, state):
    plan = cli(
        "demo", "--json", *flags, code=code, cwd=tmp_path, env={"TMPDIR": str(tmp_path)}
    ).json
    source = Path(plan["project"]["location"], "loans.py").read_text()
    assert (plan["processing_state"], plan["checks"][0]["passed"]) == (state, True)
    assert ("utcnow" in source, "LOAN_DAYS = 28" in source) == (state != "applied", True)


def test_doctor_reports_a_broken_part_with_its_remedy(cli, configure):
    assert {"git", "sandbox", "keys", "database"} < {
        part["part"] for part in cli("doctor", "--json").json
    }
    configure("core: {sandbx: off}")
    assert "Did you mean" in cli("doctor", code=FAILED).out


def test_the_shell_completes_profiles(cli):
    assert "_CLEVERAGENTS_COMPLETE" in cli("completion", "zsh").out
    asked = {"COMP_WORDS": "cleveragents run -p su", "COMP_CWORD": "3"}
    assert cli(env=asked | {"_CLEVERAGENTS_COMPLETE": "bash_complete"}).out == "plain,supervised\n"


@pytest.mark.parametrize(
    ("words", "unneeded"),
    [("--help", ["msgspec", "sqlite3"]), ("list", ["ruamel", "subprocess"])],
)
@pytest.mark.sqlite
def test_quick_commands_load_nothing_heavy(repo, env, words, unneeded):
    command = [sys.executable, "-X", "importtime", "-m", "cleveragents", words]
    env = {name: value for name, value in env.items() if not name.startswith("COVERAGE_")}
    report = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in report.splitlines()}
    assert "click" in loaded
    assert loaded.isdisjoint(["rich", "pydantic_ai", "litestar", "acp", "psycopg", *unneeded])


def test_apply_goes_on_from_an_approval_that_nothing_ran(app, cli, repo):
    plan = app.run(app.plans.create_plan("Edit", command=EDIT[1], automation_profile="review").id)
    app.plans.approve_plan(plan.id)
    cli("apply")
    assert repo.read("note.txt") == "new\n"


def test_doctor_says_when_the_sandbox_is_switched_off(cli):
    parts = cli("doctor", "--json", env={"CLEVERAGENTS_SANDBOX": "off"}).json
    assert next(part for part in parts if part["part"] == "sandbox")["detail"].startswith("switch")


def test_a_codemod_that_fails_because_it_edited_is_told_the_way_on(cli):
    edited = cli("run", "Edit", "--command", "touch a; false", "-p", "ci", code=FAILED).out
    assert "|| true" in edited
    unedited = cli("run", "Edit", "--command", "false", "-p", "ci", code=FAILED).out
    assert ("|| true" in unedited, "Change: none" in unedited) == (False, False)


def test_following_with_no_plan_named_takes_the_one_under_way(cli, app):
    cli("run", "Wait", "--command", "true", code=WAITING)
    plan = app.plans.create_plan("Work", command="true", automation_profile="review")
    following = cli.start("log", "--follow")
    following.stdout.readline()
    app.run(plan.id)
    assert following.wait(timeout=30) == DONE
    cli.finish(following)
