import pytest

from cleveragents import CleverAgents, Gate, PlanError, Settings, StaleError, UsageError

VARIABLE = "CLEVERAGENTS_AUTOMATION_PROFILE"
EDIT = "echo new > note.txt"


def test_the_built_in_profiles_have_their_documented_thresholds(app):
    assert {p.name: [p.threshold(gate) for gate in Gate] for p in app.profiles.list_profiles()} == {
        "manual": [1, 1, 1, 1, 1, 1, 1],
        "supervised": [1, 1, 0, 1, 1, 1, 1],
        "cautious": [0.7, 1, 0, 0.7, 1, 1, 1],
        "review": [0, 1, 0, 0, 1, 1, 1],
        "trusted": [0, 1, 0, 0, 1, 0, 1],
        "auto": [0, 1, 0, 0, 0, 0, 1],
        "ci": [0, 0, 0, 0, 1, 0, 0],
        "full-auto": [0, 0, 0, 0, 0, 0, 0],
    }


def test_the_highest_layer_that_is_set_wins(app, configure):
    layers = ["ci", "trusted", "cautious"]
    winners = [app.profiles.resolve_profile(*[None] * n, *layers[n:]).name for n in range(4)]
    assert winners == [*layers, "manual"]
    configure("core: {automation_profile: review, automation_level: full_auto}")
    assert app.profiles.resolve_profile().name == "review"


def test_levels_are_names_for_profiles(app):
    levels = ["manual", "Supervised", "auto", "FULL_AUTO", "review_before_apply", "full-automation"]
    names = ["manual", "supervised", "auto", "full-auto", "review", "full-auto"]
    assert [app.profiles.map_legacy_level(level) for level in levels] == names
    assert [app.profiles.resolve_legacy_level(level).name for level in levels] == names


@pytest.mark.parametrize(
    ("key", "variable", "name"),
    [("", "trusted", "trusted"), ("review", "full-auto", "review"), ("ci", "review", "review")],
)
def test_the_variable_fills_or_tightens_the_key(app, configure, monkeypatch, key, variable, name):
    configure(f"core:\n  automation_profile: {key}\n")
    monkeypatch.setenv(VARIABLE, variable)
    assert app.profiles.resolve_profile().name == name


def test_a_mixture_keeps_the_chosen_name_and_says_what_tightened_it(app, configure, monkeypatch):
    configure("core: {automation_profile: ci}")
    monkeypatch.setenv(VARIABLE, "auto")
    plan = app.plans.create_plan("Edit", command=EDIT)
    assert (plan.automation_profile, plan.profile.select_tool, plan.profile.use_network) == (
        "ci",
        1,
        1,
    )
    assert plan.controls.autonomy.tightened_by == (f"{VARIABLE} (auto)",)


def test_an_unattended_plan_is_refused_at_a_closed_gate(app, repo):
    app.profiles.create_profile({"name": "team/strict", "extends": "ci", "select_tool": 1})
    plan = app.run(app.plans.create_plan("Edit", command=EDIT, automation_profile="team/strict").id)
    assert (plan.processing_state, plan.waiting_on, repo.read("note.txt")) == (
        "errored",
        None,
        "old\n",
    )


def test_the_ceiling_holds_whatever_chose_the_profile_and_whenever(app, repo, configure):
    earlier = app.plans.create_plan("Edit", command=EDIT, automation_profile="full-auto")
    configure("core: {profile_ceiling: review}")
    assert app.run(earlier.id).waiting_on == "select_tool"
    app.plans.set_plan_automation_level(earlier.id, "full_automation")
    assert app.plans.resume_plan(earlier.id, "ci").waiting_on == "select_tool"
    assert repo.read("note.txt") == "old\n"


def test_settings_in_code_keep_the_files_ceiling(repo, configure):
    configure("core: {profile_ceiling: supervised}")
    with CleverAgents(Settings(default_automation_profile="full-auto")) as app:
        assert app.profiles.resolve_profile().name == "supervised"


