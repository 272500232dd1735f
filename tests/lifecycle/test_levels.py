"""Automation levels, as a program that steps the phases itself sees them."""

import pytest

from cleveragents import CleverAgents, PlanError, Settings, UsageError

STEPS = [
    *("start_strategize", "complete_strategize", "execute_plan"),
    *("start_execute", "complete_execute", "apply_plan"),
]


def place(plan):
    return plan.phase, plan.processing_state


@pytest.fixture
def plan_after(app):
    """A plan stepped by hand through `last`, and only then given its level."""

    def make(last, level=None):
        plan = app.plans.create_plan("Nothing", command="true")
        for step in STEPS[: STEPS.index(last) + 1] if last else ():
            plan = getattr(app.plans, step)(plan.id)
        return app.plans.set_plan_automation_level(plan.id, level) if level else plan

    return make


@pytest.mark.parametrize(
    ("level", "phase", "ends_at"),
    [
        ("manual", "strategize", ("strategize", "complete")),
        ("manual", "execute", ("execute", "complete")),
        ("review_before_apply", "strategize", ("execute", "queued")),
        ("review_before_apply", "execute", ("execute", "complete")),
        ("full_automation", "strategize", ("execute", "queued")),
        ("full_automation", "execute", ("apply", "applied")),
        ("cautious", "strategize", ("execute", "queued")),
    ],
)
def test_completing_a_phase_goes_as_far_as_the_level_allows(app, plan_after, level, phase, ends_at):
    plan = plan_after(f"start_{phase}", level)
    assert place(getattr(app.plans, f"complete_{phase}")(plan.id)) == ends_at


@pytest.mark.parametrize(
    ("level", "last", "progresses"),
    [
        ("manual", "complete_strategize", False),
        ("review_before_apply", "complete_strategize", True),
        ("review_before_apply", "complete_execute", False),
        ("full_automation", "complete_execute", True),
        ("full_automation", "start_execute", False),
        (None, "apply_plan", False),
    ],
)
def test_should_auto_progress_reads_the_next_gate(app, plan_after, level, last, progresses):
    assert app.plans.should_auto_progress(plan_after(last, level).id) is progresses


@pytest.mark.parametrize(
    ("default", "given", "level"),
    [
        ("manual", "full_automation", "full_automation"),
        (None, "review_before_apply", "review_before_apply"),
        ("manual", None, "manual"),
        ("review_before_apply", None, "review_before_apply"),
    ],
)
def test_a_plans_own_level_outranks_the_default(repo, default, given, level):
    with CleverAgents(Settings(default_automation_level=default)) as app:
        app.projects.add("poems", repo.path)
        app.actions.create({"name": "local/idle", "task": "Idle", "command": "true"})
        plan = app.plans.use_action("local/idle", "poems", automation_level=given)
    assert plan.automation_level == level


@pytest.mark.parametrize(
    ("default", "level", "warnings"),
    [("Review-Before-Apply", "review_before_apply", 0), ("nonsense", "manual", 1)],
)
def test_a_bad_default_level_falls_back_to_manual_with_a_warning(repo, default, level, warnings):
    notices = []
    with CleverAgents(Settings(default_automation_level=default), on_notice=notices.append) as app:
        assert app.plans.resolve_automation_level() == level
    assert len(notices) == warnings


def test_setting_a_level_moves_nothing(app, plan_after):
    assert plan_after(None, "full_automation").automation_level == "full_automation"
    waiting = plan_after("complete_strategize", "full_automation")
    assert place(app.run(waiting.id)) == ("strategize", "complete")


def test_an_empty_level_does_not_stand_for_the_default(app):
    with pytest.raises(UsageError, match="empty"):
        app.plans.set_plan_automation_level(app.plans.create_plan("Edit", command="true").id, "")


def test_a_bad_level_on_a_plan_is_an_error(app, plan_after):
    with pytest.raises(UsageError, match="no profile named"):
        plan_after(None, "fulll")


@pytest.mark.parametrize(
    "verb", ["pause_plan", "resume_plan", "cancel_plan", "retry_plan", "reject_plan", *STEPS]
)
def test_a_terminal_plan_refuses_every_change(app, plan_after, verb):
    plan = plan_after("apply_plan")
    with pytest.raises(PlanError):
        getattr(app.plans, verb)(plan.id)
    with pytest.raises(PlanError):
        app.plans.set_plan_automation_level(plan.id, "full_automation")
    assert app.plans.get_plan(plan.id) == plan


def test_no_runner_starts_a_paused_plan(app, plan_after):
    plan = app.plans.pause_plan(plan_after(None, "full_automation").id)
    assert plan.automation_level == "manual"
    assert place(app.run(plan.id)) == ("strategize", "queued")


@pytest.mark.parametrize(
    ("before", "given", "after"),
    [
        ("full_automation", "full_automation", "full-auto"),
        ("full_automation", None, "review"),
        ("supervised", None, "supervised"),
        ("manual", None, "manual"),
    ],
)
def test_resume_gives_review_at_most_unless_told(app, plan_after, before, given, after):
    plan = plan_after(None, before)
    for _ in range(2):
        app.plans.pause_plan(plan.id)
    assert app.plans.resume_plan(plan.id, given).automation_profile == after


def test_resume_passes_a_gate_that_the_new_level_opens(app, plan_after):
    plan = app.plans.pause_plan(plan_after("complete_strategize").id)
    assert place(app.plans.resume_plan(plan.id, "review_before_apply")) == ("execute", "queued")


def test_a_caller_with_its_own_agent_works_in_the_workspace(app, repo):
    plan = app.plans.create_plan("By hand", command="true", checks=["grep -q new note.txt"])
    for step in STEPS[:4]:
        getattr(app.plans, step)(plan.id)
    workspace = app.plans.workspace(plan.id)
    (workspace / "note.txt").write_text("new\n")
    app.run(app.plans.create_plan("Another", command="touch x", automation_profile="review").id)
    assert app.plans.workspace(plan.id) == workspace

    plan = app.plans.complete_execute(plan.id)
    assert (plan.files, plan.checks[0].passed, repo.read("note.txt")) == (
        ["note.txt"],
        True,
        "old\n",
    )
    assert plan.confidence is not None
    app.plans.apply_plan(plan.id)
    assert repo.read("note.txt") == "new\n"


def test_resume_acts_on_a_level_that_was_just_set(app, plan_after):
    plan = plan_after("complete_execute", "full_automation")
    assert place(app.plans.resume_plan(plan.id)) == ("apply", "applied")


def test_arguments_of_the_wrong_type_are_refused_and_store_nothing(app, plan_after):
    plan = plan_after("start_strategize")
    with pytest.raises(UsageError):
        app.plans.complete_strategize(plan.id, "just words")
    for options in ({"network": "no"}, {"checks": "true"}, {"colour": "red"}):
        with pytest.raises(UsageError):
            app.plans.create_plan("Nothing", command="true", **options)
    assert app.plans.get_plan(plan.id) == plan
