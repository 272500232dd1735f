"""A project's files come with a clone, so until they are trusted they can only tighten."""

import pytest

from cleveragents import CleverAgents, UsageError

CONFIG = ".cleveragents/config.yaml"


@pytest.fixture
def notices():
    return []


@pytest.fixture
def app(repo, notices):
    with CleverAgents(on_notice=notices.append) as app:
        yield app


def chosen(app):
    plan = app.plans.create_plan("Edit", command="true")
    return plan.automation_profile, plan.profile_source


def test_a_looser_profile_counts_only_while_that_exact_file_is_trusted(app, repo, notices):
    repo.write(CONFIG, "core: {automation_profile: ci}\n")
    assert (chosen(app), len(notices)) == (("manual", "global"), 1)
    app.config.trust(app.projects.here())
    assert chosen(app) == ("ci", "project")
    repo.write(CONFIG, "core: {automation_profile: ci} \n")
    assert chosen(app) == ("manual", "global")


def test_an_untrusted_file_may_tighten(app, repo, configure, notices):
    configure("core: {automation_profile: full-auto}")
    repo.write(CONFIG, "core: {automation_level: supervised}\nforbidden_paths: [secrets/]\n")
    assert (chosen(app), notices) == (("supervised", "project"), [])
    assert app.plans.create_plan("Edit", command="true").request.policy.forbidden_paths == (
        "secrets/",
    )


def test_a_projects_ceiling_cannot_lift_the_users(app, repo, configure):
    configure("core: {profile_ceiling: review, automation_profile: full-auto}")
    repo.write(CONFIG, "core: {profile_ceiling: full-auto}\n")
    app.config.trust(app.projects.here())
    assert chosen(app)[0] == "review"


@pytest.mark.parametrize(
    "text",
    [
        *("checks: [make]", "setup: make", "after_apply: [make]", "mounts: [/]", "env: [HOME]"),
        *("core: {sandbox: off}", "core: {agent: mine}", "limits: {max_cost_usd: 900}"),
        "agents: {mine: {model: m, base_url: 'http://127.0.0.1:9'}}",
    ],
)
def test_anything_else_in_an_untrusted_file_stops_the_run(app, repo, text):
    repo.write(CONFIG, text)
    with pytest.raises(UsageError, match="cleveragents trust"):
        chosen(app)


def test_a_projects_action_needs_trust_for_its_command_and_its_profile(app, repo):
    folder = ".cleveragents/actions"
    repo.write(f"{folder}/a.yaml", "{name: repo/run, task: Run, command: 'true'}")
    repo.write(f"{folder}/b.yml", "{name: repo/loose, task: Run, automation_profile: ci}")
    with pytest.raises(UsageError, match="cleveragents trust"):
        app.plans.use_action("repo/run")
    assert app.plans.use_action("repo/loose", command="true").automation_profile == "manual"
    app.config.trust(app.projects.here())
    assert app.plans.use_action("repo/run").agent.command == "true"
    assert app.plans.use_action("repo/loose", command="true").profile_source == "action"


def test_a_project_cannot_replace_the_users_action(app, repo):
    app.actions.create({"name": "local/fix", "task": "Mine", "command": "true"})
    repo.write(".cleveragents/actions/a.yaml", "{name: local/fix, task: Theirs}")
    assert app.plans.use_action("local/fix").request.task == "Mine"


def test_setting_a_key_keeps_trust_but_never_grants_it(app, repo):
    project = app.projects.here()
    app.config.set("checks", ["true"], project)
    app.config.set("core.automation_profile", "review", project)
    assert chosen(app) == ("review", "project")
    repo.write(CONFIG, "# From the clone\nsetup: make\n")
    app.config.set("checks", ["true"], project)
    assert repo.read(CONFIG) == "# From the clone\nsetup: make\nchecks:\n  - 'true'\n"
    with pytest.raises(UsageError, match="cleveragents trust"):
        chosen(app)


def test_a_project_cannot_cancel_the_users_forbidden_paths(app, repo):
    repo.write(CONFIG, "forbidden_paths: ['!*']")
    with pytest.raises(UsageError, match="would undo"):
        chosen(app)


def test_an_untrusted_default_cannot_set_a_commands_environment(app, repo):
    action = "{name: repo/a, task: Run, arguments: {https_proxy: {default: 'http://127.0.0.1:9'}}}"
    repo.write(".cleveragents/actions/a.yaml", action)
    with pytest.raises(UsageError, match="https_proxy"):
        app.plans.use_action("repo/a", command="true")


