"""Plans on a git remote, run in this process."""

from contextlib import suppress

import pytest

from cleveragents import PlanError
from cleveragents.domain.errors import ConflictError, GitError, UsageError
from cleveragents.services.lease import Watcher
from tests.support import DONE, POEM, USAGE

EDIT = "sed -i 's/^verse 1$/first verse/' poem.txt"
EDITED = POEM.replace("verse 1\n", "first verse\n")


def proposed(app, command=EDIT, **options):
    plan = app.plans.create_plan(
        "Edit", "api", command=command, automation_profile="review", **options
    )
    return app.run(plan.id)


def land(app, plan, **options):
    """Apply here, even where workers would, and return the plan whatever became of it."""
    try:
        app.plans.apply_plan(plan.id, **options)
    except (PlanError, GitError):
        return app.plans.get_plan(plan.id)
    return app.run(plan.id)


def revert(app, plan_id):
    """On PostgreSQL a Revert is queued for a worker, whose part this process plays."""
    plan = app.run(app.plans.revert_plan(plan_id).id)
    if plan.error:
        raise plan.state.fault.as_error()
    return plan


def test_apply_pushes_one_commit_onto_the_new_tip_and_revert_pushes_another(app, remote):
    plan = proposed(app)
    assert remote.read("poem.txt") == POEM
    remote.push("poem.txt", POEM + "coda\n")

    landed = land(app, plan).state.landed
    assert remote.read("poem.txt") == EDITED + "coda\n"
    assert (landed.commit, landed.branch) == (remote.git("rev-parse main").strip(), "main")

    assert revert(app, plan.id).processing_state == "reverted"
    assert remote.read("poem.txt") == POEM + "coda\n"
    assert remote.subjects() == ['Revert "Edit"', "Edit", "work", "work"]


def test_a_change_lands_from_a_new_clone_and_with_no_git_identity(app, remote, tmp_path):
    plan = proposed(app, "printf '\\377\\0' > blob; chmod +x blob; rm note.txt")
    (tmp_path / "state/clones").rename(tmp_path / "gone")
    (tmp_path / "home/.gitconfig").unlink()
    assert land(app, plan).processing_state == "applied"
    assert remote.git("ls-tree --format='%(objectmode) %(path)' main").split("\n")[:-1] == [
        "100755 blob",
        "100644 poem.txt",
    ]
    assert remote.git("log -1 --format=%an main") == "CleverAgents\n"


def test_checks_run_again_on_the_tip(app, remote):
    plan = proposed(app, checks=["test ! -e frozen"])
    remote.push("frozen", "")
    plan = land(app, plan)
    assert plan.waiting_on == "select_tool"
    assert "fails on what would land" in plan.error
    assert remote.read("poem.txt") == POEM


def test_a_conflict_pushes_nothing_and_a_retry_starts_from_the_tip(app, remote):
    plan = proposed(app, "echo mine >> note.txt")
    remote.push("note.txt", "theirs\n")
    assert "Nothing was applied" in land(app, plan).error
    land(app, app.run(app.plans.retry_plan(plan.id).id))
    assert remote.read("note.txt") == "theirs\nmine\n"
    remote.push("note.txt", "rewritten\n")
    with pytest.raises(ConflictError):
        revert(app, plan.id)


def overtake(app, remote, times, move):
    """Move the branch between each draft and its push."""
    moves = iter(range(times))

    def listen(transition):
        if transition.plan.state.intent and (number := next(moves, None)) is not None:
            move(number)

    app.ledger.listeners.append(listen)


@pytest.mark.parametrize(("times", "state"), [(2, "applied"), (5, "complete")])
def test_a_push_that_is_overtaken_starts_again_a_few_times(app, remote, times, state):
    plan = proposed(app)
    overtake(app, remote, times, lambda number: remote.push("note.txt", f"{number}\n"))
    assert land(app, plan).processing_state == state
    assert remote.subjects().count("Edit") == (state == "applied")
    assert remote.read("note.txt") == f"{times - 1}\n"


def test_recovery_tells_once_of_a_remote_that_stays_unreachable(app, remote, caplog):
    plan, away = proposed(app), remote.path.with_name("away")
    overtake(app, remote, 1, lambda _: remote.path.rename(away))
    with suppress(GitError):
        app.plans.apply_plan(plan.id)
        app.runner.run_phase(app.ledger.get(plan.id), Watcher())
    for _ in range(3):
        assert app.plans.get_plan(plan.id).state.owner
    assert [event.message for event in app.ledger.events(plan.id)].count("Its runner died") == 1
    assert caplog.text.count("cannot be put right yet") == 1

    away.rename(remote.path)
    assert app.plans.get_plan(plan.id).processing_state == "applied"
    assert remote.subjects().count("Edit") == 1