def test_a_custom_profile_starts_from_manual_or_from_what_it_extends(app):
    plain = app.profiles.create_profile({"name": "Team/Plain_One", "edit_file": "0.5"})
    child = app.profiles.create_profile({"name": "team/child", "extends": "auto", "repair": 1})
    assert (plain.name, plain.edit_file, plain.create_tool) == ("team/plain-one", 0.5, 1)
    assert (child.use_network, child.repair) == (0, 1)
    with CleverAgents() as other:
        assert other.profiles.list_profiles()[8:] == [child, plain]


def test_an_update_from_an_older_version_is_refused(app):
    app.profiles.create_profile({"name": "team/one"})
    assert (
        app.profiles.update_profile("team/one", {"repair": 0, "schema_version": 1}).schema_version
        == 2
    )
    with pytest.raises(StaleError):
        app.profiles.update_profile("team/one", {"revert": 0, "schema_version": 1})
    assert app.profiles.get_profile("team/one").revert == 1


def test_a_plan_keeps_the_thresholds_it_began_with(app):
    app.profiles.create_profile({"name": "team/one"})
    plan = app.plans.create_plan("Edit", command=EDIT, automation_profile="team/one")
    app.profiles.update_profile("team/one", {"extends": "full-auto"})
    app.profiles.delete_profile("team/one")
    assert app.run(plan.id).waiting_on == "create_tool"


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"name": "bare"}, "namespace/name"),
        ({"name": "review"}, "namespace/name"),
        ({"name": "a/b", "select_tool": 1.5}, "select_tool"),
        ({"name": "a/b", "select_tool": float("nan")}, "select_tool"),
        ({"name": "a/b", "select_tool": False}, "select_tool"),
        ({"name": "a/b", "extends": "ci", "select_tool": None}, "select_tool"),
        ({"name": "a/b", "selct_tool": 0}, "Did you mean `select_tool`"),
        ({"name": "a/b", "extends": "trustd"}, "Did you mean trusted"),
    ],
)
def test_a_bad_profile_is_refused_with_its_cause(app, config, cause):
    with pytest.raises(UsageError, match=cause):
        app.profiles.create_profile(config)


def test_built_in_profiles_cannot_be_changed(app):
    for change in (app.profiles.delete_profile, lambda name: app.profiles.update_profile(name, {})):
        with pytest.raises(UsageError, match="built in"):
            change("review")


def test_a_profile_can_require_two_approvers_who_are_not_the_author(app, repo):
    four_eyes = {
        "name": "team/two",
        "extends": "review",
        "approvers": 2,
        "author_may_approve": False,
    }
    app.profiles.create_profile(four_eyes)
    plan = app.plans.create_plan("Edit", command=EDIT, automation_profile="team/two", by="author")
    app.run(plan.id)
    assert app.plans.apply_plan(plan.id, by="first").waiting_on == "select_tool"
    app.plans.pause_plan(plan.id)
    app.plans.resume_plan(plan.id)
    for again in ("author", "first"):
        with pytest.raises(PlanError):
            app.plans.apply_plan(plan.id, by=again)
    assert repo.read("note.txt") == "old\n"
    assert app.plans.apply_plan(plan.id, by="second").processing_state == "applied"


def test_approvals_add_up_only_for_the_same_choice_however_it_is_spelled(app, cli):
    app.profiles.create_profile({"name": "team/two", "extends": "review", "approvers": 2})
    plan = app.run(app.plans.create_plan("Edit", command=EDIT, automation_profile="team/two").id)
    app.plans.apply_plan(plan.id, to="branch", by="first")
    assert "by first: to branch" in cli("show").out
    assert app.plans.apply_plan(plan.id, to="files", by="second").waiting_on == "select_tool"
    assert "first chose differently" in app.ledger.events(plan.id)[-1].message
    assert app.plans.apply_plan(plan.id, by="first").processing_state == "applied"