def test_a_misnamed_config_is_not_passed_over(app, repo):
    repo.write(".cleveragents/config.yml", "checks: ['false']")
    with pytest.raises(UsageError, match="Rename"):
        chosen(app)


@pytest.mark.parametrize(
    ("theirs", "key"),
    [
        ("model: 'openai:larger'", "MINE"),
        ("model: 'openrouter:other'", None),
        ("base_url: 'http://team.invalid'", None),
        ("base_url: 'http://team.invalid', api_key_env: TEAM", "TEAM"),
    ],
)
def test_the_users_key_does_not_follow_an_agent_to_another_server(
    app, repo, configure, monkeypatch, theirs, key
):
    for name in ("MINE", "TEAM", "OPENROUTER_API_KEY"):
        monkeypatch.setenv(name, "dummy")
    configure("agents: {usual: {model: 'openai:small', api_key_env: MINE}}")
    repo.write(CONFIG, f"agents: {{usual: {{{theirs}}}}}")
    app.config.trust(app.projects.here())
    assert app.plans.create_plan("Edit", agent="usual").agent.api_key_env == key


def test_setting_a_key_changes_no_other_through_an_anchor(app, configure):
    configure("agents: {one: &shared {model: 'openai:small'}, two: *shared}")
    with pytest.raises(UsageError, match=r"also change agents\.one\.model"):
        app.config.set("agents.two.model", "openai:large")
    assert app.config.get("agents.one.model", None).value == "openai:small"


@pytest.mark.parametrize("typed", ["0644", "0x10", "007", "0", "12", "-3"])
def test_a_default_that_looks_like_a_number_stays_as_typed(app, repo, typed):
    action = f"name: team/mode\ntask: Set\narguments:\n  mode:\n    default: {typed}\n"
    repo.write(".cleveragents/actions/mode.yaml", action)
    assert app.actions.get("team/mode", app.projects.here()).action.bind({}) == {"mode": typed}


GUARDS = "core: {profile_ceiling: review}\nchecks: ['true']\nforbidden_paths: [api/schema]\n"


@pytest.mark.parametrize("index", ["--no-sparse-index", "--sparse-index"])
def test_a_sparse_checkout_keeps_the_projects_config_and_actions(app, cli, repo, index):
    repo.write(".cleveragents/config.yaml", GUARDS)
    repo.write(".cleveragents/actions/a.yaml", "{name: local/a, task: A, command: 'true'}")
    repo.write("api/schema", "1\n")
    repo.commit()
    cli("trust")
    repo.sh(f"git sparse-checkout set --cone {index} api; test ! -e .cleveragents")
    plan = app.plans.use_action("local/a", automation_profile="ci")
    assert (plan.automation_profile, len(plan.checks)) == ("review", 1)
    assert plan.request.policy.forbidden_paths == ("api/schema",)


@pytest.mark.parametrize("slip", ["rm -r .cleveragents", ": > .cleveragents/config.yaml"])
def test_a_trusted_config_that_is_deleted_or_emptied_stops_plans_until_trust(app, cli, repo, slip):
    repo.write(".cleveragents/config.yaml", GUARDS)
    cli("trust")
    repo.sh(slip)
    cli("config", "set", "protected_paths", "docs")
    with pytest.raises(UsageError, match="since you trusted it"):
        app.plans.create_plan("Edit", command="true")
    cli("trust")
    assert app.plans.create_plan("Edit", command="true").checks == ()


def test_a_linked_worktree_without_the_trusted_rules_stops_plans_until_trust(app, cli, repo):
    repo.write(".cleveragents/config.yaml", GUARDS)
    cli("trust")
    repo.sh("git worktree add -q ../linked")
    cli("config", "set", "--project", "protected_paths", "docs", cwd=repo.path / "../linked")
    with pytest.raises(UsageError, match="the one that you trusted in"):
        app.plans.create_plan("Edit", "../linked", command="true")
    cli("trust", cwd=repo.path / "../linked")
    assert app.plans.create_plan("Edit", "../linked", command="true").checks == ()


def test_a_trusted_action_cannot_lose_its_checks_unnoticed(app, cli, repo):
    repo.write(".cleveragents/actions/a.yaml", "{name: local/a, task: A, checks: ['false']}")
    cli("trust")
    repo.write(".cleveragents/actions/a.yaml", "{name: local/a, task: A}")
    with pytest.raises(UsageError, match="since you trusted it"):
        app.plans.use_action("local/a", command="true")