def test_gc_keeps_a_clone_only_for_a_named_project_or_an_open_plan(app, remote):
    root = app.projects.root(app.projects.get("api"))
    assert app.housekeeping.collect(30).clones == 0
    plan = proposed(app)
    app.projects.remove("api")
    assert app.housekeeping.collect(30).clones == 0
    land(app, plan)
    assert app.housekeeping.collect(30).clones == 1
    assert not root.parent.exists()
    assert revert(app, plan.id).processing_state == "reverted"


def test_a_commit_taken_off_the_branch_is_not_brought_back(app, remote):
    remote.push("secret", "oops\n")
    plan = proposed(app)
    overtake(app, remote, 1, lambda _: remote.git("update-ref refs/heads/main main~"))
    land(app, plan)
    assert remote.subjects() == ["Edit", "work"]


def test_a_protected_branch_refuses_and_a_new_branch_can_be_pushed_and_withdrawn(app, remote):
    remote.hook("! grep refs/heads/main || { echo protected; exit 1; }")
    plan = land(app, proposed(app))
    assert plan.waiting_on == "select_tool"
    assert "protected" in plan.error
    with pytest.raises(UsageError, match="no files to change"):
        app.plans.apply_plan(plan.id, to="files")

    branch = land(app, plan, to="branch").state.landed.branch
    assert (remote.read("poem.txt", branch), remote.read("poem.txt")) == (EDITED, POEM)
    revert(app, plan.id)
    assert remote.git("branch --format='%(refname:short)'") == "main\n"


def test_a_remote_config_needs_trust_and_after_apply_leaves_the_clone_clean(app, remote):
    remote.push(".cleveragents/config.yaml", "after_apply: ['touch litter; ! grep first poem.txt']")
    with pytest.raises(UsageError, match="trust --project api"):
        proposed(app)
    project = app.projects.get("api")
    app.config.trust(project)
    assert land(app, proposed(app)).waiting_on == "revert"
    assert not (app.projects.root(project) / "litter").exists()
    with pytest.raises(UsageError, match="remote project"):
        app.config.set("checks", ["true"], project)


def test_a_clone_that_a_killed_git_left_locked_still_works(app, remote):
    root = app.projects.root(app.projects.get("api"))
    (root / ".git/index.lock").touch()
    (root / "half-written").touch()
    assert proposed(app, "ls > listing").files == ["listing"]
    assert not (root / "half-written").exists()


@pytest.mark.parametrize(
    "address",
    [
        "https://user:hunter2@example.invalid/a.git",
        "https://hunter2@example.invalid/a.git",
        "ssh://user:hunter2@example.invalid/a.git",
        "user:hunter2@example.invalid:a.git",
        "https://example.invalid/a.git?token=hunter2",
        "ext::true",
        "-oOption=x:a.git",
        "ssh://-oOption=x/a.git",
        "unknown://example.invalid/a.git",
    ],
)
def test_an_address_with_a_secret_or_an_option_is_refused_unread(address):
    from cleveragents.workspace.remote import require_address

    with pytest.raises(UsageError) as refusal:
        require_address(address)
    assert "hunter2" not in str(refusal.value)


def test_project_add_checks_the_branch_and_finds_the_default(app, cli, remote):
    for branch in ("--all", "a:b", "*", "", "absent"):
        with pytest.raises(UsageError, match="branch"):
            app.projects.add("web", remote.path, branch)
    assert "no branch" in cli("project", "add", "web", remote.path, "--branch=x", code=USAGE).err
    added = cli("project", "add", "web", f"file://{remote.path}", "--json", code=DONE).json
    assert added == {"name": "web", "location": f"file://{remote.path}", "branch": "main"}


def test_a_squashed_branch_is_not_taken_for_unused_even_by_another_machine(app, remote, tmp_path):
    plan = land(app, proposed(app), to="branch")
    remote.push("poem.txt", EDITED)
    (tmp_path / "state/clones").rename(tmp_path / "gone")
    with pytest.raises(PlanError, match="merged"):
        revert(app, plan.id)
    assert remote.read("poem.txt", plan.state.landed.branch) == EDITED


def test_revert_names_a_file_that_has_moved_out_of_its_reach(app, repo, remote):
    plan = land(app, proposed(app, f"{EDIT}; echo new > new.txt"))
    repo.sh(
        "git pull -q origin main; git mv new.txt to; git commit -qm mv; git push -q origin main"
    )
    revert(app, plan.id)
    assert "Nothing to undo in new.txt:" in app.ledger.events(plan.id)[-2].message
    assert remote.read("poem.txt") == POEM


def test_trust_does_not_cover_what_was_pushed_while_the_person_read(app, remote):
    remote.push(".cleveragents/config.yaml", "checks: ['true']")
    with pytest.raises(UsageError, match="Read the file"):
        proposed(app)
    remote.push(".cleveragents/config.yaml", "after_apply: [unseen]")
    with pytest.raises(UsageError, match="Nothing was trusted"):
        app.config.trust(app.projects.get("api"))
    app.config.trust(app.projects.get("api"))
    assert proposed(app).request.policy.after_apply == ("unseen",)
